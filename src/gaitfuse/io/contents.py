"""What a file or a walk's folder holds, told by content and never by position."""

from pathlib import Path
from typing import NamedTuple

from gaitfuse.errors import GaitfuseError, format_list, wrap_errors
from gaitfuse.files import list_directory
from gaitfuse.io.arrays import ARRAY_SUFFIXES, read_array
from gaitfuse.io.masks import image_names, is_mask_stack
from gaitfuse.io.pose_formats import POSE_READERS, is_pose_array
from gaitfuse.io.poses import frame_files

HEATMAPS = "holds ready-made heatmaps, and maps are drawn from keypoints here; give the poses with `poses`"


class Contents(NamedTuple):
    silhouettes: Path | None = None
    poses: Path | None = None
    heatmaps: bool = False
    aligned: bool = False
    """The data set's owners or OpenGait have aligned the silhouettes."""


def inspect(path: Path) -> Contents:
    if not path.exists():
        raise GaitfuseError(f"{path}: does not exist")
    if path.is_file():
        if path.suffix.lower() not in POSE_READERS:
            raise GaitfuseError(f"{path}: is not a video, a folder of masks, a pose file, a manifest or a data set")
        return _inspect_arrays([path]) if path.suffix.lower() in ARRAY_SUFFIXES else Contents(poses=path)
    files = [path / entry.name for entry in list_directory(path)]
    names = {file.name for file in files}
    if "Sils_aligned" in names:  # SUSTech1K's raw release
        return Contents(path / "Sils_aligned", path / "Pose" if "Pose" in names else None, aligned=True)
    arrays = [file for file in files if file.suffix.lower() in ARRAY_SUFFIXES]
    if any("-Camera-" in name for name in names):  # SUSTech1K's pickles, where only the number tells 06 from 14
        arrays = [file for file in arrays if file.name.startswith(("03-", "06-"))]
    elif aligned := [file for file in arrays if file.name.endswith("-aligned-sils.pkl")]:  # CCPG and CASIA-B*
        arrays = aligned + [
            file for file in arrays if not file.name.endswith(("-sils.pkl", "-rgbs.pkl", "-ratios.pkl"))
        ]
    found = _inspect_arrays(arrays)
    if image_names(path):
        found = found._replace(silhouettes=path, aligned=False)
    whole_walks = [file for file in files if file.suffix.lower() in (".json", ".csv") and _may_hold_poses(file)]
    if found.poses is None and (whole_walks or frame_files(path)):
        found = found._replace(poses=whole_walks[0] if len(whole_walks) == 1 else path)
    return found


def _may_hold_poses(file: Path) -> bool:
    """Notes and metadata lie beside masks too. Numbered files are frames, which need no look."""
    if any(map(str.isdigit, file.stem)):
        return True
    with wrap_errors(file, "cannot be read", OSError), file.open("rb") as opened:
        start = opened.read(4096)
    return b"keypoint" in start or b"[[" in b"".join(start.split()) or start.partition(b"\n")[0].count(b",") >= 33


def _inspect_arrays(files: list[Path]) -> Contents:
    masks, poses, heatmaps = [], [], False
    for file in files:
        array = read_array(file)
        if is_mask_stack(array):
            masks.append(file)
        elif is_pose_array(array) or (array.ndim == 2 and array.shape[1] in (51, 53, 54)):
            poses.append(file)
        heatmaps |= array.ndim == 4 and array.shape[1] == 2
    for kind, rivals in {"masks": masks, "poses": poses}.items():
        if len(rivals) > 1:
            listed = format_list(file.name for file in rivals)
            raise GaitfuseError(f"{rivals[0].parent}: {listed} could each be the {kind}; name one in a manifest")
    pickled = bool(masks) and masks[0].suffix.lower() == ".pkl"
    return Contents(masks[0] if masks else None, poses[0] if poses else None, heatmaps, aligned=pickled)
