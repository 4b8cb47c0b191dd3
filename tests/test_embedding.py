"""The fast paths against the plain modules."""

import copy
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import assert_embeds_as_plain, plain_embedding, relative_error, scrambled, walk_of_length, write
from torch import nn

from gaitfuse import GaitfuseError, Recognizer, Walk, create_model, list_models
from gaitfuse.acceleration.inference import fuse
from gaitfuse.acceleration.training import use_kernels
from gaitfuse.errors import GaitfuseWarning
from gaitfuse.inference import default_engine
from gaitfuse.inference.default_engine import DefaultEngine
from gaitfuse.inference.engines import TapeEngine
from gaitfuse.inference.export import export_onnx
from gaitfuse.inference.recognizer import model_path
from gaitfuse.inference.snapshot import Snapshot
from gaitfuse.kernels import bfloat16
from gaitfuse.kernels.memory import allocate, memory_pool
from gaitfuse.kernels.vector import LANES
from gaitfuse.models.blocks import Conv
from gaitfuse.models.file import load_model, model_fingerprint
from gaitfuse.models.gaitmaff import WFFM
from gaitfuse.models.structure import frozen_copy

SMALL_EXPORT = Path(__file__).parent / "formats/v1-models/every-flag.onnx"
SMALL = {"widths": (16, 16, 24, 32), "stem_stride": 2, "strips": 4, "embedding": 8}
VARIANTS = [
    ("gaitmaff-lite", {}),
    ("gaitmaff-lite", {"widths": (6, 10, 12), "fusion": "concatenate", "temporal_pooling": "mean"}),
    ("gaitflex", {"mirror": True, "sfl": True}),
    ("gaitbridge", {"mirror": True, "stem_stride": 2, "widths": (16, 16), "blocks": (1,), "strips": 4, "context": 8}),
    ("gaitbase", SMALL),
    ("deepgaitv2", SMALL | {"block": "3d"}),
    ("skeletongait++", SMALL),
]


def assorted(walks, model):
    chosen = [walk_of_length(walks[start:], frames) for start, frames in enumerate((1, 2, 17, 141))]
    if model.card.spec.either_input:
        chosen += [replace(chosen[2], keypoints=None), replace(chosen[3], silhouettes=None)]
    return chosen


def tape_engine(model, frames, half=False):
    """The GPU's path, on the CPU."""
    return TapeEngine(Snapshot.of(model), torch.device("cpu"), half, frames)


@pytest.mark.parametrize("name", list_models())
def test_every_model_embeds_as_its_plain_module_and_is_left_unchanged(name, walks):
    model = scrambled(create_model(name))
    before, recognizer = copy.deepcopy(model.state_dict()), Recognizer(model, "cpu")
    assert model.training and all(torch.equal(before[key], value) for key, value in model.state_dict().items())
    assert_embeds_as_plain(recognizer, model, [walk_of_length(walks, 13)])


@pytest.mark.parametrize(("name", "overrides"), VARIANTS)
@pytest.mark.parametrize("engine", ["kernels", "tape"])
def test_walks_of_any_length_are_embedded_whole(name, overrides, engine, walks):
    model = scrambled(create_model(name, **overrides))
    recognizer = Recognizer(tape_engine(model, frames=64) if engine == "tape" else model, "cpu")
    assert_embeds_as_plain(recognizer, model, assorted(walks, model))


@pytest.mark.parametrize("name", ["gaitmaff-lite", "gaitcsf-lite"])
def test_bfloat16_on_the_cpu_is_close_where_it_is_native_and_exact_elsewhere(name, walks):
    model = scrambled(create_model(name))
    exact, half = (Recognizer(model, "cpu", precision).embed(walks[:2]) for precision in ("float32", "bfloat16"))
    error = relative_error(half, exact)
    assert 1e-5 < error < 0.02 if bfloat16.IS_NATIVE else error == 0


def test_bfloat16_stays_close(walks):
    model = scrambled(create_model("gaitmaff-lite"))
    engine = tape_engine(model, 48, half=True)
    assert_embeds_as_plain(
        Recognizer(engine),
        model,
        [Walk(walk.silhouettes[:20], walk.keypoints[:20]) for walk in walks[:2]],
        tolerance=0.03,
    )


@pytest.mark.parametrize("name", ["gaitmaff-lite", "gaitcsf-lite", "gaitbridge"])
def test_the_compiler_captures_the_tape_s_network_whole_and_once(name, walks):
    model = scrambled(create_model(name))
    engine = tape_engine(model, frames=32)
    graphs = []

    def backend(graph, _inputs):
        graphs.append(graph)
        return graph

    engine._features = torch.compile(engine._features, backend=backend, fullgraph=True, dynamic=False)
    assert_embeds_as_plain(Recognizer(engine), model, [walk_of_length(walks, frames) for frames in (5, 9, 40)])
    assert len(graphs) == 1


def test_a_walk_s_embedding_depends_on_no_other(walks):
    recognizer = Recognizer(create_model("gaitmaff-lite"), "cpu")
    np.testing.assert_array_equal(recognizer.embed(walks[:3])[1], recognizer.embed(walks[1:2])[0])


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_does_not_grow_with_the_walk():
    script = """
import numpy as np, gaitfuse
recognizer = gaitfuse.Recognizer(gaitfuse.create_model("gaitmaff-lite"), "cpu")
walk = gaitfuse.Walk(np.full((3000, 64, 44), 9, np.uint8), np.random.rand(3000, 17, 3))
for frames in (360, 3000):
    recognizer.embed([gaitfuse.Walk(walk.silhouettes[:frames], walk.keypoints[:frames])])
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    short, long = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    assert long - short < 40_000  # kB; the inputs alone would take 100,000 as floats


def test_recycled_memory_is_never_in_use():
    with memory_pool():
        first = torch.from_numpy(allocate(1 << 16)[5:])
        address = first.data_ptr() - 20
        assert allocate(1 << 16).ctypes.data != address
        del first
        assert allocate(1 << 16).ctypes.data == address


def gradients(model, *inputs):
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    out = model(*inputs)
    (out * torch.randn(out.shape, generator=torch.Generator().manual_seed(0))).sum().backward()
    return [out.detach(), *(tensor.grad for tensor in (*inputs, *model.parameters())), *model.buffers()]


def assert_same_gradients(fast, plain, inputs):
    for found, expected in zip(gradients(fast, *inputs), gradients(plain, *inputs), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4 * max(float(expected.abs().max()), 1))


@pytest.mark.parametrize(
    ("layer", "shapes"),
    [
        (lambda: Conv(16, 48), [(2, 16, 3, 9, 6), (2, 48, 3, 9, 6)]),
        (lambda: Conv(32, 32, span=3, slope=0.01), [(2, 32, 5, 8, 11)]),
        (lambda: Conv(16, 16, slope=None).eval(), [(3, 16, 5, 7)]),
        (lambda: Conv(3, 16, span=3, stride=2), [(2, 3, 2, 9, 7)]),
        (lambda: Conv(16, 5, 1, norm=False, bias=True), [(2, 16, 2, 4, 3)]),
        (lambda: Conv(16, 32, stride=2), [(1, 16, 3, 32, 21)]),
        (lambda: Conv(64, 48, 1, stride=2), [(5, 64, 7, 6)]),
        (lambda: Conv(6, 16, 1, stride=2), [(12, 6, 32, 22)]),
        (lambda: Conv(2, 2, 1, stride=2), [(12, 2, 32, 22)]),
        (lambda: Conv(48, 64, 1), [(1, 48, 11, 10)]),
        (lambda: WFFM(16, 32, [2, 8, 5, 1], False), [(2, 16, 3, 16, 6)]),
        (lambda: WFFM(16, 16, [4, 4], True), [(1, 16, 4, 8, 11)]),
    ],
)
def test_each_layer_s_gradients_and_statistics(layer, shapes):
    torch.manual_seed(0)
    plain, inputs = scrambled(layer()), [torch.randn(shape) + 1 for shape in shapes]
    use_kernels(fast := copy.deepcopy(plain))
    assert_same_gradients(fast, plain, inputs)


class Negated(nn.Conv2d):
    def forward(self, x):
        return -super().forward(x)


def block_with(conv=None, norm=None, slope=0.0, span=1):
    block = Conv(16, 16, span=span, slope=slope)
    block.conv, block.finish.norm = conv or block.conv, norm or block.finish.norm
    return block


def wffm_with(conv):
    wffm = WFFM(16, 16, [4, 5], False)
    wffm.regions[1].conv = conv
    return wffm


def with_hook(block, path):
    block.get_submodule(path).register_forward_hook(lambda _layer, _inputs, out: out + 1)
    return block


ODD_LAYERS = {
    "plain": lambda: nn.Conv3d(16, 16, 3, groups=16),
    "grouped": lambda: block_with(nn.Conv2d(16, 16, 3, padding=1, groups=4)),
    "dilated": lambda: block_with(nn.Conv2d(16, 16, 3, padding=1, dilation=2)),
    "unpadded": lambda: block_with(nn.Conv2d(16, 16, 3)),
    "same": lambda: block_with(nn.Conv2d(16, 16, 3, padding="same")),
    "reflected": lambda: block_with(nn.Conv2d(16, 16, 3, padding=1, padding_mode="reflect")),
    "even kernel": lambda: block_with(nn.Conv2d(16, 16, 2, padding=1)),
    "oblong kernel": lambda: block_with(nn.Conv2d(16, 16, (1, 3), padding=(0, 1))),
    "uneven strides": lambda: block_with(nn.Conv2d(16, 16, 3, (2, 1), 1)),
    "stride in time": lambda: block_with(nn.Conv3d(16, 16, 3, 2, 1), span=3),
    "large kernel": lambda: Conv(16, 16, 5, stride=3),
    "long span": lambda: Conv(16, 16, span=5),
    "subclass": lambda: block_with(Negated(16, 16, 3, padding=1)),
    "weight norm": lambda: block_with(nn.utils.parametrizations.weight_norm(nn.Conv2d(16, 16, 3, padding=1))),
    "not affine": lambda: block_with(norm=nn.BatchNorm2d(16, affine=False)),
    "no statistics": lambda: block_with(norm=nn.BatchNorm2d(16, track_running_stats=False)),
    "cumulative statistics": lambda: block_with(norm=nn.BatchNorm2d(16, momentum=None)),
    "instance norm": lambda: block_with(norm=nn.InstanceNorm2d(16, affine=True, track_running_stats=True)),
    "group norm": lambda: block_with(norm=nn.GroupNorm(4, 16)),
    "steep slope": lambda: block_with(slope=2.0),
    "hooked convolution": lambda: with_hook(block_with(), "conv"),
    "hooked norm": lambda: with_hook(block_with(), "finish.norm"),
    "region with a bias": lambda: wffm_with(nn.Conv3d(16, 16, 3, padding=1)),
    "grouped region": lambda: wffm_with(nn.Conv3d(16, 16, 3, padding=1, groups=2, bias=False)),
}


@pytest.mark.parametrize("name", ODD_LAYERS)
def test_the_kernels_take_only_what_they_compute_rightly(name):
    torch.manual_seed(0)
    plain, x = scrambled(ODD_LAYERS[name]()), torch.randn(2, 16, 4, 9, 7)
    use_kernels(fast := copy.deepcopy(plain))
    assert_same_gradients(fast, plain, [x])
    fuse(fused := frozen_copy(plain))
    assert relative_error(fused(x), plain.eval()(x).detach()) < 1e-4


def test_a_shortcut_may_broadcast_and_a_wrong_width_is_refused():
    plain, inputs = scrambled(Conv(16, 16)), [torch.randn(2, 16, 9, 7), torch.randn(1, 16, 1, 1)]
    use_kernels(fast := copy.deepcopy(plain))
    assert_same_gradients(fast, plain, inputs)
    fuse(fused := frozen_copy(plain))
    assert relative_error(fused(*inputs), plain.eval()(*inputs).detach()) < 1e-4
    for layer in (fast, fused):
        with pytest.raises(RuntimeError, match="channels"):
            layer(torch.randn(2, 8, 9, 7))


@pytest.fixture(params=["kernels", "whole walks", "tape", "onnx", "gei"])
def any_recognizer(request):
    if request.param in ("onnx", "gei"):
        return Recognizer.load("gei" if request.param == "gei" else SMALL_EXPORT)
    model = scrambled(create_model("gaitmaff-lite", widths=(4, 4, 4), embedding=4))
    if request.param == "whole walks":
        model.gem.pyramid = model.gem.pyramid[::-1]
    return Recognizer(tape_engine(model, 16) if request.param == "tape" else model, "cpu")


def test_a_recognizer_is_shared_between_threads_and_pickled(any_recognizer, walks):
    clips = [walk_of_length(walks[start:], 2 + start) for start in range(8)] * 3
    expected = any_recognizer.embed(clips)
    with ThreadPoolExecutor(8) as pool:
        assert relative_error(np.concatenate(list(pool.map(any_recognizer.embed, clips))), expected) < 1e-5
    restored = pickle.loads(pickle.dumps(any_recognizer))
    assert relative_error(restored.embed(clips), expected) < 1e-5
    assert restored.fingerprint == any_recognizer.fingerprint


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_an_export_runs_and_is_freed_in_a_forked_child():
    script = """
import os, signal, sys, numpy as np, gaitfuse
recognizer, walk = gaitfuse.Recognizer.load(sys.argv[1]), gaitfuse.Walk(np.full((40, 64, 44), 9, np.uint8))
expected = recognizer.embed(walk)
if os.fork() == 0:
    signal.alarm(60)
    np.testing.assert_allclose(recognizer.embed(walk), expected, atol=1e-5)
    del recognizer
else:
    assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", script, SMALL_EXPORT], check=True)


@pytest.mark.parametrize("name", ["gaitmaff", "gaitcsf"])
def test_whole_networks_gradients(name):
    torch.manual_seed(0)
    plain, inputs = create_model(name), (torch.rand(3, 1, 3, 64, 44), torch.rand(3, 2, 3, 64, 44))
    use_kernels(fast := copy.deepcopy(plain))
    for model in (fast, plain):
        model(*inputs).square().sum().backward()
    found, expected = (torch.cat([weight.grad.flatten() for weight in model.parameters()]) for model in (fast, plain))
    assert relative_error(found, expected) < 1e-3


@pytest.mark.skipif(LANES == 8, reason="the other tests run on eight lanes here")
def test_the_kernels_with_the_vectors_of_other_processors(tmp_path):
    """A generic target gives the eight lanes and six rows that AVX2 and Arm get."""
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    tests = f"{Path(__file__)}::test_each_layer_s_gradients_and_statistics"
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--no-header", "-o", "verbosity_test_cases=-1", tests],
        env=environment,
        check=True,
        capture_output=True,
    )


def test_another_alignment_is_converted_aloud(walk):
    model = create_model("gaitcsf-lite")
    model.card = model.card.updated(alignment="opengait")
    shifted = replace(walk, silhouettes=np.roll(walk.silhouettes, 3, 2))
    with pytest.warns(GaitfuseWarning, match="alignment='opengait'"):
        converted = Recognizer(model).embed([walk, shifted])
    as_given = Recognizer(model).embed([replace(each, alignment=None) for each in (walk, shifted)])
    assert relative_error(*converted) < relative_error(*as_given) / 3


def test_a_missing_modality_is_named(walk):
    with pytest.raises(GaitfuseError, match="has no keypoints, which gaitmaff-lite needs"):
        Recognizer(create_model("gaitmaff-lite")).embed([replace(walk, keypoints=None)])
    with pytest.raises(GaitfuseError, match="has no silhouettes, which gei needs"):
        Recognizer.load("gei").embed([replace(walk, silhouettes=None)])


@pytest.mark.parametrize(("name", "overrides"), [*VARIANTS, ("gaitcsf-lite", {})])
def test_exported_models_take_any_number_of_frames(name, overrides, walks, tmp_path):
    model = scrambled(create_model(name, **overrides))
    export_onnx(model, tmp_path / "model.onnx")
    recognizer = Recognizer.load(tmp_path / "model.onnx")
    assert_embeds_as_plain(recognizer, model, assorted(walks, model))
    assert recognizer.fingerprint == Recognizer(model).fingerprint


def test_an_exported_model_needs_neither_torch_nor_gaitfuse(model_file, cli, tmp_path):
    assert cli("model", "export", model_file, tmp_path / "model.onnx").status == 0
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()
    script = """
import sys, numpy as np, onnxruntime, gaitfuse
walk = gaitfuse.Walk(np.random.randint(0, 255, (9, 64, 44), np.uint8), np.random.rand(9, 17, 3))
ours = gaitfuse.Recognizer.load(sys.argv[1]).embed([walk])
assert "torch" not in sys.modules
inputs = walk.silhouettes[None] / np.float32(255), gaitfuse.skeleton_maps(walk.keypoints).swapaxes(0, 1)
feed = {name: np.stack([clip] * 3) for name, clip in zip(("silhouettes", "maps"), inputs)}
bare = onnxruntime.InferenceSession(sys.argv[1]).run(["embedding"], feed)[0]
np.testing.assert_allclose(bare[2], ours[0], atol=1e-5)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "model.onnx"], check=True)


EMBED_WITH_THE_DEFAULT = """
import pickle, sys, gaitfuse
recognizer = pickle.loads(pickle.dumps(gaitfuse.Recognizer.load("default", "cpu")))
embeddings = recognizer.embed(pickle.load(sys.stdin.buffer))
pickle.dump((embeddings, recognizer.fingerprint, recognizer.card, "torch" in sys.modules), sys.stdout.buffer)
"""


def test_the_default_model_needs_torch_only_the_first_time(walks, tmp_path):
    model = load_model(model_path("default"))
    clips = [walk_of_length(walks, frames) for frames in (1, 7, 75)]
    clips += [replace(clip, **{absent: None}) for clip in clips[1:] for absent in ("silhouettes", "keypoints")]
    for first_time in (True, False):
        printed = subprocess.check_output(
            [sys.executable, "-c", EMBED_WITH_THE_DEFAULT],
            input=pickle.dumps(clips),
            env=os.environ | {"GAITFUSE_MODELS": str(tmp_path)},
        )
        embeddings, fingerprint, card, loaded_torch = pickle.loads(printed)
        assert (fingerprint, card, loaded_torch) == (model_fingerprint(model), Recognizer(model).card, first_time)
    for found, clip in zip(embeddings, clips, strict=True):
        assert relative_error(found, plain_embedding(model, clip)) < 1e-5


def test_the_default_model_falls_back_on_the_kernels(walk, tmp_path, monkeypatch):
    path, expected = model_path("default"), Recognizer.load("default", "cpu").embed(walk)
    monkeypatch.setenv("GAITFUSE_MODELS", str(write(tmp_path / "a file", "")))
    assert DefaultEngine.open(path) is None

    monkeypatch.setenv("GAITFUSE_MODELS", str(tmp_path))
    recognizer = Recognizer(DefaultEngine.open(path))
    (graph,) = tmp_path.glob("*/silhouettes-and-keypoints.onnx")
    graph.write_bytes(graph.read_bytes()[:1000])
    np.testing.assert_array_equal(recognizer.embed(walk), expected)

    monkeypatch.setattr(default_engine, "_MANY_WALKS", 2)
    monkeypatch.setattr(default_engine, "embed_in_windows", lambda *_: pytest.fail("a large job runs on the kernels"))
    recognizer = Recognizer(DefaultEngine.open(path))
    assert recognizer.embed([walk] * 2).shape == (2, *recognizer.shape)
    assert recognizer.feature_map(walk).ndim == 3
