"""Poses in JSON: AlphaPose, OpenPose, MMPose, Ultralytics, COCO, and the shapes that users' own scripts write.

These differ in how they nest frames and people, and in how they spell a pose. So the file is searched for poses, and
the keys around each one are treated as a table's columns.
"""

import json
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import from_json

from gaitfuse.errors import GaitfuseError
from gaitfuse.io.joints import JOINT_COUNTS, match_joint_names, select_joints, split_words
from gaitfuse.io.pose_formats.detections import (
    CONFIDENCE_WORDS,
    FEWEST_NAMED_JOINTS,
    Detections,
    numbered_joints,
    require_confidences,
    three_dimensional_error,
    with_confidence,
)
from gaitfuse.io.pose_formats.fields import apply_fields, field_role
from gaitfuse.io.pose_formats.tables import find_header, table_detections

_POSE_KEYS = (
    *("keypoints", "pose_keypoints_2d", "pose_keypoints", "keypoints_2d", "keypoint", "kpts", "joints"),
    *("landmarks", "pose_landmarks", "poseLandmarks", "pose", "skeleton"),
)
_SCORE_KEYS = (
    *("keypoint_scores", "keypoints_scores", "keypoint_score", "kp_score", "kp_scores", "scores", "confidences"),
    *CONFIDENCE_WORDS,
)
_PEOPLE_KEYS = {"people", "persons", "bodies", "instances", "detections", "humans"}
_JOINT_NAME_KEYS = (
    "keypoint_id2name",
    "keypoint_names",
    "joint_names",
    "landmark_names",
    "keypoints",
    "joints",
    "names",
)
_METADATA_KEYS = ("meta_info", "metadata", "meta", "info", "categories", "licenses")
# A key that gives away the estimator, and the joint orders that it guarantees.
_KNOWN_ORDERS = {
    "people": ("openpose18",),
    "bodies": ("openpose18",),
    "image_id": ("coco", "halpe"),
    "keypoint_scores": ("halpe", "wholebody"),
    "class": ("coco",),
}
_NUMBER_AS_TEXT = re.compile(r"-?[0-9.]+(e[-+]?[0-9]+)?", re.IGNORECASE)


def read_pose_json(path: Path) -> Detections:
    data = path.read_bytes()
    content = from_json(data.decode(json.detect_encoding(data)))  # three times as fast as `json` on coordinates
    if _is_table(content):
        header = list(dict.fromkeys(key for row in content for key in row))
        return table_detections(header, [[_as_text(row.get(key)) for key in header] for row in content], path)
    search = _PoseSearch(path)
    search.visit(search.take_metadata(content), {}, None)
    if content and not search.poses and search.keys.isdisjoint([*_PEOPLE_KEYS, *_POSE_KEYS]):
        raise GaitfuseError(
            f"{path}: is not the JSON of OpenPose, AlphaPose, MMPose or Ultralytics, "
            "nor a list of frames with keypoints or named joints"
        )
    return search.detections()


def _is_table(content: Any) -> bool:
    """A list of flat records with keys such as `nose_x`, as pandas writes."""
    if not isinstance(content, list) or not content or not isinstance(first := content[0], dict):
        return False
    if any(isinstance(value, list | dict) for value in first.values()) or find_header(",".join(first)) is None:
        return False
    return "x" not in first or len(content) > max(JOINT_COUNTS) or any(field_role(key) == "frame" for key in first)


def _as_text(value: Any) -> str:
    while isinstance(value, list):  # OpenPose and AlphaPose wrap their ids
        value = value[0] if value else None
    return "" if value is None else str(value)


def _first(items: Any) -> Any:
    for item in items:
        if item is not None:
            return item
    return None


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) or (isinstance(value, str) and bool(_NUMBER_AS_TEXT.fullmatch(value)))


def _is_point(value: Any) -> bool:
    if isinstance(value, dict):
        point = value.get("position", value)
        return isinstance(point, dict) and "x" in point and not isinstance(point["x"], list)
    return isinstance(value, list) and 2 <= len(value) <= 4 and (value[0] is None or _is_number(value[0]))


def _is_pose(value: Any) -> bool:
    if isinstance(value, dict):
        return isinstance(value.get("x"), list) or ("x" not in value and _is_point(_first(value.values())))
    if not isinstance(value, list):
        return False
    first = _first(value)
    return len(value) > 4 if _is_number(first) else _is_point(first)


def _confidence(point: dict[str, Any]) -> Any:
    return next((point[word] for word in CONFIDENCE_WORDS if point.get(word) is not None), None)


class _PoseSearch:
    def __init__(self, path: Path) -> None:
        self.poses: list[np.ndarray] = []
        self.keys: set[str] = set()
        self._path = path
        self._fields: list[dict[str, Any]] = []
        self._unused: dict[str, None] = {}  # an ordered set
        self._positions: list[int] = []
        self._position_count: int | None = None
        self._joint_names: tuple[str, ...] = ()
        self._image_names: dict[Any, str] = {}
        self._named = self._third_is_unlabelled = False

    def take_metadata(self, content: Any) -> Any:
        """Note the file's names for its joints and images, and return the rest of it."""
        if not isinstance(content, dict):
            return content
        content = dict(content)
        sections = [content.pop(key) for key in _METADATA_KEYS if key in content]
        for section in (content, *(_first(each) if isinstance(each, list) else each for each in sections)):
            for key in _JOINT_NAME_KEYS if isinstance(section, dict) else ():
                names = list(section[key].values()) if isinstance(section.get(key), dict) else section.get(key)
                if isinstance(names, list) and names and all(isinstance(name, str) for name in names):
                    self._joint_names = tuple(names)
                    del section[key]
        if "annotations" in content and "images" in content:
            self._image_names = {image["id"]: image["file_name"] for image in content.pop("images")}
        return content

    def visit(self, node: Any, fields: dict[str, Any], position: int | None, people: bool = False) -> None:
        """Collect the poses in `node`. `position` is its place in the list of frames, once that list is found."""
        if isinstance(node, dict):
            self._visit_object(node, fields, position)
        elif _is_pose(node):
            self._add(node, None, fields, position)
        elif isinstance(node, list):
            first = _first(node)
            people = people or (isinstance(first, dict) and not {"box", "bbox"}.isdisjoint(first))
            for index, item in enumerate(node):
                self.visit(item, fields, position if people else self._enter_list(index, len(node), position))

    def _enter_list(self, index: int, length: int, position: int | None) -> int:
        """The outermost list is of frames, and any inside it is of people."""
        if position is not None:
            return position
        self._position_count = length
        return index

    def _visit_object(self, node: dict[str, Any], fields: dict[str, Any], position: int | None) -> None:
        self.keys.update(node)
        pose_key = next((key for key in _POSE_KEYS if node.get(key)), None)
        if pose_key is not None:
            self._visit_pose_key(node, pose_key, fields, position)
            return
        points = {key: value for key, value in node.items() if _is_point(value) and field_role(key) is None}
        if len(points) >= FEWEST_NAMED_JOINTS or (points and max(match_joint_names(tuple(points))) >= 0):
            others = {key: value for key, value in node.items() if key not in points and value is not None}
            self._add(points, None, fields | others, position)
            return
        children = {key: value for key, value in node.items() if isinstance(value, list | dict)}
        fields = fields | {key: value for key, value in node.items() if key not in children}
        for key, child in children.items():
            if field_role(key) == "irrelevant":
                continue
            count, is_numbered = len(self.poses), any(map(str.isdigit, key))
            is_beside_people = key not in _PEOPLE_KEYS and not _PEOPLE_KEYS.isdisjoint(children)
            is_list_of_numbers = isinstance(child, list) and _is_number(_first(child))
            if not is_beside_people and (is_numbered or not is_list_of_numbers):
                self.visit(child, fields | _key_as_field(key, child, fields), position, key in _PEOPLE_KEYS)
            if child and len(self.poses) == count and not is_numbered and key not in _PEOPLE_KEYS:
                self._unused[key] = None

    def _visit_pose_key(self, node: dict[str, Any], key: str, fields: dict[str, Any], position: int | None) -> None:
        value, others = node[key], dict(node)
        del others[key]
        score_keys = [name for name in others if name in _SCORE_KEYS and isinstance(others[name], list)]
        scores = others.pop(min(score_keys, key=_SCORE_KEYS.index)) if score_keys else None
        if _is_pose(value):
            self._add(value, scores, fields | others, position)
        elif isinstance(value, list):  # several poses, perhaps beside lists of their frames or ids
            is_one_frame = "frame" in others and not isinstance(others["frame"], list)
            for index, item in enumerate(value):
                own = {
                    name: other[index] if isinstance(other, list) and len(other) == len(value) else other
                    for name, other in others.items()
                }
                place = position if is_one_frame else self._enter_list(index, len(value), position)
                self._visit_pose_key({key: item, "scores": scores and scores[index]}, key, fields | own, place)
        else:
            self.visit(value, fields | others, position)

    def _add(self, value: Any, scores: Any, fields: dict[str, Any], position: int | None) -> None:
        names = self._joint_names
        if isinstance(value, dict) and "x" in value:  # Ultralytics
            pose, scores = np.array([value["x"], value["y"]], np.float32).T, _confidence(value)
        elif isinstance(value, dict):
            pose, names = self._points(list(value.values())), tuple(value)
        elif isinstance(first := _first(value), list | dict):
            pose = self._points(value)
            if name_key := next((key for key in ("name", "part", "label", "joint", "id") if key in first), None):
                names = tuple(str(point[name_key]) for point in value)
        else:
            joint_count = len(scores or names) or _joint_count(len(value))
            pose = np.array(value, np.float32).reshape(joint_count, -1)
            self._third_is_unlabelled |= pose.shape[1] == 3
        if pose.shape[1] == 3 and scores is not None:
            raise three_dimensional_error(self._path)
        if pose.shape[1] == 2:
            pose = with_confidence(pose, None if scores is None else np.array(scores, np.float32).ravel())
        elif pose.shape[1] == 4:  # x, y, depth, confidence
            pose = pose[:, [0, 1, 3]]
        self.poses.append(self._order_joints(pose, names) if names else pose)
        self._fields.append(fields)
        self._positions.append(position or 0)

    def _points(self, points: list[Any]) -> np.ndarray:
        """(joints, 2 to 4) from lists or objects, where null is a missing joint."""
        if isinstance(first := _first(points), list):
            self._third_is_unlabelled |= len(first) == 3
            return np.array([point or [None] * len(first) for point in points], np.float32)
        rows = []
        for point in points:
            position = point.get("position", point) if point else {}
            rows.append((position.get("x"), position.get("y"), _confidence(point or {})))
        joints = np.array(rows, np.float32)
        return with_confidence(joints[:, :2], joints[:, 2])

    def _order_joints(self, pose: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
        if len(names) != len(pose):
            raise GaitfuseError(f"{self._path}: names {len(names)} joints, and has a pose with {len(pose)}")
        places = match_joint_names(names)
        if sum(place >= 0 for place in places) >= min(FEWEST_NAMED_JOINTS, len(names) / 2):
            self._named = True
            return select_joints(pose, places)
        numbers = [re.fullmatch(r"\D*([0-9]{1,6})", name) for name in names]
        if not all(numbers):
            return pose
        indices, count = numbered_joints([int(number[1]) for number in numbers if number], self._path)
        ordered = np.zeros((count, 3), np.float32)
        ordered[indices] = pose
        return ordered

    def detections(self) -> Detections:
        known_orders = next((orders for key, orders in _KNOWN_ORDERS.items() if key in self.keys), ())
        if self._third_is_unlabelled and not known_orders:
            require_confidences(np.concatenate(self.poses), self._path)
        found = Detections(self.poses, np.array(self._positions, np.int64), self._position_count, known_orders)
        columns = {}
        for key in dict.fromkeys(key for fields in self._fields for key in fields):
            if field_role(key) != "irrelevant":
                values = [fields.get(key) for fields in self._fields]
                if key == "image_id" and self._image_names:
                    values = [self._image_names[value] for value in values]
                columns[key] = [_as_text(value) for value in values]
        return apply_fields(found._replace(named=self._named, unused=tuple(self._unused)), columns, self._path)


@lru_cache
def _joint_count(length: int) -> int:
    """How many joints a flat list of this length holds, each of 3 numbers, or else of 2 or 4."""
    counts = (length // width for width in (3, 2, 4) if length % width == 0 and length // width in JOINT_COUNTS)
    return next(counts, length // 3)


def _key_as_field(key: str, child: Any, fields: dict[str, Any]) -> dict[str, str]:
    """What a key such as `17.jpg`, `person_2` or `first walk` says about the poses under it."""
    words = "".join(word for word in split_words(key) if not word.isdigit())
    if key in _PEOPLE_KEYS or key in _POSE_KEYS:
        return {}
    has_frame = any(field_role(name) in ("frame", "image") for name in fields)
    has_number = any(map(str.isdigit, key))
    if has_number and (has_frame or (words and field_role(words) == "track")):
        return {"track": key}
    if has_number and not _holds_frames(child):
        return {"image": key}
    return {"recording": f"{fields.get('recording', '')} {key}".strip()}


def _holds_frames(node: Any) -> bool:
    """Whether `node` is a whole walk, and not one frame's people or one pose."""
    if _is_pose(node):
        return False
    if isinstance(node, list):
        first = _first(node)
        return len(node) >= 10 or (isinstance(first, dict) and any(field_role(key) == "frame" for key in first))
    if not _PEOPLE_KEYS.isdisjoint(node):
        return False
    numbered = sum(any(map(str.isdigit, key)) for key in node)
    return numbered >= 10 or any(_holds_frames(value) for value in node.values() if isinstance(value, list))
