"""Print the figures of docs/quality.md: how many ordinary walks are judged, and how many spoilt ones."""

import argparse
import sys
from pathlib import Path

import numpy as np
from calibration.sites import by_background_subtraction, kth_passes

from gaitfuse import Dataset, Walk
from gaitfuse.scoring.quality import MIN_FRAMES, assess_walk, walk_problem

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from poor_walks import POOR_KEYPOINTS, POOR_WALKS

SAMPLE = 60


def print_ordinary(name: str, walks: list[Walk]) -> None:
    modalities = walks[0].modalities
    for chosen in dict.fromkeys([modalities, *((each,) for each in modalities)]):
        judged = np.mean([assess_walk(walk, chosen).problem is None for walk in walks])
        print(f"{name}, {len(walks)} walks, {' and '.join(chosen)}: {judged:.1%} judged")


def print_spoilt(sources: dict[str, list[Walk]]) -> None:
    """A pair of strangers can be accepted only if both walks are judged, which bounds that rate for any model."""
    rng = np.random.default_rng(0)
    for kind, spoil in POOR_WALKS.items():
        cells = []
        for name, walks in sources.items():
            if kind not in POOR_KEYPOINTS or walks[0].keypoints is not None:
                sample = [walks[index] for index in rng.permutation(len(walks))[:SAMPLE]]
                judged = [walk_problem(spoil(walk, rng)) is None for walk in sample if len(walk) >= MIN_FRAMES]
                cells.append(f"{name} {np.mean(judged):.0%}")
        print(f"{kind}: {', '.join(cells)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("psymo", type=Path, help="PsyMo, imported from its manifest")
    parser.add_argument("kth", type=Path, help="what `gaitfuse extract` makes of KTH's walking videos")
    parser.add_argument("passes", type=Path, help="a list of each KTH video's four frame ranges")
    arguments = parser.parse_args()

    kth, _ = kth_passes(Dataset(arguments.kth), arguments.passes)
    subtracted = list(by_background_subtraction(kth))
    sources = {
        "PsyMo": list(Dataset(arguments.psymo)),
        "KTH": kth,
        "KTH subtracted outdoors": [walk for walk in subtracted if walk.view != "d4"],
        "KTH subtracted indoors": [walk for walk in subtracted if walk.view == "d4"],
    }
    for name, walks in sources.items():
        print_ordinary(name, walks)
    print_spoilt(sources)


if __name__ == "__main__":
    main()
