"""Writing a data set from walks in memory."""

from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import replace
from hashlib import blake2b
from typing import Any, get_args

from gaitfuse.data.store import ARRAYS, Dataset, Header, is_dataset
from gaitfuse.data.writer import LabelledWalk, finish, lock_dataset, rewrite
from gaitfuse.errors import GaitfuseError, OutputExistsError
from gaitfuse.files import PathLike, as_path
from gaitfuse.io.entries import Role, Split
from gaitfuse.names import clean_name
from gaitfuse.progress import with_progress
from gaitfuse.walk import Alignment, Walk, iter_walks

Labels = str | Sequence[str] | Callable[[Walk], str]


def write_dataset(
    walks: Iterable[Walk],
    path: PathLike,
    *,
    split: Labels = "",
    role: Labels = "",
    protocol: str | None = None,
    overwrite: bool = False,
) -> Dataset:
    """Write walks as a data set. They are taken one at a time, and a failure leaves the folder as it was.

    Args:
        walks: Their silhouettes must share one `alignment`. Where none states it, it is taken to be `"robust"`.
        path: A new or empty folder.
        split: `"train"`, `"test"` or `""` for both. One value, a list with one for each walk, or a function of a walk.
        role: `"gallery"`, `"probe"` or `""`, given in the same ways.
        protocol: The name of the protocol that `evaluate` uses by default.
        overwrite: Whether to replace a data set that is already there.
    """
    folder = as_path(path)
    with lock_dataset(folder):
        if is_dataset(folder) and not overwrite:
            raise OutputExistsError(
                f"{folder}: already holds a data set; choose another folder or add `overwrite=True`"
            )
        header = Header.parse(
            {"fingerprint": "", "layout": "walks", "alignment": "robust", "protocol": protocol}, folder
        )
        alignments: set[Alignment] = set()
        with rewrite(folder, header) as writer:
            total = len(walks) if isinstance(walks, Sized) and not isinstance(walks, Walk) else 0
            for index, walk in enumerate(with_progress(iter_walks(walks), "writing", total)):
                if walk.silhouettes is not None and walk.alignment is not None:
                    alignments.add(walk.alignment)
                if len(alignments) > 1:
                    raise GaitfuseError(f"{walk.name}: has {walk.alignment} alignment, unlike the walks before it")
                labelled = LabelledWalk(
                    replace(walk, person=clean_name(walk.person)),
                    _label_of(walk, index, split, "split", get_args(Split)),
                    _label_of(walk, index, role, "role", get_args(Role)),
                )
                writer.append([labelled], _digest(walk))
            if writer.is_empty:
                raise GaitfuseError(f"{folder}: there are no walks to write")
            for name, labels in {"split": split, "role": role}.items():
                if not isinstance(labels, str) and not callable(labels) and len(labels) != writer.done:
                    raise GaitfuseError(f"`{name}` has {len(labels)} values, for {writer.done} walks")
        finish(folder, header.model_copy(update={"alignment": next(iter(alignments), "robust")}), writer.done)
    return Dataset(folder)


def _label_of(walk: Walk, index: int, labels: Labels, name: str, choices: tuple[str, ...]) -> Any:
    if callable(labels):
        label = labels(walk)
    elif isinstance(labels, str):
        label = labels
    elif index < len(labels):
        label = labels[index]
    else:
        raise GaitfuseError(f"`{name}` has {len(labels)} values, and there are more walks")
    if label not in choices:
        raise GaitfuseError(f"{walk.name}: `{name}` is {label!r}, and must be one of {', '.join(map(repr, choices))}")
    return str(label)


def _digest(walk: Walk) -> str:
    """Gives data sets of different walks different fingerprints."""
    digest = blake2b(digest_size=16)
    for name in ARRAYS:
        if (array := getattr(walk, name)) is not None:
            digest.update(array.tobytes())
    return digest.hexdigest()
