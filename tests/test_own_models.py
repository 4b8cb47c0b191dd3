"""Plain modules as registered models: every engine and file must give exactly their `forward`."""

import json
import subprocess
import sys
from dataclasses import replace
from typing import Literal

import numpy as np
import pytest
import torch
from helpers import assert_embeds_as_plain, plain_embedding, relative_error, scrambled, walk_of_length
from safetensors.torch import load_file, save_file
from torch import nn

from gaitfuse import GaitfuseError, PooledModel, Recognizer, create_model, list_models, register_model
from gaitfuse.inference.engines import make_engine
from gaitfuse.inference.export import export_onnx
from gaitfuse.models.blocks import Conv
from gaitfuse.models.file import load_model, save_model
from gaitfuse.models.gaitcsf import GaitCSF
from gaitfuse.models.registry import MODELS

TINY_CSF = {"widths": (16, 16, 16, 16), "blocks": (0, 1, 1, 1), "stem_stride": 2, "strips": 2, "embedding": 4}


class Attention(nn.Module):
    """LayerNorm only, depthwise and dilated convolutions, and attention over time."""

    def __init__(self, width: int = 4, heads: Literal[1, 2] = 2, strides=(4, 2), activation=nn.GELU):
        super().__init__()
        assert isinstance(strides, tuple)
        self.config = "its own"
        self.frames = nn.Sequential(
            nn.Conv2d(1, width, 4, strides[0]),
            activation(),
            nn.Conv2d(width, width, 3, strides[1], dilation=2, groups=width),
        )
        self.linear, self.norm = nn.Linear(width * 24, 8), nn.LayerNorm(8)
        self.attention = nn.TransformerEncoderLayer(8, heads, 8, batch_first=True)

    def forward(self, silhouettes, maps):
        assert maps is None
        batch, _, time, height, width = silhouettes.shape
        frames = self.frames(silhouettes.view(batch * time, 1, height, width)).view(batch, time, -1)
        return self.attention(self.norm(self.linear(frames))).mean(1).view(batch, 2, 4)


class OddState(nn.Module):
    """Tied weights, a lazy layer, and random tensors that `state_dict` leaves out."""

    def __init__(self, depth: int = 1, table: int = 3):
        super().__init__()
        self.first, self.second, self.third = nn.LazyLinear(6), nn.Linear(6, 6), nn.Linear(6, 6)
        self.third.weight = self.second.weight
        self.register_buffer("offset", torch.randn(6), persistent=False)
        self.register_buffer("order", torch.randperm(6))
        self.gain = torch.rand(6) + 1
        self.rates = torch.linspace(1, 2, 3).tolist()
        self.table_sum = (torch.arange(table)[:, None] * torch.arange(table)).sum().item()
        self.rest = nn.Sequential(*(nn.Linear(6, 6) for _ in range(depth)))

    def forward(self, silhouettes, maps):
        clips = torch.cat([silhouettes, maps], 1)
        rows = nn.AdaptiveAvgPool3d((None, 5, 3))(clips).transpose(1, 2).flatten(2)
        frames = self.third(self.second(self.first(rows) + self.offset).tanh())[..., self.order] * self.gain
        return self.rest(nn.AdaptiveMaxPool1d(2)(frames.cumsum(1).mT).mean(2) * self.rates[1])[:, None]


class Joints(nn.Module):
    def __init__(self):
        super().__init__()
        self.temporal = nn.Conv1d(51, 6, 3, padding=2, dilation=2)

    def forward(self, silhouettes, keypoints):
        return self.temporal(keypoints.flatten(2).mT / 100).square().mean(2).view(-1, 2, 3)


class Windowed(PooledModel):
    def __init__(self):
        super().__init__("mean")
        self.temporal, self.block = nn.Conv3d(2, 2, (5, 4, 4), (1, 4, 4), (2, 0, 0)), Conv(2, 16, stride=2)

    def frame_features(self, silhouettes, maps):
        return [self.block(self.temporal(maps))]

    def project(self, feature_map):
        return feature_map.mean(3).mT


class OtherPooling(GaitCSF):
    def over_time(self, features):
        return features.amax(2) + features.mean(2)


class OtherForward(GaitCSF):
    def forward(self, silhouettes, maps):
        return super().forward(silhouettes - silhouettes.mean(2, keepdim=True), maps)


class Branching(Joints):
    def forward(self, silhouettes, keypoints):
        return super().forward(silhouettes, keypoints) * (2 if keypoints.shape[1] > 40 else 1)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    list_models()
    monkeypatch.setattr(MODELS, "_entries", dict(MODELS._entries))
    register_model("attention", inputs="silhouettes")(Attention)
    register_model("odd-state")(OddState)
    register_model("joints", inputs="raw_keypoints")(Joints)
    register_model("windowed", inputs="keypoints", map_style="opengait", temporal_radius=2)(Windowed)
    for name, kind in (("other-pooling", OtherPooling), ("other-forward", OtherForward)):
        register_model(name, inputs="silhouettes", temporal_radius=0, defaults=TINY_CSF)(kind)


@pytest.fixture(scope="module")
def lengths(walks):
    return [walk_of_length(walks, frames) for frames in (1, 9, 141)]


def assert_every_engine_gives_forward(model, walks):
    for tape in (False, True):
        engine = make_engine(model, torch.device("cpu"), half=False, tape=tape, frames=64)
        assert_embeds_as_plain(Recognizer(engine), model, walks)


@pytest.mark.parametrize("name", ["attention", "odd-state", "joints", "windowed", "other-pooling", "other-forward"])
def test_a_module_is_embedded_and_stored_exactly(name, lengths, tmp_path):
    model = scrambled(create_model(name))
    assert model.training and type(model) is MODELS[name].constructor
    assert_every_engine_gives_forward(model, lengths)
    save_model(model, tmp_path / "model.safetensors")
    loaded = Recognizer.load(tmp_path / "model.safetensors", "cpu")
    assert_embeds_as_plain(loaded, model, lengths[1:2], tolerance=1e-6)
    assert loaded.fingerprint == Recognizer(model).fingerprint


@pytest.mark.parametrize("name", ["attention", "odd-state", "joints", "windowed"])
def test_an_export_runs_without_its_plug_in(name, lengths, tmp_path):
    model = scrambled(create_model(name))
    export_onnx(model, tmp_path / "model.onnx")
    del MODELS._entries[name]
    assert_embeds_as_plain(Recognizer.load(tmp_path / "model.onnx"), model, lengths)
    assert b".py" not in (tmp_path / "model.onnx").read_bytes()


def test_an_export_that_would_differ_is_refused(tmp_path):
    register_model("branching", inputs="raw_keypoints")(Branching)
    with pytest.raises(GaitfuseError, match=r"model branching: .*ONNX"):
        export_onnx(create_model("branching"), tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.register_forward_hook(lambda _layer, _inputs, out: out[:, :1] * 2),
        lambda model: model.trunks.silhouettes[0][0].register_forward_hook(lambda _layer, _inputs, x: x.cumsum(2)),
        lambda model: model.trunks.silhouettes[0][0].conv.register_forward_hook(lambda _layer, _inputs, x: -x),
        lambda model: setattr(model.trunks.silhouettes[0][0].conv, "padding_mode", "circular"),
        lambda model: model.trunks.silhouettes.append(nn.Conv3d(16, 16, (5, 1, 1), padding=(2, 0, 0))),
        lambda model: setattr(model.over_time, "forward", lambda features: features.std(2)),
        lambda model: setattr(model, "__class__", OtherPooling),
    ],
)
def test_our_own_model_is_run_as_it_was_changed(change, lengths):
    model = scrambled(create_model("gaitcsf", inputs="silhouettes", **TINY_CSF))
    before = Recognizer(model).fingerprint
    change(model)
    assert_every_engine_gives_forward(model, lengths[2:])
    assert Recognizer(model).fingerprint != before


def test_every_tensor_counts_in_the_fingerprint():
    model = create_model("odd-state")
    fingerprints = {Recognizer(model).fingerprint}
    for tensor in (model.order, model.offset, model.gain):
        tensor.copy_(tensor.flip(0))
        fingerprints.add(Recognizer(model).fingerprint)
    assert len(fingerprints) == 4


def test_tied_weights_stay_tied(tmp_path):
    save_model(create_model("odd-state"), tmp_path / "model.safetensors")
    model = load_model(tmp_path / "model.safetensors")
    assert model.second.weight is model.third.weight


def test_a_missing_raw_joint_is_zeros(walk):
    recognizer, not_a_number, unseen = Recognizer(create_model("joints")), walk.keypoints.copy(), walk.keypoints.copy()
    not_a_number[:, 4], unseen[:, 4] = np.nan, 0
    assert relative_error(*recognizer.embed([replace(walk, keypoints=each) for each in (not_a_number, unseen)])) == 0


def test_keyword_arguments_are_checked_and_recorded(cli):
    model = create_model("attention", width=6, strides=[4, 2])
    assert model.card.architecture == {"width": 6, "heads": 2, "strides": [4, 2]}
    assert (model.card.spec.shape, model.config) == ((2, 4), "its own")
    for overrides, message in [({"heads": 3}, "heads: Input should be 1 or 2"), ({"depth": 1}, "unknown key 'depth'")]:
        with pytest.raises(GaitfuseError, match=message):
            create_model("attention", **overrides)
    assert "attention" in cli("model", "list", "--json").json["architectures"]
    info = cli("model", "info", "joints", "--json").json
    assert (info["inputs"], info["embedding"], info["flops_per_frame"]) == ("raw keypoints", [2, 3], 2 * 51 * 6 * 3)


def test_mistakes_in_a_plug_in_are_named():
    class Flat(Joints):
        def forward(self, silhouettes, keypoints):
            return super().forward(silhouettes, keypoints).flatten(1)

    register_model("flat", inputs="raw_keypoints")(Flat)
    register_model("no-stages", inputs="raw_keypoints", temporal_radius=2)(Joints)
    register_model("small-radius", inputs="keypoints", temporal_radius=1)(Windowed)
    for mistake, message in [
        (lambda: Recognizer(create_model("small-radius")), "beyond `temporal_radius=1`"),
        (lambda: create_model("flat"), r"\(batch, parts, dim\), and gave \(1, 6\)"),
        (lambda: create_model("no-stages"), "must be a PooledModel"),
        (lambda: register_model("x", inputs="rgb"), "`inputs` is one of"),
        (lambda: register_model("gaitcsf")(Joints), "already registered"),
        (lambda: register_model("default"), "already taken"),
        (lambda: register_model(Joints), "needs a name"),
        (lambda: Recognizer(Joints()), "create_model"),
    ]:
        with pytest.raises(GaitfuseError, match=message):
            mistake()


def with_card(model, path, **changes):
    save_model(model, path)
    save_file(load_file(path), path, {"gaitfuse": json.dumps(model.card.model_dump(mode="json") | changes)})
    return path


def test_a_file_without_its_plug_in_is_refused_and_imports_nothing(cli, tmp_path, monkeypatch):
    (tmp_path / "bait.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("bait", "bait.Model", str(tmp_path / "bait.py")):
        error = cli("model", "info", with_card(create_model("joints"), tmp_path / "model.safetensors", name=name)).error
        assert repr(name) in error and "load the plug-in" in error


@pytest.mark.parametrize(
    ("name", "architecture"),
    [("attention", {"width": 10**9}), ("odd-state", {"depth": 10**9}), ("odd-state", {"table": 10**6})],
)
def test_a_file_cannot_ask_for_unbounded_memory(name, architecture, tmp_path):
    with pytest.raises(GaitfuseError, match="far more memory"):
        load_model(with_card(create_model(name), tmp_path / "model.safetensors", architecture=architecture))


def test_a_file_is_refused_once_its_plug_in_takes_other_maps(tmp_path):
    save_model(create_model("windowed"), tmp_path / "model.safetensors")
    register_model("windowed", inputs="keypoints")(Windowed)
    with pytest.raises(GaitfuseError, match="trained with map_style opengait"):
        load_model(tmp_path / "model.safetensors")


def test_an_export_needs_no_torch_and_loads_onnx_runtime_without_telemetry(walk, tmp_path):
    model = create_model("joints")
    export_onnx(model, tmp_path / "model.onnx")
    np.save(tmp_path / "keypoints.npy", walk.keypoints)
    script = """
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
def check(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
sys.addaudithook(check)
import numpy as np, gaitfuse
print(gaitfuse.Recognizer.load("model.onnx").embed(gaitfuse.Walk(keypoints=np.load("keypoints.npy")))[0].tolist())
assert "torch" not in sys.modules
"""
    found = json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
    assert relative_error(found, plain_embedding(model, walk)) < 1e-4
