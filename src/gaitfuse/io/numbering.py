"""Frame numbers from file names, which hold a counter or a timestamp."""

import re
from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np

from gaitfuse.errors import GaitfuseError

_NUMBER = re.compile(r"[0-9]{1,30}")
_NOT_LETTERS = re.compile(r"[\W\d_]+")
_LARGEST_NUMBER = 2**62
_SECOND = 10**6  # times are in microseconds

_DATE = r"(?P<year>(?:19|20)\d\d)[-_.]?(?P<month>0[1-9]|1[0-2])[-_.]?(?P<day>[0-3]\d)\D{0,4}"
_CLOCK = r"(?P<hour>[0-2]?\d)[-_.:h]?(?P<minute>[0-5]\d)[-_.:m]?(?P<second>[0-5]\d)"
_FRACTION = r"(?:[-_.,:s]?(?P<fraction>\d{1,9}))?(?!\d)"
_DATE_AND_CLOCK = re.compile(_DATE + _CLOCK)
_TIMESTAMPS = (
    re.compile(rf"(?<!\d){_DATE}{_CLOCK}{_FRACTION}"),
    re.compile(rf".*(?<!\d){_CLOCK}[-_.,:s](?P<fraction>\d{{1,9}})(?!\d)"),
    re.compile(r"(?<!\d)(?=\d{9}(?:\d{3})?(?!\d))(?P<hour>\d\d)(?P<minute>[0-5]\d)(?P<second>[0-5]\d)" + _FRACTION),
    re.compile(r"(?<!\d)(?P<second>\d{10})" + _FRACTION),  # Unix time
    re.compile(r".*(?<!\d)(?P<second>\d{1,9})\.(?P<fraction>\d{1,20})"),
)


def frame_numbers(names: Sequence[str], source: object) -> np.ndarray:
    """Each name's counter, as in `001-bg-01-000-017` or `00017_2d_pose`, or else its time in microseconds.

    Names that differ in anything else, such as a person or a view, are not one walk's frames and are refused.
    """
    fields = [_NUMBER.findall(name) for name in names]
    if len(names) < 2:
        return np.array([int(own[-1]) % _LARGEST_NUMBER if own else 0 for own in fields], np.int64)
    if [] in fields:
        name = names[fields.index([])]
        raise GaitfuseError(f"{source}: {name} has no frame number in its name; rename it or move it away")
    if len({_NOT_LETTERS.sub("", name).lower() for name in names}) == 1:
        counter = _counter(fields)
        if counter is not None and frame_step(counter) == 1:
            return counter
        if counter is None:  # perhaps a counter stands beside the date and time
            counter = _counter([_NUMBER.findall(_DATE_AND_CLOCK.sub(" ", name)) for name in names])
        readings = [numbers for numbers in (counter, *_times(names)) if numbers is not None]
        if readings:
            return min(readings, key=_longest_gap)
    raise GaitfuseError(f"{source}: {_conflict(names, fields)}")


def frame_step(numbers: np.ndarray) -> int:
    """The usual difference between the numbers of neighbouring frames."""
    steps = np.sort(np.diff(np.unique(numbers)))
    return int(steps[(len(steps) - 1) // 2]) if len(steps) else 1


def count_frames(numbers: np.ndarray) -> np.ndarray:
    """Frame numbers or times as a count from 0 that rises by 1 a frame, and by more only where frames are missing."""
    distinct, places = np.unique(numbers, return_inverse=True)
    steps = np.maximum(np.rint(np.diff(distinct) / frame_step(distinct)), 1).astype(np.int64)
    return np.concatenate([[0], steps.cumsum()])[places]


def _longest_gap(numbers: np.ndarray) -> int:
    return int(np.diff(np.sort(count_frames(numbers))).max())


def _counter(fields: list[list[str]]) -> np.ndarray | None:
    """The number that tells the names apart, unless another number divides them into groups."""
    if len(set(map(len, fields))) > 1:
        return None
    varying = [[int(digits) for digits in column] for column in zip(*fields, strict=True) if len(set(column)) > 1]
    if any(max(column) >= _LARGEST_NUMBER for column in varying):
        return None
    counters = [column for column in varying if len(set(column)) == len(column)]
    if not counters:
        return None
    counter = np.array(min(counters, key=lambda column: max(column) - min(column)), np.int64)
    changes = np.diff(np.array(varying, np.int64)[:, counter.argsort()]) != 0
    return counter if changes.mean(1).min() > 0.5 else None


def _times(names: Sequence[str]) -> Iterator[np.ndarray]:
    """Each way to read the names as times at which the frames follow one another evenly."""
    for pattern in _TIMESTAMPS:
        matches = [match for name in names if (match := pattern.search(name))]
        if len(matches) < len(names):
            continue
        stamps = [match.groupdict("0") for match in matches]
        first_field = min(pattern.groupindex.values())
        rests = {match.string[: match.start(first_field)] + match.string[match.end() :] for match in matches}
        if len(rests) not in (1, len(names)):  # such as two cameras' frames
            continue
        try:
            seconds = np.array([_whole_seconds(stamp) for stamp in stamps], np.int64)
        except ValueError:  # no such date
            continue
        for fractions in _fractions([stamp["fraction"] for stamp in stamps], dated="year" in stamps[0]):
            times = seconds * _SECOND + np.rint(fractions * _SECOND).astype(np.int64)
            order = times.argsort()
            steps = np.diff(times[order])
            into_next_second = steps[np.diff(seconds[order]) > 0]
            is_even = not len(into_next_second) or np.median(into_next_second) <= 3 * frame_step(times)
            if steps.all() and is_even:
                yield times


def _whole_seconds(stamp: dict[str, str]) -> int:
    day = date(int(stamp.get("year", 1970)), int(stamp.get("month", 1)), int(stamp.get("day", 1)))
    hours = 24 * (day - date(1970, 1, 1)).days + int(stamp.get("hour", 0))
    return 60 * (60 * hours + int(stamp.get("minute", 0))) + int(stamp["second"])


def _fractions(digits: list[str], dated: bool) -> Iterator[np.ndarray]:
    """What the digits after the seconds may be, in seconds."""
    yield np.array([float(f"0.{each}") for each in digits])
    whole = np.array([float(each) for each in digits])
    yield whole / 10.0 ** max(map(len, digits))  # milliseconds without their leading zeros
    if dated:
        yield whole / (whole.max() + 1)  # a counter that restarts each second


def _conflict(names: Sequence[str], fields: list[list[str]]) -> str:
    """Two names that cannot be frames of one walk, and why."""
    shapes = [(_NOT_LETTERS.sub("", name).lower(), len(own)) for name, own in zip(names, fields, strict=True)]
    other = next((name for name, shape in zip(names, shapes, strict=True) if shape != shapes[0]), None)
    if other is None:
        first_with_numbers: dict[tuple[int, ...], str] = {}
        for name, own in zip(names, fields, strict=True):
            numbers = tuple(map(int, own))
            if numbers in first_with_numbers:
                return f"{first_with_numbers[numbers]} and {name} have the same frame number"
            first_with_numbers[numbers] = name
    return (
        f"{names[0]} and {other or names[-1]} differ in more than a frame number or a time, "
        "so they seem to be frames of several walks or people"
    )
