"""The front end: its logic on drawn figures with stand-in models, and the real models on real video."""

import multiprocessing
import os
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from helpers import write
from PIL import Image
from test_decoding import encode, join

from gaitfuse import Dataset, FrontEnd, GaitfuseError, read_walks
from gaitfuse.video.decoding import Video
from gaitfuse.video.mask_video import read_mask_video
from gaitfuse.video.pose_model import Person, Square

RED, BLUE = 0, 2  # a figure's colour is the channel that it is drawn in


def figure(image, x, seconds, colour, height=90, walking=True, feet=170):
    paint, swing = (
        tuple(220 * (channel == colour) for channel in range(3)),
        0.2 * height * np.sin(6 * seconds * walking + 1),
    )
    hip = (round(x), round(feet - height / 2))
    for end in ((x, feet - height), (x - swing, feet), (x + swing, feet)):
        cv2.line(image, hip, np.round(end).astype(int).tolist(), paint, height // 8)


def film(path, seconds, scene, rate=25, codec="h264", pixels="yuv420p"):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate, options={"crf": "12", "x265-params": "log-level=none"})
        stream.width, stream.height, stream.pix_fmt = 400, 192, pixels
        for number in range(round(seconds * rate)):
            image = np.zeros((192, 400, 3), np.uint8)
            scene(image, number / rate)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode())
    return path


def drawn(seconds, scene, rate=12.5):
    """Frames with their times, in one buffer that is reused, as a decoder may give them."""
    image = np.empty((192, 400, 3), np.uint8)
    for number in range(round(seconds * rate)):
        image[:] = 0
        scene(image, number / rate)
        yield number / rate, image


def detect(image):
    boxes = [cv2.boundingRect((image[..., colour] > 110).view(np.uint8)) for colour in (RED, BLUE)]
    return np.array([(x, y, x + width, y + height) for x, y, width, height in boxes if height]).reshape(-1, 4)


def estimate(image, square):
    """Like a real model, it takes whoever is nearest the square's centre."""
    crop = square.cut(image, 128) > 110
    colour = max((RED, BLUE), key=lambda channel: crop[:, 54:74, channel].sum())
    rows, columns = np.nonzero(crop[..., colour])
    if len(rows) < 50:
        return None
    xs, ys = square.left + columns * square.side / 128, square.top + rows * square.side / 128
    keypoints = np.c_[
        np.full(17, np.median(xs[ys < ys.mean()])), np.linspace(ys.min() + 2, ys.max() - 2, 17), np.ones(17)
    ]
    keypoints[15:, 0] = xs.min() - 1, xs.max() + 2
    following = Square.around(keypoints[0, 0], (ys.min() + ys.max()) / 2, 1.3 * np.ptp(ys))
    return Person(crop[..., colour].astype(np.uint8), keypoints.astype(np.float32), following)


@pytest.fixture
def stand_ins(monkeypatch):
    monkeypatch.setattr(FrontEnd, "_models", (detect, estimate))


def crossing(image, t):
    figure(image, 30 + 60 * t, t, RED)
    figure(image, 370 - 60 * t, t, BLUE)


def passing(image, t):
    figure(image, -30 + 115 * t, t, RED)


def spans(path):
    return [walk.span for walk in read_walks(path, front_end=FrontEnd(detect, estimate))]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain.mp4", {}),
        ("slow.mkv", {"rate": 8}),
        ("fast.mp4", {"rate": 120}),
        ("phone.MOV", {"codec": "hevc", "pixels": "yuv420p10le"}),
    ],
)
def test_a_pass_is_one_walk_from_its_first_whole_frame_to_its_last(name, options, tmp_path):
    ((first, last),) = spans(film(tmp_path / name, 4.5, passing, **options))
    assert np.array([first, last]) / options.get("rate", 25) == pytest.approx([0.42, 3.6], abs=0.2)


def test_a_crossing_ends_both_walks(tmp_path):
    walks = read_walks(film(tmp_path / "a.mp4", 5.6, crossing), front_end=FrontEnd(detect, estimate))
    assert len(walks) == 4
    for walk in walks:
        steps = np.diff(walk.keypoints[::5, 0, 0])
        assert (steps > 0).all() or (steps < 0).all()  # a swap would turn it round
        assert walk.span[1] < 68 or walk.span[0] > 74


def test_a_walk_keeps_clear_of_someone_whom_no_track_follows(tmp_path):
    def scene(image, t):
        figure(image, 100, t, BLUE, walking=False)
        figure(image, 90 + 60 * t, t, RED)

    def red_only(image, square):
        red = image * np.array([1, 0, 0], np.uint8)
        return estimate(red, square) if (square.cut(red, 128)[:, 60:68] > 110).any() else None

    (walk,) = read_walks(film(tmp_path / "a.mp4", 4, scene), front_end=FrontEnd(detect, red_only))
    assert walk.keypoints[0, 0, 0] > 120 and walk.span[1] == 98


def test_a_stop_and_a_cut_to_someone_else_each_end_a_walk(tmp_path):
    def stop(image, t):
        figure(image, 60 + 50 * (min(t, 2) + max(t - 5, 0)), t, RED, walking=not 2 < t < 5)

    (_, before), (after, _) = spans(film(tmp_path / "stop.mp4", 7, stop))
    assert (before / 25, after / 25) == pytest.approx((2, 5), abs=0.2)
    cut = film(tmp_path / "cut.mp4", 4, lambda image, t: figure(image, 60 + 60 * t, t, RED if t < 2.2 else BLUE))
    assert spans(cut) == [(0, 54), (56, 98)]


def test_a_lost_frame_does_not_end_a_walk(tmp_path):
    video = film(tmp_path / "a.mp4", 4.5, lambda image, t: round(25 * t) in (30, 60) or passing(image, t))
    (walk,) = read_walks(video, front_end=FrontEnd(detect, estimate))
    assert set(range(16, 85, 2)) - set(walk.frames) == {30, 60}


def test_a_second_box_on_the_upper_body_is_no_second_person(tmp_path):
    def twice(image):
        return np.vstack([detect(image) - (0, 0, 1, 40), detect(image)])

    (walk,) = read_walks(video := film(tmp_path / "a.mp4", 4.5, passing), front_end=FrontEnd(twice, estimate))
    assert [walk.span] == spans(video)


def test_a_long_track_is_cut_into_pieces(tmp_path):
    (track,) = FrontEnd(detect, estimate).tracks(drawn(45, lambda image, t: figure(image, 200, t, RED), rate=8))
    assert len(track.walks) == 3 and np.concatenate([walk.frames for walk in track.walks]).tolist() == [*range(360)]


@pytest.mark.parametrize(
    ("scene", "reason"),
    [
        (lambda image, t: None, "nobody is seen"),
        (lambda image, t: figure(image, 50 + 50 * t, t, RED, height=30), "too small"),
        (lambda image, t: figure(image, 200, t, RED, walking=False), "not walking"),
        (lambda image, t: 1.5 < t < 2.3 and figure(image, 50 + 50 * t, t, RED), "too short"),
        (lambda image, t: figure(image, 50 + 50 * t, t, RED, height=200), "cuts the body off"),
    ],
)
def test_an_empty_result_says_why(scene, reason, tmp_path):
    with pytest.raises(GaitfuseError, match=f"a.mp4: no walk found: .*{reason}"):
        spans(film(tmp_path / "a.mp4", 3, scene))


def test_enrolling_several_people_is_refused_until_one_is_picked(stand_ins, cli, tmp_path):
    def in_turn(second):
        return lambda image, t: figure(image, -30 + 115 * (t % 4), t, RED if t < 4 else second)

    gallery = ["--gallery", tmp_path / "people.db"]
    assert cli("enroll", "ada", film(tmp_path / "twice.mp4", 8, in_turn(RED)), *gallery, "--json").json["walks"] == 2
    assert "same time" in cli("enroll", "bo", film(tmp_path / "together.mp4", 5.6, crossing), *gallery).error
    error = cli("enroll", "bo", film(tmp_path / "in-turn.mp4", 8, in_turn(BLUE)), *gallery).error
    assert "different clothes" in error and "--track 2 (frames 1" in error
    assert "no track 3" in cli("enroll", "bo", tmp_path / "in-turn.mp4", "--track", 3, *gallery).error
    gallery = ["--gallery", tmp_path / "other.db"]  # every drawn figure walks as Ada's does
    assert cli("enroll", "bo", tmp_path / "in-turn.mp4", "--track", 2, *gallery, "--json").json["walks"] == 1


def test_identify_draws_names_and_goes_on_past_a_bad_video(stand_ins, cli, tmp_path):
    video, gallery = film(tmp_path / "a.mp4", 4.5, passing), ["--gallery", tmp_path / "people.db"]
    cli("enroll", "ada", video, *gallery)
    assert cli("identify", video, *gallery, "--annotate", tmp_path / "out.mp4", "--json").json[0]["person"] == "ada"
    with Video(tmp_path / "out.mp4") as annotated:
        green = [(frame.image[..., 1] > 100).sum() > 100 for frame in annotated.frames()]
    assert len(green) == 112 and all(green[15:85]) and not any(green[:2] + green[-5:])
    outcome = cli("identify", write(tmp_path / "bad.mp4", "not a video"), video, *gallery)
    assert "bad.mp4: is not a video" in outcome.error and "ada" in outcome.out


def test_extract_and_manifests_of_videos(stand_ins, cli, tmp_path):
    one, two = film(tmp_path / "one.mp4", 4.5, passing), film(tmp_path / "two.mkv", 5.6, crossing)
    (tmp_path / "cut.mp4").write_bytes(one.read_bytes()[:-500])
    assert "cut.mp4" in cli("extract", one, tmp_path / "cut.mp4", two, "--out", tmp_path / "walks").error
    assert len(Dataset(tmp_path / "walks")) == 5 and cv2.imread(str(tmp_path / "walks/preview.png")).any()
    manifest = write(tmp_path / "walks.csv", "person,video\nada,one.mp4\nbo,two.mkv")
    summary = cli("data", "import", manifest, tmp_path / "data", "--json").json
    assert [walk.person for walk in Dataset(tmp_path / "data")] == ["ada"]
    assert "is listed as bo, but two people" in summary["dropped"][0]


def test_tracks_are_numbered_by_their_start_in_a_video_and_in_its_extract(stand_ins, cli, tmp_path):
    def scene(image, t):  # the first to start is the last to end
        figure(image, 80, t, RED)
        if 1 < t < 3.5:
            figure(image, 300, t, BLUE)

    video = film(tmp_path / "a.mp4", 6, scene)
    cli("extract", video, "--out", tmp_path / "walks")
    for walks in ([walk for walk, _ in FrontEnd().sightings(str(video))], list(Dataset(tmp_path / "walks"))):
        assert [(walk.track, walk.keypoints[0, 0, 0] > 200) for walk in walks] == [(1, False), (2, True)]
        assert np.array([walk.seconds for walk in walks]) == pytest.approx(np.array([(0, 6), (1, 3.5)]), abs=0.5)
    assert os.name != "posix" or (tmp_path / "walks/preview.png").stat().st_mode & 0o077 == 0


def test_joined_recordings_of_different_shapes_each_give_their_walk(tmp_path):
    def tall(t):
        figure(image := np.zeros((256, 192, 3), np.uint8), 96, t, RED)
        return image

    wide = film(tmp_path / "wide.ts", 2.4, lambda image, t: figure(image, 96, t, RED))
    both = join(tmp_path / "both.ts", wide, encode(tmp_path / "tall.ts", map(tall, np.arange(60) / 25)), wide)
    assert spans(both) == [(0, 58), (60, 118), (120, 178)]


def test_threads_that_share_a_front_end_take_turns_at_its_models(tmp_path):
    inputs = {}

    def stateful(image, square):  # as an interpreter does, it keeps its input in one place
        inputs["latest"] = image, square
        time.sleep(0.0005)
        return estimate(*inputs["latest"])

    def read(video):
        return [walk.keypoints.tolist() for walk in read_walks(video, front_end=front_end)]

    front_end = FrontEnd(detect, stateful)
    videos = [film(tmp_path / "a.mp4", 2.5, passing), film(tmp_path / "b.mp4", 2, crossing)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, 2 * videos)) == 2 * list(map(read, videos))


def test_the_fingerprint_follows_the_models(tmp_path):
    weights, config = write(tmp_path / "pose.tflite", "a"), write(tmp_path / "detector/config.json", "a")
    chosen = [(), (detect,), (estimate,), (config.parent,), (None, weights), (partial(detect),), (partial(estimate),)]
    fingerprints = [FrontEnd(*models).fingerprint for models in chosen]
    assert len(set(fingerprints)) == len(chosen)
    assert [FrontEnd(*models).fingerprint for models in chosen[:5]] == fingerprints[:5]
    assert FrontEnd(pose_model=str(weights)).fingerprint == fingerprints[4]
    write(weights, "ab"), write(config, "ab")
    assert not {FrontEnd(*models).fingerprint for models in chosen[3:5]} & set(fingerprints)


def white_figures(count=40):
    images = np.zeros((count, 192, 400, 3), np.uint8)
    for number, image in enumerate(images):
        figure(image, 100 + 4 * number, number / 25, RED)
    return (images[..., :1] > 0).repeat(3, -1) * np.uint8(255)


@pytest.mark.parametrize(
    ("name", "codec", "settings"),
    [
        ("a.mp4", "h264", {"options": {"crf": "35"}}),
        ("a.avi", "mpeg4", {}),
        ("a.avi", "mjpeg", {"pix_fmt": "yuvj420p"}),
        ("a.mkv", "ffv1", {"pix_fmt": "gray"}),
    ],
)
@pytest.mark.parametrize("inverted", [False, True])
def test_a_mask_video_gives_its_frames(name, codec, settings, inverted, tmp_path):
    images = white_figures()
    images[:12] = 0
    images = 255 - images if inverted else images
    masks = np.array(list(read_mask_video(encode(tmp_path / name, images, codec, **settings))))
    assert not masks[:12].any()
    assert ((masks[12:] > 127) != (images[12:, ..., 0] > 127)).sum((1, 2)).max() < 0.15 * 1400  # of the figure


@pytest.mark.parametrize("kind", ["grey", "night", "title card", "black"])
def test_footage_is_no_mask_video(kind, tmp_path):
    masks = white_figures()
    texture = cv2.resize(np.random.default_rng(0).uniform(0.2, 1, (48, 100)), (400, 192))[..., None]
    images = {
        "grey": np.maximum(masks, 150 * texture),
        "night": masks * texture,
        "title card": np.concatenate([masks[:25], np.maximum(masks, 150 * texture)]),
        "black": 0 * masks,
    }[kind]
    assert read_mask_video(encode(tmp_path / "a.mp4", images.astype(np.uint8))) is None


def test_extract_reads_a_mask_video_as_it_does_a_folder(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(FrontEnd, "_models", None)  # none is needed
    images = white_figures()
    (tmp_path / "masks").mkdir()
    for number, image in enumerate(images):
        cv2.imwrite(str(tmp_path / f"masks/{number}.png"), image)
    pages = [Image.fromarray(image) for image in images]
    for name in ("a.gif", "a.tif"):
        pages[0].save(tmp_path / name, save_all=True, append_images=pages[1:], duration=40)
    encode(tmp_path / "a.mkv", images, "ffv1", pix_fmt="gray")
    cli("extract", *(tmp_path / name for name in ("a.gif", "a.tif", "a.mkv")), "--out", tmp_path / "walks")
    (expected,) = read_walks(tmp_path / "masks")
    assert [np.array_equal(walk.silhouettes, expected.silhouettes) for walk in Dataset(tmp_path / "walks")] == [
        True
    ] * 3


def test_a_used_front_end_survives_pickling_and_a_fork(tmp_path, shared):
    with Video(shared / "data/kth/person01_walking_d1.mp4") as video:
        clip = encode(tmp_path / "a.mp4", (frame.image for frame in islice(video.frames(), 15, 60)))

    def keypoints(front_end):
        return read_walks(clip, front_end=front_end)[0].keypoints

    expected = keypoints(front_end := FrontEnd(device="cpu"))
    pickled = pickle.dumps(front_end)
    assert len(pickled) < 1000 and pickle.loads(pickled).fingerprint == front_end.fingerprint

    def in_child():  # it runs on one thread, whose rounding differs
        assert np.median(np.abs(keypoints(front_end) - expected)[..., :2]) < 0.5

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join(90)
    child.kill()
    assert child.exitcode == 0


def test_the_real_models_on_a_real_walker(shared):
    walks = read_walks(shared / "data/kth/person01_walking_d1.mp4")
    for walk, (first, last) in zip(walks, [(1, 75), (152, 225), (325, 400), (480, 555)], strict=True):
        assert first <= walk.span[0] < walk.span[1] <= last and len(walk) > 20
        assert (walk.keypoints[:, 0, 1] + 60 < walk.keypoints[:, 15, 1]).all()
        assert 0.12 < walk.silhouettes.mean() / 255 < 0.3


def test_the_real_models_on_a_crowd():
    path = Path(os.environ.get("GAITFUSE_VTEST", "/usr/share/doc/opencv-doc/examples/data/vtest.avi"))
    if not path.exists():
        pytest.skip("vtest.avi is absent; Debian's opencv-doc has it")
    with Video(path) as video:
        found = list(FrontEnd().sightings((frame.seconds, frame.image) for frame in islice(video.frames(), 40)))
    together = [walk for walk, _ in found if walk.seconds[0] < 2.5 and walk.seconds[1] > 3.5]
    assert len(together) >= 2  # the pair who come in side by side
    for walk, boxes in found:
        steps = np.linalg.norm(np.diff(boxes[:, :2] + boxes[:, 2:], axis=0), axis=1) / 2 / np.diff(walk.frames)
        assert len(walk) >= 10 and steps.max() < 25  # pixels a frame; another person would be a leap
