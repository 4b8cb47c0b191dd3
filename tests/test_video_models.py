"""Fetching and loading the front end's models, against a package index of the tests' own."""

import hashlib
import io
import json
import os
import sys
import threading
import zipfile
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from helpers import write

from gaitfuse import GaitfuseError
from gaitfuse.video import downloads, package_index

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
