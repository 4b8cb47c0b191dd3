"""Masks as people save them."""

import contextlib
import struct
import zlib

import av
import cv2
import numpy as np
import pytest
from helpers import masks_of, squares_of, write, write_images
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gaitfuse import Dataset, FrontEnd, GaitfuseError, align_silhouettes, read_walks
from gaitfuse.errors import GaitfuseWarning
from gaitfuse.io.masks import read_silhouettes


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


def save_pages(path, masks):
    first, *rest = map(Image.fromarray, masks)
    path.parent.mkdir(parents=True, exist_ok=True)
    first.save(path, save_all=True, append_images=rest, lossless=True, duration=40)
    return path


def save_video(path, masks):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 25, width=masks.shape[2], height=masks.shape[1], pix_fmt="gray")
        for frame in [*(av.VideoFrame.from_ndarray(mask, "gray") for mask in masks), None]:
            container.mux(stream.encode(frame))
    return path


@pytest.mark.parametrize("suffix", [".tif", ".png", ".webp", ".gif", ".avi"])
def test_one_file_of_many_masks_is_a_walk_on_every_route(masks, clean, suffix, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(FrontEnd, "prepare", lambda _: pytest.fail("masks need no detector"))
    save = save_video if suffix == ".avi" else save_pages
    file = save(tmp_path / f"tree/ada/nm/090{suffix}", masks)
    in_folder = save(tmp_path / f"tree/bo/nm/090/clip{suffix}", masks)
    manifest = write(tmp_path / "walks.csv", f"person,silhouettes,video\nada,{file},\nbo,,{in_folder}")
    cli("data", "import", tmp_path / "tree", tmp_path / "data")
    found = [*read_walks(file), *read_walks(in_folder.parent), *read_walks(manifest), *Dataset(tmp_path / "data")]
    np.testing.assert_array_equal([walk.silhouettes for walk in found], [clean] * 6)


def test_a_mask_video_takes_poses(walk, tmp_path):
    video = save_video(tmp_path / "tree/ada/nm/090.avi", masks_of(walk))
    poses = write(video.with_suffix(".npy"), walk.keypoints)
    for (found,) in (read_walks(video, poses), read_walks(tmp_path / "tree")):
        assert found.kind == "both"
        np.testing.assert_array_equal(found.keypoints, walk.keypoints)


def test_several_multi_page_files_are_not_the_frames_of_one_walk(masks, tmp_path):
    for number in range(3):
        save_pages(tmp_path / f"{number}.tif", masks)
    with pytest.raises(GaitfuseError, match=r"0.tif: holds 12 frames, and so a whole walk"):
        read_walks(tmp_path)


@given(suffix=st.sampled_from([".tif", ".png", ".webp", ".gif"]), place=st.floats(0, 1), noise=st.binary(max_size=4))
@pytest.mark.filterwarnings("ignore")
def test_damaged_multi_frame_files_are_read_or_refused(walk, suffix, place, noise, tmp_path_factory):
    path = save_pages(tmp_path_factory.mktemp("fuzz") / f"walk{suffix}", walk.silhouettes[:4])
    content = path.read_bytes()
    cut = int(place * len(content))
    path.write_bytes(content[:cut] + noise + content[cut + len(noise) :] if noise else content[:cut])
    with contextlib.suppress(GaitfuseError):
        assert all(len(piece.images) == len(piece.numbers) for piece in read_silhouettes(path, "robust"))


def in_scene(walk, lefts, tops):
    """The walker's image is 88 × 128, and may lie partly outside the scene."""
    canvas = np.zeros((len(lefts), 600, 900), np.uint8)
    for frame, (left, top) in enumerate(zip(lefts, tops, strict=True)):
        body = cv2.resize(walk.silhouettes[frame % len(walk)], (88, 128)) > 127
        canvas[frame, 200 + top : 328 + top, 200 + left : 288 + left] = body * 255
    return canvas[:, 200:400, 200:600].copy(), canvas


@pytest.mark.parametrize("style", ["robust", "opengait"])
@pytest.mark.parametrize(
    ("lefts", "tops"), [(range(-60, 380, 11), [30] * 40), ([150] * 40, range(-19, 101, 3))], ids=["across", "down"]
)
def test_frames_that_the_edge_cuts_are_left_out_except_in_a_benchmark(walk, lefts, tops, style, cli, tmp_path):
    masks, canvas = in_scene(walk, lefts, tops)
    whole = np.flatnonzero(canvas.sum((1, 2)) == masks[:, 1:-1, 1:-1].sum((1, 2)))
    assert 20 < len(whole) < 36
    for name, place in {"own": "ada/nm/side", "casia": "001/nm-01/090"}.items():
        write_images(tmp_path / name / place, masks)
        cli("data", "import", tmp_path / name, tmp_path / f"{name}-data", "--alignment", style)
    np.testing.assert_array_equal(Dataset(tmp_path / "own-data")[0].frames, whole)
    np.testing.assert_array_equal(Dataset(tmp_path / "casia-data")[0].frames, align_silhouettes(masks, style)[1])
    with pytest.warns(GaitfuseWarning, match="frames were left out, as the image's edge cuts"):
        read_walks(tmp_path / "own/ada/nm/side")


@pytest.mark.filterwarnings("error")
def test_crops_touch_their_edges_and_lose_nothing(walk, tmp_path):
    boxes = map(cv2.boundingRect, masks_of(walk))
    tight = [mask[y : y + h, x : x + w] for mask, (x, y, w, h) in zip(masks_of(walk), boxes, strict=True)]
    kinds = {
        "tight": tight,
        "stretched": [cv2.resize(mask, (64, 128), interpolation=cv2.INTER_NEAREST) for mask in tight],
        "aligned": walk.silhouettes,
        "strip": masks_of(walk)[:, 12:140],
    }
    for name, masks in kinds.items():
        assert len(read_walks(write_images(tmp_path / name, masks))[0]) == len(walk), name


@pytest.mark.parametrize("how", ["numbers", "blanks", "jump"])
def test_two_passes_in_one_folder_are_two_walks(walks, how, tmp_path):
    first = in_scene(walks[2], range(10, 50, 2), [30] * 20)[0]
    start = 280 if how == "jump" else 50
    second = in_scene(walks[1], range(start, start + 15), [30] * 15)[0]
    gap = 0 if how == "jump" else 60
    write_images(write_images(tmp_path, first), second, first=20 + gap)
    if how == "blanks":
        write_images(tmp_path, first[[0] * gap] * 0, first=20)
    with pytest.warns(GaitfuseWarning) as caught:
        found = read_walks(tmp_path)
    assert any("split into 2 walks" in str(warning.message) for warning in caught)
    assert [(walk.track, walk.span) for walk in found] == [(1, (0, 19)), (2, (20 + gap, 34 + gap))]


def test_one_frame_of_a_bystander_does_not_split_a_walk(walk, tmp_path):
    masks = in_scene(walk, [280 if frame == 20 else 10 + frame for frame in range(40)], [30] * 40)[0]
    with pytest.warns(GaitfuseWarning, match="1 frames were left out"):
        (found,) = read_walks(write_images(tmp_path, masks, "{}00.png"))
    assert found.frames.tolist() == [100 * frame for frame in range(40) if frame != 20]


def test_averaged_images_are_refused_and_soft_masks_are_not(walks, cli, tmp_path):
    averages = [walk.silhouettes.mean(0).astype(np.uint8) for walk in walks if walk.view in ("045", "090", "135")]
    with pytest.raises(GaitfuseError, match="averages of many frames"):
        read_walks(write_images(tmp_path / "numbered", averages))
    write_images(tmp_path / "flat", averages, "00{}-nm-090.jpg")
    outcome = cli("data", "import", tmp_path / "flat", tmp_path / "data", "--pattern", "{person}-{condition}-{view}")
    assert "averages of many frames" in outcome.error
    for number, walk in enumerate(walks[:5]):
        soft = np.array([cv2.GaussianBlur(mask, (0, 0), 2) for mask in masks_of(walk)[:12]])
        assert len(read_walks(write(tmp_path / f"{number}.npy", soft))[0]) == 12


def test_names_give_the_order_or_show_several_walks(masks, clean, tmp_path):
    for frame, mask in enumerate(masks):
        seconds, micros = divmod(703_402 + 49_145 * frame, 10**6)
        write_images(tmp_path / "timed", [mask], f"2020-01-01T10_00_0{seconds}.{micros:06d}.png")
    np.testing.assert_array_equal(read_walks(tmp_path / "timed")[0].silhouettes, clean)
    write_images(write_images(tmp_path / "two", masks, "001-{}.png"), masks, "002-{}.png", first=12)
    with pytest.raises(GaitfuseError, match="several walks or people"):
        read_walks(tmp_path / "two")


def test_grey_photographs_are_refused(tmp_path):
    frames = np.random.default_rng(0).integers(60, 200, (4, 60, 60), np.uint8)
    with pytest.raises(GaitfuseError, match="look like photographs"):
        read_walks(write_images(tmp_path, frames))


@pytest.mark.parametrize("style", ["opengait", "opengait-ccpg", "opengait-cut"])
def test_opengait_s_alignment_takes_any_mask_values(walk, style):
    binary = (squares_of(walk)[:4] > 127) * np.uint8(255)
    parts = binary // 255 * (1 + np.arange(64, dtype=np.uint8) // 6)[:, None]
    two_parts = np.where(np.arange(64)[:, None] < 30, binary, binary & 128)
    shadowed = np.maximum(binary, np.roll(binary, 4, 2) // 2)
    for masks in (
        parts,
        parts * 23,
        parts.astype(np.float32),
        parts.astype(np.int64),
        binary // 2,
        shadowed,
        two_parts,
    ):
        np.testing.assert_array_equal(align_silhouettes(masks, style)[0], align_silhouettes(binary, style)[0])


def test_specks_under_opengait_s_alignment_are_reported(walk, cli, tmp_path):
    masks = masks_of(walk)[:12].copy()
    specked = np.pad(masks, ((0, 0), (40, 0), (0, 0)))
    specked[:, 2, 200] = 255
    write_images(tmp_path / "casia/001/nm-01/090", masks)
    folder = write_images(tmp_path / "casia/001/nm-02/090", specked)
    cli("data", "import", tmp_path / "casia", tmp_path / "data")
    doubts = cli("data", "check", tmp_path / "data", "--json").json["doubtful"]
    assert [doubt["source"] for doubt in doubts if "--alignment robust" in doubt["reason"]] == [str(folder)]
