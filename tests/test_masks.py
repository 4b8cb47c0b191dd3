"""Masks as people save them."""

import struct
import zlib

import cv2
import numpy as np
import pytest
from helpers import masks_of, write, write_images
from PIL import Image

from gaitfuse import GaitfuseError, align_silhouettes, read_walks
from gaitfuse.errors import GaitfuseWarning


@pytest.fixture
def masks(walk):
    return masks_of(walk)[:12]


@pytest.fixture
def clean(masks):
    return align_silhouettes(masks)[0]


def opaque(masks):
    return np.stack([masks, masks, masks, np.full_like(masks, 255)], -1)


@pytest.mark.parametrize(
    ("convert", "name"),
    [
        (lambda masks: masks, "{}.png"),
        (lambda masks: masks, "001-nm-01-090-{:03d}.PNG"),
        (lambda masks: masks, "frame_{}_cam2.bmp"),
        (lambda masks: masks // 255, "{}.png"),
        (lambda masks: masks.astype(np.uint16) * 257, "{}.png"),
        (lambda masks: masks.astype(np.uint16) // 255, "{}.tif"),
        (lambda masks: 255 - masks, "{}.png"),
        (lambda masks: masks[..., None] // 255 * np.array([128, 0, 0], np.uint8), "{}.png"),
        (opaque, "{}.png"),
        (lambda masks: opaque(masks)[..., ::-1].copy() | np.array([90, 90, 90, 0], np.uint8), "{}.png"),  # a cut-out
        (lambda masks: masks, "{}.jpg"),
        (lambda masks: masks // 255 + 1, "{}.png"),
        (lambda masks: masks // 255 * (20 + 25 * (np.arange(160, dtype=np.uint8) // 20))[:, None], "{}.png"),  # parts
        (lambda masks: np.where(np.arange(160)[:, None] < 14, masks, masks // 17), "{}.png"),  # Pascal VOC's 15 and 255
        (lambda masks: np.maximum(masks, np.roll(masks, 9, 2) // 2), "{}.png"),  # a shadow, marked 127
        (lambda masks: np.array([(84, 1, 68), (37, 231, 253)], np.uint8)[masks // 255], "{}.png"),  # Matplotlib's
        (lambda masks: np.array([(0, 255, 0), (0, 0, 255)], np.uint8)[masks // 255], "{}.png"),
    ],
)
def test_each_kind_gives_the_clean_result(masks, clean, convert, name, tmp_path):
    (found,) = read_walks(write_images(tmp_path / "走る", convert(masks), name, first=2))
    np.testing.assert_array_equal(found.silhouettes, clean)
    np.testing.assert_array_equal(found.frames, range(2, 14))  # 10 comes after 2


@pytest.mark.parametrize("mode", ["P", "1"])
def test_palette_and_one_bit_images(masks, clean, mode, tmp_path):
    for number, mask in enumerate(masks):
        image = Image.fromarray(mask // 255 if mode == "P" else mask > 0)
        if mode == "P":
            image.putpalette([0, 0, 0, 128, 0, 0])
        image.save(tmp_path / f"{number}.png")
    np.testing.assert_array_equal(read_walks(tmp_path)[0].silhouettes, clean)


def test_arrays(masks, clean, tmp_path):
    for path in (write(tmp_path / "a.npy", masks > 0), write(tmp_path / "b.pkl", masks[:, None])):
        np.testing.assert_array_equal(read_walks(path)[0].silhouettes, clean)


def test_an_array_with_its_frames_last_is_refused(walk, tmp_path):
    masks = walk.silhouettes.copy()
    with pytest.raises(GaitfuseError, match=r"a.npy.*\(height, width, frames\)"):
        read_walks(write(tmp_path / "a.npy", np.moveaxis(masks, 0, -1)))
    masks[0] = 0
    assert len(read_walks(write(tmp_path / "b.npy", masks))[0]) == len(masks) - 1


@pytest.mark.parametrize("quality", [20, 50, 75, 90, 98])
def test_the_noise_of_jpeg_is_not_taken_for_labels(masks, clean, quality):
    decoded = [cv2.imdecode(cv2.imencode(".jpg", mask, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 0) for mask in masks]
    assert np.abs(align_silhouettes(decoded)[0].astype(int) - clean).mean() < 1


def test_clutter_is_ignored(masks, clean, tmp_path):
    write_images(tmp_path, masks)
    for name in (".DS_Store", "Thumbs.db", "._3.png", "__MACOSX/._3.png", "notes.txt", "meta.json", "labels.csv"):
        write(tmp_path / name, "clutter")
    np.testing.assert_array_equal(read_walks(tmp_path)[0].silhouettes, clean)


def test_a_damaged_frame_is_named_and_the_rest_are_read(masks, tmp_path):
    write_images(tmp_path, masks)
    (tmp_path / "4.png").write_bytes((tmp_path / "4.png").read_bytes()[:60])
    with pytest.warns(GaitfuseWarning, match="4.png: is damaged"):
        assert read_walks(tmp_path)[0].frames.tolist() == [0, 1, 2, 3, *range(5, 12)]


def test_what_is_ambiguous_or_wrong_is_named(masks, tmp_path):
    write_images(write_images(tmp_path / "twice", masks), masks, "{}.jpg")
    write_images(write_images(tmp_path / "stray", masks), masks[:1], "preview.png")
    write_images(tmp_path / "empty", masks * 0)
    write_images(
        tmp_path / "photos",
        cv2.randu(np.zeros((3, 40, 40, 3), np.uint8).reshape(120, 40, 3), (60,) * 3, (200,) * 3).reshape(3, 40, 40, 3),
    )
    header = b"IHDR" + struct.pack(">IIBBBBB", 30_000, 30_000, 8, 0, 0, 0, 0)
    (tmp_path / "huge").mkdir()
    (tmp_path / "huge/0.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)))
    for folder, message in {
        "twice": "have the same frame number",
        "stray": "preview has no frame number",
        "empty": "every mask is empty",
        "photos": "looks like a photograph",
        "huge": "30000 × 30000 pixels; the limit",
        "absent": "does not exist",
    }.items():
        with pytest.raises(GaitfuseError, match=f"{folder}.*{message}"):
            read_walks(tmp_path / folder)
