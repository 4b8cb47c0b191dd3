"""From what the user points at to a list of walks."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path

from gaitfuse.errors import GaitfuseError, format_list, get_choice
from gaitfuse.files import subfolders
from gaitfuse.io.benchmarks import BENCHMARKS, Benchmark
from gaitfuse.io.entries import Entry, Listing, ReadOptions
from gaitfuse.io.manifest import read_manifest
from gaitfuse.io.partition import apply_partition
from gaitfuse.io.trees import TREE, find_by_pattern

LAYOUTS = ("tree", "opengait", *BENCHMARKS)
_SAMPLE = 40  # walks that a layout is recognised from
_PARTITIONS = {"gait3d": "Gait3D.json", "sustech1k": "SUSTech1K.json"}


def list_walks(
    source: Path,
    layout: str | None = None,
    pattern: str | None = None,
    poses: Path | None = None,
    split: Path | None = None,
) -> Listing:
    for path in (source, poses):
        if path is not None and not path.exists():
            raise GaitfuseError(f"{path}: does not exist")
    if layout and pattern:
        raise GaitfuseError("give `layout` or `pattern`, not both")
    if source.is_dir() and not (layout or pattern or poses) and (source / "manifest.csv").is_file():
        source = source / "manifest.csv"
    if source.is_file():
        if source.suffix.lower() in (".zip", ".tar", ".tgz", ".gz", ".7z", ".rar"):
            raise GaitfuseError(f"{source}: is an archive; unpack it first")
        if layout or pattern or poses:
            raise GaitfuseError(
                f"{source}: a manifest names its own files, and takes no `layout`, `pattern` or `poses`"
            )
        listing = read_manifest(source)
    else:
        if layout is not None:
            get_choice(dict.fromkeys(LAYOUTS), layout, "layout")
        if not pattern and layout in (None, "opengait"):
            layout = _recognise(source) or layout
        if layout in BENCHMARKS:
            listing = _list_benchmark(layout, source, poses)
        else:
            listing = _list_tree(source, pattern or TREE, poses, layout)
    if split is None and listing.layout in _PARTITIONS:
        split = source / _PARTITIONS[listing.layout]
        if not split.exists():
            lacking = (
                f"{listing.layout} has no rule for who trains and who tests; give the owners' {split.name} with `split`"
            )
            return replace(listing, notes=(*listing.notes, lacking))
    return apply_partition(listing, split) if split else listing


def _inside(root: Path, names: Iterable[str]) -> Path | None:
    return next((root / name for name in names if (root / name).is_dir()), None)


def _top_folder(root: Path, benchmark: Benchmark) -> Path:
    return _inside(root, (*benchmark.top_folders, *benchmark.pose_folders)) or root


def _recognise(root: Path) -> str | None:
    """The benchmarks' names are so unlike that at most one fits."""
    for name, benchmark in BENCHMARKS.items():
        sample = list(islice(benchmark.find(_top_folder(root, benchmark)), _SAMPLE))
        if sample and sum(map(benchmark.has, sample)) > 0.8 * len(sample):
            return name
    return None


def _list_benchmark(name: str, root: Path, poses: Path | None) -> Listing:
    benchmark = BENCHMARKS[name]
    found = list(benchmark.find(top := _top_folder(root, benchmark)))
    entries = [entry for entry in found if benchmark.has(entry)]
    if not entries:
        raise GaitfuseError(
            f"{root}: has no walks laid out as {name}'s; see docs/benchmarks.md, and unpack any archives"
        )
    notes = []
    if strays := [entry.source for entry in found if not benchmark.has(entry)]:
        notes.append(f"{len(strays)} paths are not named as {name}'s walks and were left out: {format_list(strays, 2)}")
    poses = _inside(poses or root, benchmark.pose_folders) or poses
    if poses is not None and poses != top:
        entries = _with_poses(entries, benchmark.find, poses, notes)
    if benchmark.split is not None:
        entries = [replace(entry, split=benchmark.split(entry)) for entry in entries]
    return Listing(
        name, entries, ReadOptions(benchmark.aligner, numbers_agree=benchmark.numbers_agree), name, tuple(notes)
    )


def _list_tree(root: Path, pattern: str, poses: Path | None, layout: str | None) -> Listing:
    entries, notes = list(find_by_pattern(root, pattern)), list[str]()
    if not entries:
        raise GaitfuseError(
            f"{root}: has no walks at {pattern}; describe its folders with `pattern`, or list them in a manifest"
        )
    if pattern == TREE:
        reached = {entry.source.parent for entry in entries}
        conditions = (each for person in subfolders(root) if person != poses for each in subfolders(person) or [person])
        if strays := [folder for folder in conditions if folder not in reached]:
            notes.append(f"{len(strays)} folders have no walk at {TREE} and were left out: {format_list(strays)}")
    # A pose file that lies beside the folder of the same name belongs to it.
    folders = {entry.source for entry in entries if entry.source.is_dir()}
    beside = {entry.source.with_suffix(""): entry.source for entry in entries if entry.source not in folders}
    paired = {beside[folder] for folder in folders & beside.keys()}
    entries = [replace(entry, poses=beside.get(entry.source)) for entry in entries if entry.source not in paired]
    if poses is not None:
        entries = _with_poses(entries, lambda folder: find_by_pattern(folder, pattern), poses, notes)
    if layout is None and pattern == TREE and any(entries[0].source.glob("*.pkl")):
        layout = "opengait"
    options = ReadOptions("opengait", numbers_agree=True) if layout == "opengait" else ReadOptions()
    return Listing(layout or "tree", entries, options, notes=tuple(notes))


def _with_poses(
    entries: list[Entry], find: Callable[[Path], Iterable[Entry]], root: Path, notes: list[str]
) -> list[Entry]:
    """Match by labels. Where several walks share theirs, the file names must match too."""
    by_labels: dict[tuple[str, ...], list[Path]] = {}
    for entry in find(root):
        by_labels.setdefault((entry.person, entry.condition, entry.view), []).append(entry.source)
    siblings = Counter((entry.person, entry.condition, entry.view) for entry in entries)

    def poses_of(entry: Entry) -> Path | None:
        labels = entry.person, entry.condition, entry.view
        rivals = by_labels.get(labels, [])
        if len(rivals) > 1 or siblings[labels] > 1:
            rivals = [path for path in rivals if {path.name, path.stem} & {entry.source.name, entry.source.stem}]
        return rivals[0] if len(rivals) == 1 else None

    entries = [replace(entry, poses=poses_of(entry)) for entry in entries]
    lacking = [entry.source for entry in entries if entry.poses is None]
    if len(lacking) == len(entries):
        raise GaitfuseError(f"{root}: has poses for none of the walks; it must be laid out as the silhouettes are")
    if lacking:
        notes.append(f"{len(lacking)} walks have no poses in {root}: {format_list(lacking, 2)}")
    return entries
