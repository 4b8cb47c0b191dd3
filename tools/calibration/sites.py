"""The labelled walks that thresholds are fitted to, embedded."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from gaitfuse import Dataset, Recognizer, Walk, align_silhouettes
from gaitfuse.scoring.quality import assess_walk
from gaitfuse.simulation.config import Laboratory
from gaitfuse.simulation.walkers import simulate_person

KINDS = {"both": {}, "silhouettes": {"keypoints": None}, "keypoints": {"silhouettes": None}}
SIMULATED_PEOPLE = 40
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Site:
    """Each array has a row for each walk."""

    name: str
    people: np.ndarray
    cameras: np.ndarray
    first: np.ndarray
    """The two walks of a person on a camera that are enrolled first."""
    judged: np.ndarray
    embeddings: Arrays
    """By kind, as a gallery embeds them."""
    whole: Arrays
    """By kind and for `gei`, of every frame, as `evaluate` embeds them."""
    missed: np.ndarray
    """(pass, 2): the person and the camera of each pass that gave no walk."""


def load_sites(recognizer: Recognizer, psymo: Path, kth: Path, passes: Path, cache: Path | None) -> Iterator[Site]:
    """PsyMo, KTH, KTH by background subtraction, and simulated people. Each is embedded when it is asked for."""

    def site(name: str, source: str, embed: Callable[[], Arrays]) -> Site:
        file = cache and cache / f"{recognizer.fingerprint} {source} {name}.npz"
        arrays = dict(np.load(file)) if file and file.exists() else embed()
        if file and not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            np.savez(file, **arrays)
        # Masks alone also stand for walks with both, whose masks can be as poor and dominate the embedding.
        embeddings = {"both": arrays["silhouettes"]} | {kind: arrays[kind] for kind in KINDS if kind in arrays}
        whole = {key.removeprefix("whole "): array for key, array in arrays.items() if key.startswith("whole ")}
        labels = (arrays[key] for key in ("people", "cameras", "first", "judged"))
        return Site(name, *labels, embeddings, whole, arrays.get("missed", np.empty(0, str)).reshape(-1, 2))

    def embed_psymo() -> Arrays:
        dataset = Dataset(psymo)
        return _embed(recognizer, list(dataset), [record.role == "gallery" for record in dataset.records])

    def embed_kth(subtracted: bool) -> Arrays:
        walks, missed = kth_passes(Dataset(kth), passes)
        walks = list(by_background_subtraction(walks)) if subtracted else walks
        return _embed(recognizer, walks, [walk.condition in "12" for walk in walks]) | {"missed": np.array(missed, str)}

    def embed_simulated() -> Arrays:
        people = (simulate_person(number, seed=21, frames=26) for number in range(SIMULATED_PEOPLE))
        walks = [replace(walk, keypoints=None) for own in people for walk in own]
        return _embed(recognizer, walks, [walk.condition != "changed" for walk in walks])

    yield site("PsyMo", Dataset(psymo).header.fingerprint, embed_psymo)
    yield site("KTH", Dataset(kth).header.fingerprint, lambda: embed_kth(subtracted=False))
    yield site("KTH by subtraction", Dataset(kth).header.fingerprint, lambda: embed_kth(subtracted=True))
    yield site("simulated", f"version {Laboratory.version}", embed_simulated)


def _embed(recognizer: Recognizer, walks: list[Walk], first: list[bool]) -> Arrays:
    arrays = {
        "people": np.array([walk.person for walk in walks]),
        "cameras": np.array([walk.view for walk in walks]),
        "first": np.array(first),
        "judged": np.ones(len(walks), bool),
        "whole gei": Recognizer.load("gei").embed(walks),
    }
    for kind in KINDS if walks[0].kind == "both" else [walks[0].kind]:
        own = [replace(walk, **KINDS[kind]) for walk in walks]
        arrays[f"whole {kind}"] = recognizer.embed(own)
        arrays[kind] = arrays[f"whole {kind}"].copy()
        for row, walk in enumerate(own):
            kept, problem = assess_walk(walk)
            arrays["judged"][row] &= problem is None
            if kept is not walk:
                arrays[kind][row] = recognizer.embed([kept])[0]
    return arrays


def kth_passes(dataset: Dataset, passes: Path) -> tuple[list[Walk], list[tuple[str, str]]]:
    """Each pass's longest walk, with its scene as the camera and its number as the condition; and the other passes."""
    found, missed = [], []
    for line in passes.read_text().splitlines():
        video = line.split()[0]
        person, scene, own = video[6:8], video[-2:], [walk for walk in dataset if Path(walk.source).stem == video]
        for number, (first, last) in enumerate(re.findall(r"(\d+)-(\d+)", line) if own else (), 1):
            if inside := [walk for walk in own if int(first) <= sum(walk.span) / 2 <= int(last)]:
                found.append(replace(max(inside, key=len), person=person, condition=str(number), view=scene))
            else:
                missed.append((person, scene))
    return found, missed


def by_background_subtraction(walks: list[Walk]) -> Iterator[Walk]:
    """The same frames, with the plainest masks there are: what differs from the video's median."""
    import av

    for source, own in groupby(walks, lambda walk: walk.source):
        with av.open(source) as video:
            frames = np.array([frame.to_ndarray(format="rgb24")[..., 0] for frame in video.decode(video=0)])
        background = np.median(frames[::5], 0)
        for walk in own:
            changes = frames[walk.frames] - background
            moving = np.abs(changes - np.median(changes, (1, 2), keepdims=True)) > 25  # whatever the exposure does
            specks_removed = (cv2.medianBlur(mask.view(np.uint8), 3) for mask in moving)
            masks = [cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)) for mask in specks_removed]
            yield replace(walk, silhouettes=align_silhouettes(masks)[0], keypoints=None, frames=None)
