"""Ways to spoil a walk, written apart from those that the shape model was fitted to."""

from dataclasses import replace

import cv2
import numpy as np

from gaitfuse import Walk, align_silhouettes


def _masks(change):
    """`change(masks, rng)` works on masks twice the size, which are then aligned as a user's would be."""

    def spoil(walk, rng):
        masks = np.pad(walk.silhouettes.repeat(2, 1).repeat(2, 2), ((0, 0), (0, 0), (20, 20)))
        return Walk(align_silhouettes([np.pad(mask, 4) for mask in change(masks, rng)])[0], source=walk.source)

    return spoil


def _drawn(draw):
    def change(masks, rng):
        size = rng.uniform(0.7, 1.3)
        return [draw(np.zeros((128, 400), np.uint8), size * rng.uniform(0.85, 1.15), rng) for _ in masks]

    return _masks(change)


def _car(mask, size, rng):
    outline = np.array([(0, 90), (0, 55), (50, 48), (80, 10), (170, 10), (200, 48), (240, 55), (240, 90)])
    cv2.fillPoly(mask, [(outline * (size, 1)).astype(np.int32)], 255)
    for x in (50, 190):
        cv2.circle(mask, (int(x * size), 90), 20, 255, -1)
    return mask


def _blob(mask, size, rng):
    for y in range(20, 110, 12):
        cv2.circle(mask, (int(200 + rng.normal(0, 8)), y), int(size * rng.uniform(10, 24)), 255, -1)
    return mask


def _standing(masks, rng):
    soft = cv2.GaussianBlur(masks[len(masks) // 2], (0, 0), 1.5)
    return [(soft + rng.normal(0, 30, soft.shape) > 140) * np.uint8(255) for _ in masks]


def _keypoints(change):
    """`change(keypoints, rng)` is given a copy."""
    return lambda walk, rng: Walk(keypoints=change(walk.keypoints.copy(), rng), source=walk.source)


def _scaled(joints, factors):
    def change(keypoints, rng):
        keypoints[:, joints] *= factors
        return keypoints

    return _keypoints(change)


def _clamped(keypoints, rng):
    hips, knees = keypoints[:, 11:13, 1].mean(1), keypoints[:, 13:15, 1].mean(1)
    keypoints[..., 1] = np.minimum(keypoints[..., 1], (hips + rng.uniform(0, 1.2) * (knees - hips))[:, None])
    return keypoints


def _jitter(keypoints, deviation, rng):
    height = np.ptp(keypoints[..., 1], axis=1)[:, None, None]
    keypoints[..., :2] += deviation * height * rng.standard_normal(keypoints[..., :2].shape)
    return keypoints


def _repeated(walk, rng):
    frames = np.full(len(walk), len(walk) // 2)
    return replace(walk, **{name: getattr(walk, name)[frames] for name in walk.modalities})


def _short(walk, rng):
    return replace(walk, **{name: getattr(walk, name)[:4] for name in walk.modalities}, frames=None)


POOR_SILHOUETTES = {
    "top three quarters": _masks(lambda masks, rng: masks[:, :96]),
    "top two thirds": _masks(lambda masks, rng: masks[:, :85]),
    "top half": _masks(lambda masks, rng: masks[:, :64]),
    "lower half": _masks(lambda masks, rng: masks[:, 64:]),
    "one side": _masks(lambda masks, rng: masks[:, :, 64:]),
    "upside down": _masks(lambda masks, rng: masks[:, ::-1]),
    "lying": _masks(lambda masks, rng: masks.transpose(0, 2, 1)),
    "standing": _masks(_standing),
    "noise": lambda walk, rng: Walk((rng.random((len(walk), 64, 44)) < rng.uniform(0.1, 0.7)) * np.uint8(255)),
    "boxes": _drawn(lambda mask, size, rng: cv2.rectangle(mask, (100, 5), (100 + int(40 * size), 120), 255, -1)),
    "blobs": _drawn(_blob),
    "cars": _drawn(_car),
}
POOR_KEYPOINTS = {
    "keypoints without legs": _scaled(slice(13, 17), 0),
    "keypoints with doubtful legs": _scaled(slice(13, 17), (1, 1, 0.3)),
    "keypoints clamped to the edge": _keypoints(_clamped),
    "keypoints of the legs alone": _scaled(slice(0, 11), np.nan),
    "keypoints without arms": _scaled(slice(7, 11), 0),
    "keypoints without a head": _scaled(slice(0, 5), 0),
    "keypoints of one side": _scaled(slice(1, 17, 2), 0),
    "low confidences": _scaled(slice(None), (1, 1, 0.3)),
    "random keypoints": _keypoints(lambda keypoints, rng: rng.uniform((0, 0, 0.7), (200, 500, 1), keypoints.shape)),
    "joints in another order": _keypoints(lambda keypoints, rng: keypoints[:, rng.permutation(17)]),
    "keypoints far astray": _keypoints(lambda keypoints, rng: _jitter(keypoints, 0.07, rng)),
    "keypoints upside down": _scaled(slice(None), (1, -1, 1)),
    "keypoints lying": _keypoints(lambda keypoints, rng: keypoints[..., [1, 0, 2]]),
    "keypoints standing": _keypoints(
        lambda keypoints, rng: _jitter(keypoints[[len(keypoints) // 2] * len(keypoints)], 0.005, rng)
    ),
}
POOR_WALKS = POOR_SILHOUETTES | POOR_KEYPOINTS | {"one frame repeated": _repeated, "four frames": _short}
