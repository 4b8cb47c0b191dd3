"""Fetching and loading the front end's models, against a package index of the tests' own."""

import hashlib
import io
import json
import os
import pickle
import subprocess
import sys
import threading
import zipfile
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer

import cv2
import numpy as np
import onnx.parser
import pytest
from helpers import write

from gaitfuse import GaitfuseError
from gaitfuse.acceleration.graph_cache import cached_session
from gaitfuse.video import detector, downloads, package_index

WHEEL = "mediapipe-0.10.21-cp311-cp311-manylinux_2_28_x86_64.whl"


class Index(BaseHTTPRequestHandler):
    """A private mirror, which redirects to its files."""

    def do_GET(self):
        wheel = io.BytesIO()
        with zipfile.ZipFile(wheel, "w") as archive:
            archive.writestr("mediapipe/modules/pose_landmark/pose_landmark_full.tflite", "weights")
        page = f'<a href="../../{WHEEL.replace(".21", ".9")}">old</a><a href="../../{WHEEL}">wanted</a>'
        status, content = {
            "/simple/mediapipe/": (200, page.encode()),
            f"/{WHEEL}": (302, b""),
            "/file": (200, wheel.getvalue()),
        }.get(self.path, (404, b""))
        authorised = self.headers["Authorization"] == f"Basic {b64encode(b'ada:secret').decode()}"
        self.send_response(status if authorised else 403)
        self.send_header("Content-Type", "text/html")
        self.send_header("Location", "/file")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def index_url(monkeypatch, tmp_path):
    """With no pip, and none of this machine's own settings."""
    for name in [name for name in os.environ if name.upper().startswith(("PIP_", "UV_")) or "PROXY" in name.upper()]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GAITFUSE_MODELS", str(tmp_path / "models"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setattr(package_index, "_config_folders", lambda: [tmp_path])
    monkeypatch.setattr(package_index, "_DEFAULT_INDEX", tmp_path.as_uri())
    monkeypatch.setattr(sys, "executable", str(tmp_path / "no-python"))
    with HTTPServer(("127.0.0.1", 0), Index) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://ada:secret@127.0.0.1:{server.server_port}/simple"
        server.shutdown()


@pytest.mark.parametrize("setting", ["PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX", "pip.conf", "uv.toml"])
def test_the_pose_model_comes_from_the_configured_index(setting, index_url, monkeypatch, tmp_path, capfd):
    monkeypatch.setattr(downloads, "_POSE_SHA256", hashlib.sha256(b"weights").hexdigest())
    if setting == "pip.conf":
        monkeypatch.setenv("PIP_CONFIG_FILE", str(write(tmp_path / setting, f"[global]\nindex_url = {index_url}")))
    elif setting == "uv.toml":
        write(tmp_path / "uv/uv.toml", f'[[index]]\nurl = "{index_url}"\ndefault = true')
    else:
        monkeypatch.setenv(setting, f"mirror={index_url}" if setting == "UV_INDEX" else index_url)
    assert downloads.pose_weights().read_bytes() == b"weights"
    assert capfd.readouterr() == ("", "")


def test_a_changed_pose_model_is_refused(index_url, monkeypatch, tmp_path):
    monkeypatch.setenv("PIP_INDEX_URL", index_url)
    with pytest.raises(GaitfuseError, match=r"mediapipe.*checksum"):
        downloads.pose_weights()
    assert not (tmp_path / "models").exists()
    write(tmp_path / "models/pose_landmark_full.tflite", "other")
    with pytest.raises(GaitfuseError, match=r"tflite.*checksum"):
        downloads.pose_weights()


def test_a_failed_fetch_shows_no_password(index_url, monkeypatch, caplog):
    monkeypatch.setenv("PIP_INDEX_URL", index_url.replace("secret", "hunter2"))
    with pytest.raises(GaitfuseError, match="cannot be fetched") as error:
        downloads.pose_weights()
    assert "hunter2" not in f"{error.value}{caplog.text}"


def test_the_detector_is_fetched_without_telemetry(monkeypatch, tmp_path):
    import huggingface_hub
    from huggingface_hub.utils import build_hf_headers

    sent = []
    monkeypatch.setenv("GAITFUSE_MODELS", str(tmp_path))
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "0")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: sent.append(os.environ.copy()))
    downloads.detector_weights()
    assert sent[0]["HF_HUB_DISABLE_TELEMETRY"] == "1" and huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY
    assert "torch" not in build_hf_headers(token=False)["user-agent"]


def test_a_detector_folder_runs_no_code_and_asks_no_hub(index_url, monkeypatch, tmp_path):
    import huggingface_hub
    import transformers

    from gaitfuse.video.detector import DetrDetector

    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], out_features=["stage1"])
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    config = transformers.DetrConfig(backbone_config=backbone, id2label={0: "person", 1: "car"}, **sizes)
    transformers.DetrForObjectDetection(config).save_pretrained(folder := tmp_path / "detector")
    saved = json.loads((folder / "config.json").read_text())
    write(folder / "own.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    requests = []
    monkeypatch.setattr(Index, "do_GET", lambda self: (requests.append(self.path), self.send_error(404)))
    monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", index_url)
    monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", index_url)
    monkeypatch.setattr(transformers.utils.hub, "_hf_api", None, raising=False)

    def load(**changes):
        write(folder / "config.json", saved | changes)
        return DetrDetector(folder, "cpu")

    own_code = {"AutoConfig": "own.Config", "AutoModelForObjectDetection": "own.Model"}
    detector = load(auto_map=own_code, attn_implementation="someone/kernel", _attn_implementation="someone/kernel")
    assert detector(np.zeros((32, 32, 3), np.uint8)).shape[1] == 4
    with pytest.raises(GaitfuseError, match="offline"):
        load(backbone_config=None, backbone="someone/backbone", use_timm_backbone=False)
    with pytest.raises(GaitfuseError, match="has no weights for"):
        load(decoder_layers=2)
    assert not requests and not (tmp_path / "ran").exists()


def overlaps(ones, others):
    """Intersection over union, (one, other)."""
    corners = np.maximum(ones[:, None, :2], others[:, :2]), np.minimum(ones[:, None, 2:], others[:, 2:])
    shared = (corners[1] - corners[0]).clip(0).prod(-1)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(-1) for boxes in (ones, others)]
    return shared / (areas[0][:, None] + areas[1] - shared)


@pytest.fixture(scope="module")
def street():
    """A frame of OpenCV's sample video, with small people, some side by side. The calibration used another frame."""
    capture = cv2.VideoCapture(os.environ.get("GAITFUSE_VTEST", ""))
    if not capture.isOpened():
        pytest.skip("GAITFUSE_VTEST names OpenCV's vtest.avi")
    capture.set(cv2.CAP_PROP_POS_FRAMES, 100)
    return cv2.cvtColor(capture.read()[1], cv2.COLOR_BGR2RGB)


def test_the_quantised_detector_finds_the_people_that_transformers_finds(street, monkeypatch):
    quantised = detector.DetrDetector(device="cpu")
    monkeypatch.setattr(detector, "runs_on_cpu", lambda _: False)
    expected, found = detector.DetrDetector(device="cpu")(street), quantised(street)
    assert len(expected) >= 5 and abs(len(found) - len(expected)) <= 2
    best = overlaps(expected, found).max(1)
    assert (best < 0.75).sum() <= 2 and np.median(best) > 0.92  # both also waver over a signpost and a cone

    np.testing.assert_array_equal(pickle.loads(pickle.dumps(quantised))(street), found)


@pytest.mark.usefixtures("street")
def test_the_detector_loads_neither_torch_nor_transformers():
    script = (
        "import sys, numpy; from gaitfuse.video.detector import DetrDetector;"
        "DetrDetector(device='cpu')(numpy.zeros((1, 40, 3), 'uint8')); print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "onnxruntime" in loaded and not {"torch", "transformers", "huggingface_hub"} & loaded


def test_a_graph_is_made_once_and_again_if_it_is_damaged_or_cannot_be_kept(tmp_path):
    made = []

    def make():
        made.append(True)
        text = '<ir_version: 8, opset_import: ["": 17]> negate (float[1] x) => (float[1] y) { y = Neg(x) }'
        return onnx.parser.parse_model(text).SerializeToString()

    def times_made(path):
        assert cached_session(path, make).run(["y"], {"x": np.ones(1, np.float32)}) == [-1]
        return len(made)

    path = tmp_path / "cache/graph.onnx"
    assert [times_made(path), times_made(path)] == [1, 1]
    path.write_bytes(path.read_bytes()[:20])
    assert [times_made(path), times_made(path)] == [2, 2]
    assert times_made(path / "under a file.onnx") == 3
