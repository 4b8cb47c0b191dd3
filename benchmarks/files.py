"""Maps, batches, importing and the command line."""

import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from benchmarks.timing import SHARED, command, compare_times, walk_of
from gaitfuse import create_model, skeleton_maps
from gaitfuse.data.importing import import_listing
from gaitfuse.data.simulated import simulate_dataset
from gaitfuse.features.skeleton import LIMBS
from gaitfuse.io.layouts import list_walks
from gaitfuse.threads import usable_cores
from gaitfuse.training.augmenter import Augmenter
from gaitfuse.training.batches import Batches
from gaitfuse.training.recipe import Recipe
from gaitfuse.training.registry import AUGMENTATIONS
from gaitfuse.training.sampling import Sampling
from gaitfuse.training.sources import DatasetSource


def _plain_maps(keypoints: np.ndarray) -> np.ndarray:
    u, v = 2 * np.arange(44, dtype=np.float32) + 20.5, 2 * np.arange(64, dtype=np.float32)[:, None] + 0.5
    maps = []
    for pose in keypoints:
        x, y = ((pose[:, :2] - pose[11:13, :2].mean(0)) * 85 / np.ptp(pose[:, 1]) + 64).T[..., None, None]
        across, down = u - x[LIMBS[:, 0]], v - y[LIMBS[:, 0]]
        dx, dy = x[LIMBS[:, 1]] - x[LIMBS[:, 0]], y[LIMBS[:, 1]] - y[LIMBS[:, 0]]
        share = ((across * dx + down * dy) / (dx**2 + dy**2)).clip(0, 1)
        joints = np.tensordot(pose[:, 2], np.exp(-((u - x) ** 2 + (v - y) ** 2) / 128), 1)
        limbs = np.tensordot(
            pose[LIMBS, 2].min(1), np.exp(-((across - share * dx) ** 2 + (down - share * dy) ** 2) / 128), 1
        )
        maps.append((joints, limbs))
    return np.array(maps)


def maps(_: Path) -> None:
    keypoints = walk_of(1000).keypoints
    np.testing.assert_allclose(skeleton_maps(keypoints[:9]), _plain_maps(keypoints[:9]), atol=0.01)
    rivals = {"gaitfuse": partial(skeleton_maps, keypoints), "plain NumPy": partial(_plain_maps, keypoints)}
    compare_times(
        "skeleton maps, one core",
        rivals | {"gaitfuse, opengait style": partial(skeleton_maps, keypoints, "opengait")},
        1000,
        7,
    )


def loader(folder: Path) -> None:
    dataset, steps = simulate_dataset(folder, 16), count()
    source = DatasetSource([dataset[first : first + 15] for first in range(0, 240, 15)])
    card, rivals = create_model("gaitcsf").card, {}
    for chance in (0.2, 1.0):
        recipe = Recipe(model="gaitcsf", steps=1, augment=dict.fromkeys(AUGMENTATIONS.defaults, chance))
        batches = Batches(source, card, Sampling(people=8, walks=8), Augmenter(recipe.augment, card.spec))
        rivals[f"each augmentation at {chance}"] = lambda batches=batches: batches.at(next(steps))
    compare_times("training batches with maps, one core", rivals, 64 * 30, 7)


def importing(folder: Path) -> None:
    if not (SHARED / "data/psymo10.zip").exists():
        print("\nimporting PsyMo: not measured; GAITFUSE_SHARED names the folder with data/psymo10.zip")
        return
    zipfile.ZipFile(SHARED / "data/psymo10.zip").extractall(folder)
    root, outs = folder / "psymo10/silhouettes", (folder / str(number) for number in count())
    walks, pattern = (
        [[str(file) for file in walk.iterdir()] for walk in root.glob("*/*")],
        "*/{person}_{view}_*_*_{condition}",
    )

    def decode() -> None:
        with ThreadPoolExecutor(usable_cores()) as pool:
            list(pool.map(lambda files: sum(cv2.imread(file, cv2.IMREAD_UNCHANGED).size for file in files), walks))

    rivals = {
        "decoding alone": decode,
        "gaitfuse": lambda: import_listing(list_walks(root, pattern=pattern), next(outs)),
        "gaitfuse, with poses": lambda: import_listing(list_walks(root.parent / "manifest.csv"), next(outs)),
        "command line": lambda: command("data", "import", root, next(outs), "--pattern", pattern),
    }
    compare_times("importing PsyMo's silhouettes", rivals, sum(map(len, walks)))


def many_walks(folder: Path) -> None:
    walk, rivals = walk_of(15), {}
    np.save(folder / "masks.npy", walk.silhouettes)
    np.save(folder / "poses.npy", walk.keypoints)
    for walks in (2_000, 20_000):
        for number in range(walks):
            (place := folder / f"{walks}/{number // 10}/walk/{number % 10}").mkdir(parents=True)
            for name in ("masks.npy", "poses.npy"):
                (place / name).hardlink_to(folder / name)
        rivals[f"{walks:,} walks"] = partial(command, "data", "import", folder / str(walks), folder / f"data-{walks}")
    compare_times("importing ten times as much", rivals, rounds=1, warm=False)


def commands(folder: Path) -> None:
    for people in (2, 40):
        simulate_dataset(folder / str(people), people, test_people=people)
    compare_times("gaitfuse --help", {"gaitfuse": partial(command, "--help")}, rounds=7)
    rivals = {
        f"{15 * people} walks": partial(command, "evaluate", "default", "--data", folder / str(people))
        for people in (2, 40)
    }
    compare_times("gaitfuse evaluate default, start-up included", rivals, rounds=1)
    compare_times("gaitfuse demo", {"gaitfuse": partial(command, "demo", "--out", folder / "demo")}, rounds=1)
