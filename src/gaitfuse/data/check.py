"""What a data set holds, and every walk that was dropped or is doubtful."""

import hashlib
from collections import Counter
from typing import Any

import numpy as np

from gaitfuse.data.store import Dataset
from gaitfuse.errors import format_list
from gaitfuse.progress import with_progress

CORRECTED = "pairing corrected"


def summarise(dataset: Dataset) -> dict[str, Any]:
    """From the index alone."""
    records, lengths = dataset.records, [record.length for record in dataset.records]
    people = {
        split: {record.person for record in records if record.split == split} - {""} for split in ("train", "test")
    }
    notes = [{"source": record.source, "reason": note} for record in records for note in record.notes]
    warnings = list(dataset.header.notes)
    if both := people["train"] & people["test"]:
        warnings.append(f"{len(both)} people are in both the training and the test split: {format_list(sorted(both))}")
    return {
        "layout": dataset.header.layout,
        "alignment": dataset.header.alignment,
        "walks": len(records),
        "people": len({record.person for record in records} - {""}),
        "frames": sum(lengths),
        "frames_per_walk": {"least": min(lengths), "median": int(np.median(lengths)), "most": max(lengths)},
        "with_silhouettes": sum("silhouettes" in record.starts for record in records),
        "with_keypoints": sum("keypoints" in record.starts for record in records),
        **{
            f"{label}s": dict(Counter(getattr(record, label) for record in records))
            for label in ("condition", "view", "split", "role")
        },
        "warnings": warnings,
        "dropped": dataset.dropped,
        "corrected": [note for note in notes if note["reason"].startswith(CORRECTED)],
        "doubtful": [note for note in notes if not note["reason"].startswith(CORRECTED)],
    }


def check(dataset: Dataset) -> dict[str, Any]:
    """The summary, and the doubts that only the arrays can raise."""
    summary, seen = summarise(dataset), dict[bytes, str]()
    for walk in with_progress(dataset, "checking", len(dataset)):
        array = walk.keypoints if walk.silhouettes is None else walk.silhouettes
        assert array is not None
        reasons, digest = [], hashlib.blake2b(array.data).digest()
        if digest in seen:
            reasons.append(f"is a copy of {seen[digest]}")
        seen.setdefault(digest, walk.name)
        if len(walk) > 1 and (array[0] == array[1:]).all():
            reasons.append("nothing moves")
        if walk.silhouettes is not None and np.mean(walk.silhouettes.mean((1, 2)) > 0.6 * 255) > 0.5:
            reasons.append("most silhouettes fill the frame: the body is cut off, or the masks are not of a person")
        if walk.keypoints is not None and np.mean(walk.keypoints[..., 2] > 0) < 0.5:
            reasons.append("more than half of the joints are missing")
        summary["doubtful"] += [{"source": walk.name, "reason": reason} for reason in reasons]
    return summary
