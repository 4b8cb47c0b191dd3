"""What a pose file's numbers mean: which are placeholders for missing joints, and which are fractions of the image."""

import numpy as np

_FEWEST_JOINTS = 5  # that must be seen for another to count as far from the body


def find_placeholders(poses: np.ndarray) -> np.ndarray:
    """Which joints of clean (poses, joints, 3) are stand-ins for missing ones, as (poses, joints).

    A placeholder is the origin, a point such as (−1, −1), or any one point that keeps turning up far from the body.
    """
    x, y, seen = poses[..., 0], poses[..., 1], poses[..., 2] > 0
    placeholders = seen & (x == y) & (x <= 0) & (x == x.round())
    seen = seen & ~placeholders
    far, collapsed = _far_from_body(np.stack([x, y]), seen)
    if far.any():
        points = x + 1j * y
        suspects, times_far = np.unique(points[far], return_counts=True)
        times_used = np.unique(points[seen & np.isin(points, suspects)], return_counts=True)[1]
        is_deliberate = (times_far > 2) | (suspects == suspects.round())
        placeholders |= seen & np.isin(points, suspects[is_deliberate & (times_far >= times_used / 4)])
    return placeholders | (seen & collapsed[:, None])


def _far_from_body(points: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (x or y, poses, joints): which joints lie far outside the others' box, and which poses are one point."""
    with np.errstate(invalid="ignore", over="ignore"):  # a pose without joints has infinite bounds
        low = np.where(seen, points, np.inf).min(-1, keepdims=True)
        high = np.where(seen, points, -np.inf).max(-1, keepdims=True)
        inner = seen & (points > low) & (points < high)
        inner_low = np.where(inner, points, np.inf).min(-1, keepdims=True)
        inner_high = np.where(inner, points, -np.inf).max(-1, keepdims=True)
        margin = 0.5 * np.hypot(*(inner_high - inner_low))
        far = ((points < inner_low - margin) | (points > inner_high + margin)).any(0)
    has_body = (inner.sum(-1) >= _FEWEST_JOINTS - 2).all(0)
    return far & seen & has_body[:, None], (low == high).all(0)[:, 0] & (seen.sum(-1) > 2)


def are_fractions(poses: np.ndarray) -> bool:
    """Whether clean poses are measured in the image's width and height. Joints may lie somewhat outside it."""
    return bool(np.mean(np.abs(poses[poses[..., 2] > 0, :2]) > 2) < 0.01)


def to_pixels(poses: np.ndarray, image_size: tuple[float, float]) -> np.ndarray:
    """Clean poses whose coordinates run from 0 to 1 across the image, or from −1 to 1, in pixels."""
    seen = poses[..., 2] > 0
    points = poses[seen, :2]
    share_left, share_above = np.mean(points < -0.05, 0)
    if share_left > 0.3 or share_above > 0.1:
        points = (points + 1) / 2
    scaled = poses.copy()
    scaled[seen, :2] = points * np.array(image_size, np.float32)
    return scaled
