"""Fit the simulator's joint curves: `python tools/fit_motion.py FOLDER > src/gaitfuse/simulation/motion.json`.

FOLDER has a subfolder for each person of Schreiber and Moissenet's "A multimodal dataset of human gait at different
walking speeds" (Scientific Data, 2019, CC BY 4.0) with TRC files: standing (ST), own pace (C4) and fast (C5).
Only statistics over all people leave this script.
"""

import json
import sys
from pathlib import Path

import numpy as np

HARMONICS, COMPONENTS = 4, 12
# Each segment runs between the midpoints of two groups of markers.
SEGMENTS = {
    "thigh": (["FTC"], ["FLE", "FME"]),
    "shank": (["FLE", "FME"], ["FAL", "TAM"]),
    "foot": (["FCC"], ["FM1", "FM5"]),
    "upper_arm": (["SAE"], ["HLE", "HME"]),
    "forearm": (["HLE", "HME"], ["RSP", "UHE"]),
}
LEG = slice(0, 3)


def pitches(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Seconds, and each segment's swing forwards from straight down in radians, (frame, side, segment)."""
    lines = path.read_text().splitlines()
    table = np.array([line.split() for line in lines[5:] if line.strip()], float)
    markers = dict(zip(lines[3].split()[2:], table[:, 2:].reshape(len(table), -1, 3).transpose(1, 0, 2), strict=True))
    forwards = (markers["L_IAS"] + markers["R_IAS"] - markers["L_IPS"] - markers["R_IPS"]).mean(0) * (1, 0, 1)
    forwards /= np.linalg.norm(forwards)

    def pitch(side: str, ends: tuple[list[str], list[str]]) -> np.ndarray:
        groups = ([f"{side}_{name}" for name in names] for names in ends)
        start, end = (np.mean([markers[name] for name in group if name in markers], 0) for group in groups)
        return np.arctan2((end - start) @ forwards, (start - end)[:, 1])

    angles = np.array([[pitch(side, ends) for ends in SEGMENTS.values()] for side in "LR"])
    return table[:, 1], angles.transpose(2, 0, 1)


def basis(phase: np.ndarray) -> np.ndarray:
    angles = phase[:, None] * np.arange(1, HARMONICS + 1)
    return np.c_[np.ones(len(phase)), np.cos(angles), np.sin(angles)]


def curves(path: Path, standing: np.ndarray) -> np.ndarray:
    """Fourier terms, (segment, term), of both sides together. At phase 0 the left thigh leads most."""
    seconds, angles = pitches(path)
    angles[..., LEG] -= standing[:, LEG]  # markers lie on the skin, not on the bones' axes
    both = np.concatenate([angles[:, 0], angles[:, 1]])

    def fit(period: float, shift: float = 0) -> tuple[np.ndarray, float]:
        phase = 2 * np.pi * seconds / period - shift
        terms, residuals = np.linalg.lstsq(basis(np.r_[phase, phase + np.pi]), both)[:2]
        return terms.T, residuals.sum()

    period = min(np.arange(0.7, 1.5, 0.005), key=lambda period: fit(period)[1])
    thigh = fit(period)[0][0]
    return fit(period, np.arctan2(thigh[1 + HARMONICS], thigh[1]))[0]


def main(folder: Path) -> None:
    usual, fast = [], []
    for person in sorted(path for path in folder.iterdir() if path.is_dir()):
        standing = pitches(next(person.glob("*_ST.trc")))[1].mean(0)
        usual.append(curves(next(person.glob("*_C4_*.trc")), standing))
        fast.append(curves(next(person.glob("*_C5_*.trc")), standing))
    people = (np.array(usual) + fast) / 2
    _, sizes, directions = np.linalg.svd((people - people.mean(0)).reshape(len(people), -1), full_matrices=False)
    components = (sizes[:, None] * directions)[:COMPONENTS] / np.sqrt(len(people) - 1)
    statistics = {
        "mean": np.mean(usual, 0),
        "speed": np.mean(fast, 0) - np.mean(usual, 0),
        "components": components.reshape(COMPONENTS, *people.shape[1:]),
    }
    credit = "Fitted to motion capture by Schreiber and Moissenet (2019), CC BY 4.0."
    rounded = {name: values.round(4).tolist() for name, values in statistics.items()}
    print(json.dumps({"credit": credit, "segments": list(SEGMENTS), **rounded}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
