"""Scoring and identifying."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import compare_times, walk_of
from gaitfuse import Gallery, Recognizer, Walk, score
from gaitfuse.gallery.file import GalleryFile
from gaitfuse.scoring.site_learning import fit_adaptation


def _embeddings(people: np.ndarray) -> np.ndarray:
    """Each near its person's centre, but not so near that every probe finds it first."""
    rng = np.random.default_rng(0)
    centres, embeddings = rng.random((1000, 16, 256), np.float32) / 4, rng.random((len(people), 16, 256), np.float32)
    for embedding, person in zip(embeddings, people, strict=True):
        embedding += centres[person % 1000]
    return embeddings


def _by_sorting(embeddings: np.ndarray, people: np.ndarray, probe: np.ndarray) -> float:
    apart = 0
    for one, other in zip(embeddings[probe].swapaxes(0, 1), embeddings[~probe].swapaxes(0, 1), strict=True):
        apart += np.sqrt(((one**2).sum(1)[:, None] + (other**2).sum(1) - 2 * one @ other.T).clip(0))
    precisions = []
    for row, person in zip(apart, people[probe], strict=True):
        ranks = np.flatnonzero(people[~probe][row.argsort(kind="stable")] == person) + 1
        precisions.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
    return 100 * np.mean(precisions)


def scoring(_: Path) -> None:
    people, probe = np.arange(6369) % 1000, np.arange(6369) < 1000
    embeddings, blank = _embeddings(people), [""] * len(people)
    rivals = {
        "gaitfuse": lambda: score(embeddings, people, blank, blank, "gait3d", probe)["all"]["mAP"],
        "a full sort in NumPy": partial(_by_sorting, embeddings, people, probe),
    }
    np.testing.assert_allclose(*(job() for job in rivals.values()), atol=0.02)
    compare_times("scoring 1,000 × 5,369 walks of 16 × 256", rivals, rounds=5, warm=False)


def scoring_grew(_: Path) -> None:
    people, probe = np.r_[np.arange(24_000) % 6000, np.arange(6000, 240_000)], np.arange(258_000) < 12_000
    embeddings, blank = _embeddings(people), [""] * len(people)
    job = partial(score, embeddings, people, blank, blank, "grew", probe)
    compare_times("scoring 12,000 × 246,000 walks of 16 × 256", {"gaitfuse": job}, rounds=1, warm=False)


def _site(people: int, cameras: int, walks: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Random embeddings of the default model's shape, with each one's person and camera."""
    rng, rows = np.random.default_rng(0), np.arange(people * cameras * walks)
    person, camera = rows // (cameras * walks), rows % cameras
    embeddings = rng.standard_normal((len(rows), 8, 64), np.float32)
    embeddings += 2 * rng.standard_normal((people, 8, 64), np.float32)[person]
    embeddings += 2 * rng.standard_normal((cameras, 8, 64), np.float32)[camera]
    return embeddings, person, camera


def adapting(_: Path) -> None:
    embeddings, _people, cameras = _site(250, 20, 4)
    job = partial(fit_adaptation, embeddings, cameras.astype(str).tolist())
    print(job().summary)
    compare_times("adapting on 20,000 embedded walks from 20 cameras", {"gaitfuse": job}, rounds=1, warm=False)


def identifying(folder: Path) -> None:
    """Before and after adapting. The ten cameras are learnt from the enrolled walks."""
    recognizer, rng = Recognizer.load("default", "cpu"), np.random.default_rng(0)
    file, (embeddings, _, cameras) = GalleryFile(folder / "people.db"), _site(1000, 10, 10)
    for person, rows in enumerate(np.split(np.arange(len(cameras)), 1000)):
        walks = [Walk(keypoints=rng.random((1, 17, 3)), view=str(camera)) for camera in cameras[rows]]
        file.add(str(person), walks, embeddings[rows], recognizer.fingerprint)
    probe = walk_of(60)
    with Gallery.open(file.path, recognizer) as gallery:
        job = partial(gallery.identify, [probe])
        compare_times("identifying one walk of 60 frames among 100,000", {"gaitfuse": job}, rounds=7)
        gallery.adapt([])
        job = partial(gallery.identify, [Walk(keypoints=probe.keypoints, view="0")])
        assert job()[0].adapted
        compare_times("the same, adapted, from keypoints", {"gaitfuse": job}, rounds=7)
