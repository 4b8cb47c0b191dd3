"""Tables of poses: wide, with a row for each pose, or long, with a row for each joint of each pose."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gaitfuse.errors import GaitfuseError
from gaitfuse.io.joints import JOINT_COUNTS, match_joint_names, select_joints, split_words
from gaitfuse.io.pose_formats.cells import NumberFormat
from gaitfuse.io.pose_formats.detections import (
    CONFIDENCE_WORDS,
    FEWEST_NAMED_JOINTS,
    Detections,
    numbered_joints,
    with_confidence,
)
from gaitfuse.io.pose_formats.fields import apply_fields, field_role

_LINES_ABOVE_HEADER = 20
_JOINT_WORDS = ("landmark", "keypoint", "joint", "kp", "kpt", "lm", "point", "bodypart", "part", "node", "marker")
_FILLER_WORDS = {*_JOINT_WORDS, "px", "pixel", "pixels", "norm", "normalized", "normalised", "coord", "pos", "position"}
_JOINT_COLUMN = re.compile(f"(body|key|pose)?({'|'.join(_JOINT_WORDS)})s?(name|label|type|id|idx|index|number|num|no)?")
_VAGUE_JOINT_COLUMNS = ("name", "label", "id", "idx", "index")
_OTHER_BODY_PARTS = re.compile("neck|head|spine|thorax|pelvis|hip|heel|toe|foot|hand|thumb|index|pinky|mouth|eye")


class JointColumns(NamedTuple):
    label: str
    """What is left of the columns' names without `x`, `y` and so on."""
    x: int
    y: int
    confidence: int | None
    columns: list[int]
    """These three, and the joint's depth and other confidences, which are not needed."""


def find_header(text: str) -> tuple[str, int] | None:
    """The delimiter, and the number from 0 of the line that names x and y columns. A title may stand above."""
    for number, line in enumerate(text.split("\n", _LINES_ABOVE_HEADER)[:_LINES_ABOVE_HEADER]):
        delimiter = max(",;\t|", key=line.count)
        names = next(csv.reader([line[:50_000]], delimiter=delimiter, skipinitialspace=True))
        if len(names) >= 3 and _joint_columns(names):
            return delimiter, number
    return None


def read_pose_table(path: Path) -> Detections:
    text = path.read_text("utf-8-sig")
    if (found := find_header(text)) is None:
        raise GaitfuseError(
            f"{path}: is neither a manifest (rows under person and silhouettes, poses or video) "
            "nor a table of poses (rows under each joint's x and y, or under frame, joint, x and y)"
        )
    delimiter, header_line = found
    *lines_above, body = text.split("\n", header_line)
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=True)
    header, rows = next(reader), []
    for row in reader:
        if "".join(row[len(header) :]).strip():
            raise GaitfuseError(f"{path}, line {header_line + reader.line_num}: has more cells than the header")
        if row != header and "".join(row).strip() and not row[0].startswith("#"):
            rows.append(row)
    if lines_above and [name.strip().lower() for name in header].count("x") > 1:
        header = _with_joint_names(header, next(csv.reader(lines_above[-1:], delimiter=delimiter)))
    if rows and not re.search("[0-9]|nan", "".join(rows[0]).lower()):  # a row of units
        del rows[0]
    return table_detections([name.strip() for name in header], rows, path)


def _with_joint_names(header: list[str], above: list[str]) -> list[str]:
    """A header of two rows, as DeepLabCut and merged cells give it: each joint's name stands over its x and y."""
    names, joint = [], ""
    for name, over in zip_longest(header, above[: len(header)], fillvalue=""):
        joint = over or joint
        is_coordinate = _parse_column(name) is not None
        names.append(f"{joint} {name}" if is_coordinate else name or over)
    return names


def table_detections(header: list[str], rows: Sequence[Sequence[str]], source: Path) -> Detections:
    joints = _joint_columns(header)
    if not rows:
        raise GaitfuseError(f"{source}: has no rows under its header")
    columns = list(zip_longest(*rows, fillvalue=""))[: len(header)]
    columns += [("",) * len(rows)] * (len(header) - len(columns))
    number_format = NumberFormat([columns[index] for joint in joints for index in (joint.x, joint.y)], source)

    def read_joint(joint: JointColumns) -> np.ndarray:
        indices = [index for index in (joint.x, joint.y, joint.confidence) if index is not None]
        x, y, *confidence = (number_format.parse(columns[index], header[index]) for index in indices)
        return with_confidence(np.stack([x, y], -1), *confidence)

    def read_fields(used: list[int]) -> dict[str, Sequence[str]]:
        others = sorted(set(range(len(header))) - set(used))
        return {header[index]: number_format.standardise(columns[index]) for index in others}

    if len(joints) < FEWEST_NAMED_JOINTS and (label_columns := _label_columns(header, columns)):
        joint = min(joints, key=lambda joint: len(joint.label))
        labels = [label.strip() for label in columns[label_columns[0]]]
        return _long_table(read_joint(joint), labels, read_fields(joint.columns + label_columns), source)
    places, named = _choose_joints([joint.label for joint in joints], source)
    chosen = [joints[place] for place in places if place >= 0]
    poses = np.zeros((len(rows), len(places), 3), np.float32)
    poses[:, np.array(places) >= 0] = np.stack([read_joint(joint) for joint in chosen], 1)
    chosen += [joint for joint in joints if named and _is_other_body_part(joint.label, chosen)]
    found = Detections(poses, np.arange(len(rows)), len(rows), ("mediapipe",), named)
    return apply_fields(found, read_fields([index for joint in chosen for index in joint.columns]), source)


def _is_other_body_part(label: str, chosen: list[JointColumns]) -> bool:
    """Joints beyond COCO's are expected. A second person's would be reported with their shoulders and knees."""
    return bool(_OTHER_BODY_PARTS.search(label)) and all(joint.label != label for joint in chosen)


def _parse_column(name: str) -> tuple[str, str] | None:
    """`LShoulder_conf` as the joint's label, `l shoulder`, and the quantity, `conf`."""
    words = [word for word in split_words(name) if word not in _FILLER_WORDS]
    letters = [word for word in reversed(words) if len(word) == 1]  # in `p3_c`, the last is the quantity
    candidates = ("x", "y", "z", *(word for word in CONFIDENCE_WORDS if len(word) > 1), *letters)
    quantity = next((word for word in candidates if word in words and word in ("x", "y", "z", *CONFIDENCE_WORDS)), None)
    if quantity is None:
        return None
    words.remove(quantity)
    return " ".join(words), quantity


def _joint_columns(header: Sequence[str]) -> list[JointColumns]:
    """Each joint that has an x and a y column, from left to right."""
    quantities: dict[tuple[str, int], dict[str, int]] = {}
    repeats = Counter[tuple[str, str]]()
    # `keypoint_score` comes before `score`, which would be the whole pose's.
    for index, name in sorted(enumerate(header), key=lambda column: column[1].lower() in ("score", "confidence")):
        if parsed := _parse_column(name):
            label, quantity = parsed
            quantities.setdefault((label, repeats[parsed]), {})[quantity] = index
            repeats[parsed] += 1
    joints = []
    for (label, _), own in quantities.items():
        if "x" in own and "y" in own:
            confidence = next((own[word] for word in CONFIDENCE_WORDS if word in own), None)
            if confidence is None:  # then a depth is not MediaPipe's, and is reported as unused
                own.pop("z", None)
            joints.append(JointColumns(label, own["x"], own["y"], confidence, list(own.values())))
    return sorted(joints, key=lambda joint: joint.x)


def _choose_joints(labels: list[str], source: Path) -> tuple[Sequence[int], bool]:
    """The skeleton's joints as places among `labels`, −1 for an absent one; and whether they were found by name."""
    places = match_joint_names(tuple(labels))
    if sum(place >= 0 for place in places) >= FEWEST_NAMED_JOINTS:
        return places, True
    families: dict[str, dict[int, int]] = {}  # such as `pose 0` to `pose 32`, beside `hand 0` to `hand 20`
    for place, label in enumerate(labels):
        if match := re.fullmatch(r"(.*?) ?([0-9]{1,6})(\.0)?", label):
            families.setdefault(match[1], {}).setdefault(int(match[2]), place)
    skeletons = [family for family in families.values() if len(family) in JOINT_COUNTS]
    largest = max(families.values(), key=len, default={})
    if not skeletons and len(largest) < len(labels):
        return range(len(labels)), False
    family = skeletons[0] if skeletons else largest
    indices, count = numbered_joints(list(family), source)
    place_of = dict(zip(indices, family.values(), strict=True))
    return [place_of.get(index, -1) for index in range(count)], False


def _label_columns(header: list[str], columns: list[tuple[str, ...]]) -> list[int]:
    """The columns of a long table that say which joint a row is, those with names before those with numbers."""
    names = ["".join(split_words(name)) for name in header]
    found = [index for index, name in enumerate(names) if _JOINT_COLUMN.fullmatch(name)]
    for index in (index for index, name in enumerate(names) if name in _VAGUE_JOINT_COLUMNS):
        count = len(set(columns[index]))
        agrees = not found or len(set(zip(columns[index], columns[found[0]], strict=True))) == count
        if FEWEST_NAMED_JOINTS <= count <= max(JOINT_COUNTS) and agrees:
            found.append(index)
    return sorted(found, key=lambda index: columns[index][0].strip().isdigit())


def _long_table(joints: np.ndarray, labels: list[str], fields: dict[str, Sequence[str]], source: Path) -> Detections:
    """Gather (rows, 3) joints into poses. A joint that comes again in one frame starts another pose."""
    distinct = list(dict.fromkeys(labels))
    if len(distinct) > 10 * max(JOINT_COUNTS):
        raise GaitfuseError(f"{source}: names {len(distinct):,} joints, which no known skeleton has")
    places, named = _choose_joints(distinct, source)
    # A time or an id that differs from joint to joint belongs to the row, and cannot say which pose it is in.
    keys = [
        values
        for name, values in fields.items()
        if field_role(name) not in (None, "irrelevant") and len(set(values)) <= len(values) / 2
    ]
    repeats = Counter[tuple[str, ...]]()
    pose_of: dict[tuple[object, ...], int] = {}
    pose_indices = []
    for key in zip(labels, *keys, strict=True):
        pose_indices.append(pose_of.setdefault((repeats[key], *key[1:]), len(pose_of)))
        repeats[key] += 1
    if len(labels) < len(pose_of) * max(len(distinct) / 20, 3):
        raise GaitfuseError(f"{source}: its rows do not add up to poses: most frames have only a joint or two")
    index_of = {label: index for index, label in enumerate(distinct)}
    poses = np.zeros((len(pose_of), len(distinct), 3), np.float32)
    poses[pose_indices, [index_of[label] for label in labels]] = joints
    first_rows = np.unique(pose_indices, return_index=True)[1]
    found = Detections(select_joints(poses, places), np.arange(len(poses)), len(poses), ("mediapipe",), named)
    return apply_fields(found, {name: [values[row] for row in first_rows] for name, values in fields.items()}, source)
