"""Measure a model on real walks, and write it out with thresholds fitted to them. Its weights do not change.

    python tools/calibrate_default.py RUN PSYMO KTH PASSES OUT.safetensors

PSYMO is that data set, imported from its manifest. KTH is what `gaitfuse extract` makes of the walking videos, and
PASSES lists each video's four frame ranges.
"""

import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, product
from pathlib import Path

import cv2
import numpy as np

from gaitfuse import Dataset, Gallery, Recognizer, Walk, align_silhouettes, distances
from gaitfuse.evaluation.metrics import apply_protocol
from gaitfuse.gallery.calibration import fit_threshold
from gaitfuse.inference.recognizer import model_path
from gaitfuse.models.base import GaitModel
from gaitfuse.models.card import Threshold
from gaitfuse.models.file import load_model, save_model
from gaitfuse.video.decoding import Video

KINDS = {"both": {}, "silhouettes": {"keypoints": None}, "keypoints": {"silhouettes": None}}


def labels(walks: list[Walk]) -> Iterator[np.ndarray]:
    return (np.array([getattr(walk, name) for walk in walks]) for name in ("person", "condition", "view"))


def kth_passes(dataset: Dataset, passes: Path) -> tuple[list[Walk], list[Walk]]:
    """Each pass's longest walk, labelled with its person, scene and number; and stand-ins for passes without one."""
    found, missed = [], []
    for line in passes.read_text().splitlines():
        video = line.split()[0]
        own = [walk for walk in dataset if Path(walk.source).stem == video]
        for number, (first, last) in enumerate(re.findall(r"(\d+)-(\d+)", line) if own else (), 1):
            inside = [walk for walk in own if int(first) <= sum(walk.span) / 2 <= int(last)]
            walk = replace(max(inside or own, key=len), person=video[6:8], condition=video[-2:], view=str(number))
            (found if inside else missed).append(walk)
    return found, missed


def by_background_subtraction(walks: list[Walk]) -> Iterator[Walk]:
    """The same frames, with the plainest masks there are: what differs from the video's median."""
    for source, own in groupby(walks, lambda walk: walk.source):
        with Video(Path(source)) as video:
            frames = np.array([frame.image[..., 0] for frame in video.frames()])
        background = np.median(frames[::5], 0)
        for walk in own:
            changes = frames[walk.frames] - background
            moving = np.abs(changes - np.median(changes, (1, 2), keepdims=True)) > 25  # whatever the exposure does
            specks_removed = (cv2.medianBlur(mask.view(np.uint8), 3) for mask in moving)
            masks = [cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)) for mask in specks_removed]
            yield replace(walk, silhouettes=align_silhouettes(masks)[0], keypoints=None, frames=None)


def with_interval(hits: np.ndarray, people: np.ndarray) -> str:
    counts = np.array([(hits[people == name].sum(), (people == name).sum()) for name in np.unique(people)])
    resampled = counts[np.random.default_rng(0).integers(len(counts), size=(2000, len(counts)))].sum(1)
    low, high = np.percentile(100 * resampled[:, 0] / resampled[:, 1], (2.5, 97.5))
    return f"{100 * hits.mean():.0f} ({low:.0f}–{high:.0f}) of {len(hits)}"


def embed_kinds(recognizer: Recognizer, walks: list[Walk]) -> dict[str, np.ndarray]:
    return {kind: recognizer.embed([replace(walk, **absent) for walk in walks]) for kind, absent in KINDS.items()}


def threshold_from(embeddings: np.ndarray, people: np.ndarray, scenes: np.ndarray, enrolled: np.ndarray) -> Threshold:
    """From strangers in the scene of enrolment, who come nearest."""
    nearest = [
        distances(embeddings[(scenes == scene) & (people != person)], embeddings[own]).min(1)
        for person, scene in product(np.unique(people), np.unique(scenes))
        if (own := enrolled & (scenes == scene) & (people == person)).any()
    ]
    return fit_threshold(np.concatenate(nearest))


def measure_psymo(recognizer: Recognizer, dataset: Dataset) -> dict[str, Threshold]:
    walks, probe = list(dataset), np.array([record.role == "probe" for record in dataset.records])
    embeddings, (people, conditions, views) = embed_kinds(recognizer, walks), labels(walks)
    for probes, gallery in product(KINDS, KINDS):
        mixed = np.where(probe[:, None, None], embeddings[probes], embeddings[gallery])
        outcomes = apply_protocol(mixed, people, conditions, views, "cross-view", probe).outcomes.values()
        cells = (
            "{:.0f} ({:.0f}–{:.0f})".format(each.scores()["rank1"], *each.intervals()["rank1"]) for each in outcomes
        )
        print(f"PsyMo | {probes} | {gallery} |", " | ".join(cells))
    return {kind: threshold_from(embeddings[kind], people, views, ~probe) for kind in KINDS}


def measure_kth(recognizer: Recognizer, walks: list[Walk], missed: list[Walk]) -> dict[str, Threshold]:
    embeddings, (people, scenes, numbers) = embed_kinds(recognizer, walks), labels(walks + missed)
    enrolled = scenes[: len(walks)] == "d1"
    gei, subtracted = Recognizer.load("gei"), list(by_background_subtraction(walks))
    others = {"gei": gei.embed(walks), "subtracted": recognizer.embed(subtracted), "gei, so": gei.embed(subtracted)}
    for kind, own in (embeddings | others).items():
        hits = (
            np.r_[people[: len(walks)][enrolled][distances(own, own[enrolled]).argmin(1)], [""] * len(missed)] == people
        )
        by_scene = (f"{100 * hits[scenes == scene].mean():.0f}" for scene in ("d2", "d3", "d4"))
        print(f"KTH | {kind} | {with_interval(hits[scenes != 'd1'], people[scenes != 'd1'])} |", " | ".join(by_scene))
    people, scenes, numbers = labels(walks)
    return {kind: threshold_from(embeddings[kind], people, scenes, np.isin(numbers, ("1", "2"))) for kind in KINDS}


def measure_unknowns(model: GaitModel, walks: list[Walk], others: dict[str, Threshold]) -> None:
    """Half of KTH's people are enrolled and half are strangers, then the other way round."""
    (people, scenes, numbers), outcomes = labels(walks), []
    model.card = model.card.updated(thresholds=others)
    for enrolled in (people <= "06", people > "06"):
        with (
            tempfile.TemporaryDirectory() as folder,
            Gallery.open(Path(folder, "kth.db"), Recognizer(model)) as gallery,
        ):
            stored = enrolled & (scenes == "d1") & np.isin(numbers, ("1", "2"))
            for row in np.flatnonzero(stored):
                gallery.enroll(walks[row].person, [walks[row]])
            names = np.array([match.person or "" for match in gallery.identify(walks)])
        outcomes.append(np.array([names, people, scenes, np.where(enrolled, "enrolled", "stranger")])[:, ~stored])
    names, people, scenes, groups = np.hstack(outcomes)
    for scene, chosen in {"the enrolment scene": scenes == "d1", "other scenes": scenes != "d1"}.items():
        strangers, known = chosen & (groups == "stranger"), chosen & (groups == "enrolled")
        rates = (names != "", strangers), (names == people, known), ((names != people) & (names != ""), known)
        print(
            f"KTH, {scene} | strangers named, recognised, misnamed |",
            *(with_interval(hit[rows], people[rows]) + " |" for hit, rows in rates),
        )


def main(run: str, psymo: str, kth: str, passes: str, out: str) -> None:
    model = load_model(model_path(run))
    recognizer, (walks, missed) = Recognizer(model), kth_passes(Dataset(kth), Path(passes))
    print(f"KTH: {len(walks)} of {len(walks) + len(missed)} passes give a walk")
    from_psymo, from_kth = measure_psymo(recognizer, Dataset(psymo)), measure_kth(recognizer, walks, missed)
    print("thresholds:", from_psymo, from_kth, sep="\n")
    measure_unknowns(model, walks, from_psymo)  # so KTH's people have no part in the threshold that they are scored by
    stricter = {kind: min(from_psymo[kind], from_kth[kind], key=lambda each: each.distance(6)) for kind in KINDS}
    model.card = model.card.updated(thresholds=stricter)
    save_model(model, out)


if __name__ == "__main__":
    main(*sys.argv[1:])
