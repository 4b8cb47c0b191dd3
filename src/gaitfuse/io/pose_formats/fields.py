"""The columns and keys beside a pose, which say what frame, track and recording it belongs to."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np

from gaitfuse.errors import GaitfuseError
from gaitfuse.io.joints import split_words
from gaitfuse.io.numbering import count_frames, frame_numbers
from gaitfuse.io.pose_formats.detections import Detections

Role = Literal["frame", "image", "file", "time", "track", "recording", "width", "height", "irrelevant"]

_QUALIFIERS = "(id|ids|idx|index|indices|number|numbers|num|no|nr|n|count|name|names|path|file|filename)?"
_TIME_WORDS = "(t|ts|pts|times?|timestamps?|datetime)"
_TIME_UNITS = "sec|secs|seconds|ms|msec|milliseconds"
_ROLES: dict[Role, str] = {
    "frame": f"(video)?(frames?|frm|coords){_QUALIFIERS}",
    "image": f"(images?|img){_QUALIFIERS}",
    "file": "file|filename|filepath|path|source|name",
    "time": f"(frame|video|elapsed)?({_TIME_WORDS}(in)?(s|us|ns)?({_TIME_UNITS})?|{_TIME_UNITS})",
    "track": f"(person|track|tracker|tracking|individual|instance|object|human|pose|body){_QUALIFIERS}|id|idx|pid",
    "recording": "(video|clip|sequence|seq|walk|trial|take|run|recording|session|camera|cam|view|condition"
    f"|subject|participant|patient|user){_QUALIFIERS}",
    "width": "(image|img|frame|video|canvas)(width|w)",
    "height": "(image|img|frame|video|canvas)(height|h)",
    # What estimators write beside each pose.
    "irrelevant": "(unnamed0|index|version|class|categoryid|(instance)?score|confidence|b?box(es)?(score)?"
    "|area|iscrowd|numkeypoints|keypointsvisible|(face|handleft|handright|pose)keypoints([23]d)?)",
}
_CLOCKS: tuple[Role, ...] = ("frame", "image", "time")  # the first that varies numbers the frames
_IMAGE_SUFFIX = re.compile(r"\.(png|jpe?g|bmp|tiff?|webp|pgm|json|txt)$", re.IGNORECASE)
_MOST_ROWS_AT_ONE_TIME = 8  # more, and the clock is too coarse to number frames


@lru_cache(maxsize=1024)
def field_role(name: str) -> Role | None:
    joined = "".join(split_words(name))
    if not joined:  # pandas' index
        return "irrelevant"
    return next((role for role, pattern in _ROLES.items() if re.fullmatch(pattern, joined)), None)


def apply_fields(found: Detections, fields: Mapping[str, Sequence[str]], source: Path) -> Detections:
    """Fill in what `fields`, each with a value for every pose, say about the poses."""
    by_role: dict[Role | None, dict[str, Sequence[str]]] = {}
    has_tracks = "track" in map(field_role, fields)
    for name, values in fields.items():
        if any(values):
            by_role.setdefault(_role_with_values(name, values, has_tracks), {})[name] = values
    recordings = list(by_role.get("recording", {}).values())
    for values in by_role.get("image", {}).values():
        if "/" in values[0] or "\\" in values[0]:
            recordings.append([_split_path(value)[0] for value in values])
    tracks = by_role.get("track", {})
    specific_tracks = [values for name, values in tracks.items() if name.lower() not in ("id", "idx")]
    found = found._replace(
        track_ids=_combine(specific_tracks or list(tracks.values())),
        recordings=_combine([values for values in recordings if len(set(values)) > 1]),
    )
    if clocks := [column for role in _CLOCKS for column in by_role.get(role, {}).items()]:
        name, values = max(clocks, key=lambda clock: len(set(clock[1])) > 1)
        found = found._replace(numbers=_numbers(name, values, found.recordings, source), positions=None)
    if "width" in by_role and "height" in by_role:
        width, height = (float(next(iter(by_role[side].values()))[0]) for side in ("width", "height"))
        found = found._replace(image_size=(width, height))
    return found._replace(unused=(*found.unused, *by_role.get(None, {})))


def _role_with_values(name: str, values: Sequence[str], has_tracks: bool) -> Role | None:
    """A field's role, where its name leaves a doubt."""
    role, distinct = field_role(name), len(set(values))
    if role == "file":
        return "image" if _IMAGE_SUFFIX.search(values[0]) or distinct > max(len(values) / 2, 2) else "recording"
    if role == "time" and distinct * _MOST_ROWS_AT_ONE_TIME < len(values) and not has_tracks:
        return None
    if role == "frame" and distinct == 1 and name.lower().endswith(("frames", "count")):  # a total
        return "irrelevant"
    return role


def _split_path(value: str) -> tuple[str, str]:
    folder, _, name = value.replace("\\", "/").rpartition("/")
    return folder, name


def _combine(columns: list[Sequence[str]]) -> list[str] | None:
    """One label for each row."""
    return [" ".join(values) for values in zip(*columns, strict=True)] if columns else None


def _numbers(name: str, values: Sequence[str], recordings: Sequence[str] | None, source: Path) -> np.ndarray:
    """Frame numbers from a column of numbers, times or images' names."""
    if not all(values):
        raise GaitfuseError(f"{source}: pose {list(values).index('') + 1} has no {name}")
    rows_by_recording: dict[str, list[int]] = {}
    for row in range(len(values)):
        rows_by_recording.setdefault(recordings[row] if recordings else "", []).append(row)
    numbers = np.empty(len(values), np.int64)
    for rows in rows_by_recording.values():
        numbers[rows] = _recording_numbers([values[row] for row in rows], field_role(name) == "time", source)
    return numbers


def _recording_numbers(values: list[str], are_times: bool, source: Path) -> np.ndarray:
    try:
        numbers = np.array(values, np.float64)
    except ValueError:
        names = list(dict.fromkeys(values))
        stems = [_IMAGE_SUFFIX.sub("", name if are_times else _split_path(name)[1]) for name in names]
        number_of = dict(zip(names, frame_numbers(stems, source).tolist(), strict=True))
        from_names = np.array([number_of[value] for value in values], np.int64)
        return count_frames(from_names) if are_times else from_names
    if not (np.abs(numbers) < 2.0**62).all():
        raise GaitfuseError(f"{source}: {values[np.argmin(np.abs(numbers) < 2.0**62)]} is no frame number or time")
    if not are_times and (numbers == numbers.round()).all():
        return numbers.astype(np.int64)
    span = np.ptp(numbers) or 1.0
    return count_frames(np.rint((numbers - numbers.min()) / span * 1e15).astype(np.int64))
