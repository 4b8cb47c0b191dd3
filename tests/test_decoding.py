"""Videos as cameras and editors really write them. Each frame shows its own number, so a lost one is noticed."""

import os
import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from gaitfuse import GaitfuseError
from gaitfuse.video.annotating import Label, annotate
from gaitfuse.video.decoding import Video
from gaitfuse.video.file_types import is_video
from gaitfuse.video.tracks import Track

QUIET = {"x265-params": "log-level=none:pools=none"}


def numbered(count, first=0, size=(128, 64)):
    """Frames with their number in eight bits, as stripes."""
    for number in range(first, first + count):
        stripes = np.repeat(np.unpackbits(np.uint8([number])) * np.uint8(200), size[0] // 8)
        yield np.broadcast_to(stripes[None, :, None], (size[1], size[0], 3)).copy()


def number_of(image):
    stripes = image[len(image) // 2, image.shape[1] // 16 :: image.shape[1] // 8, 1]
    return int(np.packbits(stripes > 100)[0])


def encode(path, images, codec="h264", *, fps=25, options=None, muxer=None, stream=None, packets=None, **settings):
    """`stream` and `packets` are functions that may edit those before they are written."""
    with av.open(f"file:{path}", "w", options=muxer or {}) as container:
        images = list(images)
        video = container.add_stream(codec, fps, options=QUIET | (options or {}))
        video.height, video.width = images[0].shape[:2]
        for name, value in ({"pix_fmt": "yuv420p", "thread_count": 1} | settings).items():
            setattr(video.codec_context, name, value)
        if stream:
            stream(video)
        encoded = []
        for number, image in enumerate(images):
            frame = image if isinstance(image, av.VideoFrame) else av.VideoFrame.from_ndarray(image)
            frame.pts, frame.time_base = number, Fraction(1, fps)
            encoded += video.encode(frame)
        encoded += video.encode()
        if packets:
            packets(encoded)
        container.mux(encoded)
    return path


def decode(path, max_fps=35):
    with Video(path) as video:
        return list(video.frames(max_fps))


def join(path, *parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def assert_whole(path, count, fps=25, tolerance=0.003):
    frames = decode(path)
    assert [number_of(frame.image) for frame in frames] == [frame.number for frame in frames] == list(range(count))
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(count) / fps, abs=tolerance)


B_FRAMES = {"x264-params": "bframes=3:b-adapt=0:scenecut=0"}


@pytest.mark.parametrize(
    ("name", "codec", "settings"),
    [
        ("a.avi", "h264", {"options": B_FRAMES}),
        ("a.avi", "mpeg4", {"options": {"bf": "2"}}),
        ("a.h264", "h264", {"fps": 10}),
        ("a.264", "h264", {"fps": 30}),
        ("a.hevc", "hevc", {"fps": 10}),
        ("a.m2v", "mpeg2video", {"fps": 30}),
        ("a.mjpeg", "mjpeg", {"pix_fmt": "yuvj420p"}),
        ("a.vob", "mpeg2video", {}),
        ("a.asf", "wmv2", {}),
        ("a.y4m", "rawvideo", {}),
    ],
)
def test_every_frame_is_read_at_its_time(name, codec, settings, tmp_path):
    path = encode(tmp_path / name, numbered(40), codec, **settings)
    assert is_video(path)
    assert_whole(path, 40, settings.get("fps", 25))


@pytest.mark.parametrize(
    ("suffix", "codec"), [(".ts", "h264"), (".mpg", "mpeg2video"), (".h264", "h264"), (".avi", "mpeg4")]
)
@pytest.mark.parametrize("length", [10, 60])
def test_recordings_joined_end_to_end_play_on(suffix, codec, length, tmp_path):
    parts = [encode(tmp_path / f"{part}{suffix}", numbered(length, part * length), codec) for part in range(3)]
    assert_whole(join(tmp_path / f"all{suffix}", *parts), 3 * length)


@pytest.mark.parametrize(("suffix", "codec"), [(".mp4", "h264"), (".mkv", "h264"), (".flv", "h264"), (".wmv", "wmv2")])
def test_joined_files_that_could_not_be_read_whole_are_refused(suffix, codec, tmp_path):
    parts = [encode(tmp_path / f"{part}{suffix}", numbered(40, part * 40), codec) for part in range(2)]
    with pytest.raises(GaitfuseError, match="joined end to end"):
        decode(join(tmp_path / f"all{suffix}", *parts))


@pytest.mark.parametrize("second", [{}, {"mpegts_service_id": "7"}])
def test_joined_streams_with_other_identifiers_are_followed_or_reported(second, tmp_path):
    other = encode(tmp_path / "b.ts", numbered(40, 40), muxer={"mpegts_start_pid": "300"} | second)
    with Video(join(tmp_path / "all.ts", encode(tmp_path / "a.ts", numbered(40)), other)) as video:
        count = len(list(video.frames()))
        assert count == 80 or (second and count == 40 and "only one was read" in video.losses[0])


@pytest.mark.parametrize(
    "stamps",
    [
        [number // 4 * 4 for number in range(40)],
        [0] * 40,
        [90_000 if number == 9 else number for number in range(40)],
    ],
    ids=["in bursts", "all zero", "one wild"],
)
def test_unsound_timestamps_lose_no_frame(stamps, tmp_path):
    def restamp(packets):
        for packet, stamp in zip(packets, stamps, strict=True):
            packet.time_base, packet.pts, packet.dts = Fraction(1, 1000), 40 * stamp + 40, 0

    path = encode(tmp_path / "a.mkv", numbered(40), options={"bf": "0"}, packets=restamp)
    assert_whole(path, 40)


def test_timestamps_in_decoding_order_lose_no_frame(tmp_path):
    def restamp(packets):
        for number, packet in enumerate(packets):
            packet.pts = packet.dts = number

    assert_whole(encode(tmp_path / "a.mp4", numbered(40), options=B_FRAMES, packets=restamp), 40, tolerance=0.13)


def test_a_pause_in_recording_stays_a_gap_in_the_annotated_copy(tmp_path):
    def pause(packets):
        for packet in packets[20:]:
            packet.pts = packet.dts = packet.pts + 25 * 36_000

    path = encode(tmp_path / "a.mkv", numbered(40), options={"bf": "0"}, packets=pause)
    annotate(path, [], tmp_path / "copy.mp4")
    for video in (path, tmp_path / "copy.mp4"):
        assert [frame.seconds for frame in decode(video)[19:22]] == pytest.approx([0.76, 36_000.8, 36_000.84], abs=0.01)


def test_a_recording_may_begin_between_key_frames(tmp_path):
    whole = encode(tmp_path / "a.ts", numbered(60), options={"g": "20", "sc_threshold": "0"}).read_bytes()
    (tmp_path / "b.ts").write_bytes(whole[len(whole) // 188 // 5 * 188 :])
    assert [number_of(frame.image) for frame in decode(tmp_path / "b.ts")] == list(range(20, 60))


CONTAINERS = [
    ("a.mp4", "h264", {"movflags": "faststart"}),
    ("a.mov", "h264", {"movflags": "frag_keyframe+empty_moov"}),
    ("a.mkv", "h264", {}),
    ("a.webm", "libvpx", {}),
    ("a.avi", "mpeg4", {}),
    ("a.flv", "h264", {}),
    ("a.wmv", "wmv2", {}),
    ("a.mxf", "mpeg2video", {}),
]


@pytest.mark.parametrize(("name", "codec", "muxer"), CONTAINERS)
def test_a_held_last_frame_is_sound_and_a_cut_file_is_not(name, codec, muxer, tmp_path):
    def hold(packets):
        max(packets, key=lambda packet: packet.pts).duration = 250

    assert_whole(encode(tmp_path / name, numbered(100), codec, muxer=muxer, packets=hold), 100)
    whole = encode(tmp_path / name, numbered(100), codec, muxer=muxer).read_bytes()
    for share in (0.6, 0.9):
        (tmp_path / name).write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(GaitfuseError, match=f"{name}: .*cut short"):
            decode(tmp_path / name)


def test_a_download_that_was_never_filled_is_cut_short(tmp_path):
    whole = encode(tmp_path / "a.mkv", numbered(100)).read_bytes()
    (tmp_path / "a.mkv").write_bytes(whole[: len(whole) * 2 // 3].ljust(len(whole), b"\0"))
    with pytest.raises(GaitfuseError, match="cut short"):
        decode(tmp_path / "a.mkv")


def test_a_file_that_lacks_only_its_very_end_is_read_and_says_so(tmp_path):
    path = encode(tmp_path / "a.avi", numbered(100), "mpeg4")
    path.write_bytes(path.read_bytes()[:-40])
    assert_whole(path, 100)
    with Video(path) as video:
        assert video.losses == ["its last 40 bytes are missing"]


def test_a_live_recording_declares_no_size(tmp_path):
    assert_whole(encode(tmp_path / "a.webm", numbered(40), "libvpx", muxer={"live": "1"}), 40)


def set_matrix(path, a, b, c, d):
    """Edit the matrix in an MP4's track header, as ISO/IEC 14496-12 lays it out."""
    content = bytearray(path.read_bytes())
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, a << 16, b << 16, 0, c << 16, d << 16)
    path.write_bytes(content)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(("one", "other"), [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_all_eight_display_matrices(turned, one, other, tmp_path):
    image = np.zeros((64, 128, 3), np.uint8)
    image[8:16, 16:24] = 255
    path = encode(tmp_path / "a.mp4", [image] * 3)
    a, b, c, d = (0, one, other, 0) if turned else (one, 0, 0, other)
    set_matrix(path, a, b, c, d)
    annotate(path, [], tmp_path / "copy.mp4")
    x, y = 20 - 64, 12 - 32  # the mark, from the picture's centre
    for frame in decode(path) + decode(tmp_path / "copy.mp4"):
        assert frame.image.shape[:2] == ((128, 64) if turned else (64, 128))
        row, column = np.argwhere(frame.image[..., 0] > 128).mean(0) + 0.5 - np.array(frame.image.shape[:2]) / 2
        assert (column, row) == pytest.approx((a * x + c * y, b * x + d * y), abs=0.5)


def square(width, height, pixel_aspect=1):
    """Frames with a square of half their height, once pixels have their shape."""
    image = np.zeros((height, width, 3), np.uint8)
    image[: height // 2, : int(height // 2 / pixel_aspect)] = 255
    return [image] * 12


def square_size(image):
    return (image[..., 0] > 128).any(0).sum(), (image[..., 0] > 128).any(1).sum()


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".ts"])
def test_pixels_become_square_before_the_picture_is_turned(suffix, tmp_path):
    path = encode(tmp_path / f"a{suffix}", square(64, 64, 2), sample_aspect_ratio=Fraction(2))
    if suffix == ".mp4":
        set_matrix(path, 0, 1, -1, 0)
    image = decode(path)[0].image
    assert image.shape[:2] == ((128, 64) if suffix == ".mp4" else (64, 128))
    assert square_size(image) == pytest.approx((32, 32), abs=1)


def test_a_change_of_size_stretches_nobody(tmp_path):
    sizes = [(128, 64, 1), (64, 32, 1), (64, 128, 1), (64, 64, 2), (512, 256, 1)]
    parts = [
        encode(tmp_path / f"{part}.ts", square(*size), sample_aspect_ratio=Fraction(size[2]))
        for part, size in enumerate(sizes)
    ]
    path = join(tmp_path / "all.ts", *parts)
    annotate(path, [], tmp_path / "copy.mp4")
    frames, copies = decode(path), decode(tmp_path / "copy.mp4")
    assert [frame.image.shape[0] for frame in frames] == np.repeat([64, 64, 128, 64, 256], 12).tolist()
    assert len(copies) == 60
    for frame in frames + copies:
        width, height = square_size(frame.image)
        assert abs(width - height) <= 1


@pytest.mark.parametrize(("name", "codec"), [("a.ts", "h264"), ("a.mpg", "mpeg2video"), ("a.h264", "h264")])
def test_interlaced_video_has_no_combs(name, codec, tmp_path):
    images = np.zeros((12, 64, 256, 3), np.uint8)
    for number, image in enumerate(images):  # a bar that moves 8 pixels between fields
        image[0::2, 16 * number : 16 * number + 24] = image[1::2, 16 * number + 8 : 16 * number + 32] = 220
    frames = decode(encode(tmp_path / name, images, codec, options={"flags": "+ildct+ilme", "qmax": "4"}))
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(12) / 25)
    for number, frame in enumerate(frames):
        bar = frame.image[4:-4, :, 0] > 110
        assert np.argwhere(bar)[:, 1].mean() == pytest.approx(16 * number + 16, abs=5)
        assert (bar[1:] != bar[:-1]).sum(1).mean() < (2 if 0 < number < 11 else 9)  # 16 with combs


@pytest.mark.parametrize(
    "tags",
    [{"colorspace": matrix} for matrix in (1, 8, 9, 10, 11, 12, 13, 14)]
    + [{"color_trc": curve, "color_primaries": 9, "colorspace": 9} for curve in (9, 10, 16, 18)],
    ids=str,
)
def test_any_colour_space_is_read(tags, tmp_path):
    path = encode(tmp_path / "a.h264", numbered(5))
    retagged = tmp_path / "b.h264"
    fields = {"colorspace": "matrix_coefficients", "color_trc": "transfer_characteristics"}
    settings = ":".join(f"{fields.get(name, 'colour_primaries')}={value}" for name, value in tags.items())
    with av.open(path) as container:
        editor = av.BitStreamFilterContext(f"h264_metadata={settings}", container.streams.video[0])
        packets = [packet for packet in container.demux() if packet.size]
        retagged.write_bytes(b"".join(bytes(edited) for packet in packets for edited in editor.filter(packet)))
    assert_whole(retagged, 5)


def test_hdr10_is_tone_mapped(tmp_path):
    image = np.zeros((64, 128, 3), np.uint8)
    image[:, :64], image[:, 64:] = round(0.58 * 255), round(0.38 * 255)  # BT.2408's reference white and grey card
    path = encode(tmp_path / "a.mp4", [image] * 3, options={"x264-params": "transfer=smpte2084"})
    white, grey = decode(path)[0].image[32, [32, 96], 1]
    assert white > 220 and 100 < grey < 130


@pytest.mark.parametrize("name", ["12:30.mp4", "concat:a.mp4", "pipe:1.mkv", "100%d.mp4", "a%03d/b?c#d.mp4"])
def test_a_name_is_never_a_protocol_or_a_pattern(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy = (tmp_path / name).relative_to(tmp_path)
    annotate(encode(tmp_path / "source.mp4", numbered(5)), [], copy)
    assert_whole(copy, 5)
    assert os.name != "posix" or copy.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".webm", ".avi", ".ts", ".flv", ".gif", ".ogv", ".h264"])
def test_the_annotated_copy_has_every_frame_in_any_format(suffix, tmp_path):
    frames, boxes = np.array([10, 12]), np.array([(0.0, 50, 30, 60)] * 2)
    label = Label("walker", True, Track("a.avi", 1, frames, frames / 25, boxes, np.empty(0), []))
    source = encode(tmp_path / "a.avi", numbered(30, size=(128, 65)), options=B_FRAMES, pix_fmt="yuv444p")
    annotate(source, [label], copy := tmp_path / f"copy{suffix}")
    assert_whole(copy, 30)
    green = [(frame.image[..., 1] > frame.image[..., 0] + 60.0).sum() > 30 for frame in decode(copy)]
    assert np.flatnonzero(green).tolist() == list(range(6, 17))  # a little before and after, for the frames skipped


@pytest.mark.parametrize("name", ["a.mp4", "a.ts", "a.h264", "a.mjpeg"])
@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile private.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nprivate.ts\n#EXT-X-ENDLIST\n",
    ],
    ids=["concat", "hls"],
)
def test_a_playlist_in_disguise_opens_no_other_file(name, playlist, tmp_path):
    encode(tmp_path / "private.ts", numbered(5))
    (tmp_path / name).write_text(playlist)
    with pytest.raises(GaitfuseError, match=f"{name}: (is not a video|has no picture)"):
        decode(tmp_path / name)


@pytest.mark.parametrize(("name", "codec", "muxer"), [*CONTAINERS, ("a.ts", "h264", {}), ("a.h264", "h264", {})])
def test_a_damaged_file_gives_frames_in_order_or_a_one_line_error(name, codec, muxer, tmp_path):
    rng = np.random.default_rng(0)
    whole = np.fromfile(encode(tmp_path / name, numbered(12), codec, muxer=muxer), np.uint8)
    for _ in range(12):
        damaged = whole.copy()
        damaged[rng.integers(len(whole), size=6)] = rng.integers(256, size=6)
        damaged.tofile(tmp_path / name)
        try:
            seconds = [frame.seconds for frame in decode(tmp_path / name)]
        except GaitfuseError as error:
            assert name in str(error) and "\n" not in str(error)
        else:
            assert seconds[0] == 0 and (np.diff(seconds) > 0).all()
