"""Why a folder gave no walk."""

from collections import deque
from pathlib import Path

from gaitfuse.errors import GaitfuseError, format_list
from gaitfuse.files import list_directory
from gaitfuse.io.contents import is_archive
from gaitfuse.io.images import is_frame_name, read_mask_image
from gaitfuse.io.mask_checks import AVERAGED, is_averaged

_MAX_FOLDERS = 100


def packed_archives(folder: Path) -> list[str]:
    """The names of a folder's archives that have not been unpacked beside themselves."""
    entries = list_directory(folder)
    unpacked = {entry.name for entry in entries if entry.is_dir()}
    archives = (entry.name for entry in entries if is_archive(entry.name) and not entry.is_dir())
    return [name for name in archives if name.rpartition(".")[0].removesuffix(".tar") not in unpacked]


def find_cause(root: Path) -> str | None:
    """A cause that no choice of options would mend: archives, or gait energy images in place of frames."""
    folders = deque([root])
    for _ in range(_MAX_FOLDERS):
        if not folders:
            break
        entries = list_directory(folder := folders.popleft())
        if archives := packed_archives(folder):
            listed = format_list(((folder / name).relative_to(root) for name in archives), 2)
            return f"holds archives ({listed}); unpack them first"
        if images := [entry.path for entry in entries if is_frame_name(entry.name)]:
            return AVERAGED if _is_averaged_image(images[0]) else None
        folders.extend(Path(entry.path) for entry in entries if entry.is_dir())
    return None


def _is_averaged_image(path: str) -> bool:
    try:
        return is_averaged(read_mask_image(path))
    except GaitfuseError:
        return False
