"""Each numbered equation of the two method sections, against a transcription in NumPy.

GaitMAFF's equations 1 and 2 are in `test_maps`. Arrays here are one sample: (channel, [time,] height, width).
"""

import itertools

import numpy as np
import pytest
import torch
from helpers import relative_error, scrambled

from gaitfuse import create_model
from gaitfuse.models.blocks import ResidualBlock
from gaitfuse.models.gaitcsf import CFS, SFL, spectrum
from gaitfuse.models.gaitmaff import WFFM, AdaptiveFusion
from gaitfuse.training.losses import contrastive_loss, triplet_loss
from gaitfuse.training.objective import Objective, Sizes
from gaitfuse.training.recipe import Recipe
from gaitfuse.training.soap import Soap


def random(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def array(tensor):
    return tensor.detach().numpy().astype(float)


def run(module, *inputs):
    return array(module.eval()(*(torch.tensor(x, dtype=torch.float32)[None] for x in inputs))[0])


def per_channel(values, like):
    return array(values).reshape(-1, *[1] * (like.ndim - 1))


def convolve(x, layer):
    weight = array(layer.conv.weight)
    if weight.ndim == x.ndim:  # a 2D kernel on each frame
        weight = weight[:, :, None]
    padded = np.pad(x, [(0, 0), *((size // 2,) * 2 for size in weight.shape[2:])])
    out = 0
    for tap in itertools.product(*map(range, weight.shape[2:])):
        window = padded[(slice(None), *(slice(at, at + size) for at, size in zip(tap, x.shape[1:], strict=True)))]
        out = out + np.tensordot(weight[(..., *tap)], window, 1)
    out = out[..., :: layer.stride, :: layer.stride]
    return out if layer.conv.bias is None else out + per_channel(layer.conv.bias, out)


def batch_norm(x, norm):
    mean, variance, scale, shift = (
        per_channel(v, x) for v in (norm.running_mean, norm.running_var, norm.weight, norm.bias)
    )
    return (x - mean) / np.sqrt(variance + 1e-5) * scale + shift


def conv_bn(x, layer):
    return batch_norm(convolve(x, layer), layer.finish.norm)


def relu(x):
    return np.maximum(x, 0)


def leaky(x):
    return np.where(x > 0, x, 0.01 * x)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def maff_3_to_5(silhouettes, maps, fusion):
    added = silhouettes + maps
    reduce, context, restore = fusion.attention
    return added + added * sigmoid(convolve(convolve(convolve(added, reduce), context), restore))


def maff_6(x, wffm, rows):
    whole = convolve(x, wffm.whole)
    regions = np.split(x, np.cumsum(rows)[:-1], 2)
    local = np.concatenate([convolve(region, conv) for region, conv in zip(regions, wffm.regions, strict=True)], 2)
    if wffm.concatenate:
        return leaky(batch_norm(np.concatenate([whole, local]), wffm.finish.norm))
    weighted = whole * per_channel(wffm.global_weight, x) + local * per_channel(wffm.local_weight, x)
    return leaky(batch_norm(weighted, wffm.finish.norm))


def test_gaitmaff_3_to_5_adaptive_fusion():
    fusion, (silhouettes, maps) = scrambled(AdaptiveFusion(8, 4)), random(2, 8, 3, 6, 5)
    assert relative_error(run(fusion, silhouettes, maps), maff_3_to_5(silhouettes, maps, fusion)) < 1e-5


@pytest.mark.parametrize("concatenate", [False, True])
def test_gaitmaff_6_wffm(concatenate):
    wffm, x = scrambled(WFFM(3, 4, [2, 8, 4, 2], concatenate)), random(3, 4, 16, 5)
    assert relative_error(run(wffm, x), maff_6(x, wffm, [2, 8, 4, 2])) < 1e-5


def test_gaitmaff_from_input_to_embedding():
    model = scrambled(create_model("gaitmaff", widths=(4, 4, 6, 6), embedding=5))
    silhouettes, maps = abs(random(1, 3, 64, 44)), abs(random(2, 3, 64, 44))
    stems = leaky(conv_bn(silhouettes, model.stems.silhouettes)), leaky(conv_bn(maps, model.stems.keypoints))
    x = maff_6(maff_3_to_5(*stems, model.fusion), model.backbone[0], [8, 32, 16, 8])
    x = x.reshape(4, 3, 32, 2, 22, 2).max((3, 5))
    x = maff_6(maff_6(x, model.backbone[2], [4, 16, 8, 4]), model.backbone[3], [4, 16, 8, 4]).max(1)
    strips = [strip for count in (1, 2, 4, 8, 16) for strip in np.split(x, count, 1)]
    pooled = [(strip.clip(1e-6) ** 6.5).mean((1, 2)) ** (1 / 6.5) for strip in strips]
    expected = [vector @ weight for vector, weight in zip(pooled, array(model.head.weight), strict=True)]
    assert relative_error(run(model, silhouettes, maps), expected) < 1e-4


PEOPLE = np.array([0, 0, 1, 1, 2, 2, 0, 1])


def maff_8(embeddings, margin):
    losses = []
    for part in embeddings.transpose(1, 0, 2):
        hinges = [
            max(0, np.linalg.norm(part[a] - part[p]) - np.linalg.norm(part[a] - part[n]) + margin)
            for a, p, n in itertools.product(range(len(part)), repeat=3)
            if PEOPLE[a] == PEOPLE[p] != PEOPLE[n]
        ]
        losses.append(sum(hinges) / max(np.count_nonzero(hinges), 1))
    return np.mean(losses)


def test_gaitmaff_8_triplet_loss():
    embeddings = 0.1 * random(8, 3, 5)
    embeddings[1] = embeddings[0]  # a distance of zero, whose root has no finite slope
    tensor = torch.tensor(embeddings, requires_grad=True)
    loss, _ = triplet_loss(tensor, torch.tensor(PEOPLE), 0.2)
    loss.backward()
    assert loss.item() == pytest.approx(maff_8(embeddings, 0.2), rel=1e-4)
    assert tensor.grad.isfinite().all() and tensor.grad.abs().max() < 1


def test_gaitmaff_7_total_loss_and_gaitcsf_3_neck():
    recipe = Recipe(model="gaitmaff", steps=1, loss={"triplet": 0.5, "cross_entropy": 2})
    objective, embeddings = Objective(recipe.loss, Sizes(parts=3, dim=5, classes=4)), random(8, 3, 5)
    norm, classes = objective.cross_entropy_loss.neck.norm, array(objective.cross_entropy_loss.classifier.weight)
    neck = (embeddings - embeddings.mean(0)) / np.sqrt(embeddings.var(0) + 1e-5) * array(norm.weight).reshape(3, 5)
    neck /= np.linalg.norm(neck, axis=-1, keepdims=True)
    logits = 16 * np.einsum("wpd,pdc->wpc", neck, classes / np.linalg.norm(classes, axis=1, keepdims=True))
    targets = 0.9 * np.eye(4)[PEOPLE, None] + 0.1 / 4
    cross_entropy = -(targets * (logits - np.log(np.exp(logits).sum(-1, keepdims=True)))).sum(-1).mean()
    total, _ = objective([torch.tensor(embeddings)], torch.tensor(PEOPLE))
    assert total.item() == pytest.approx(0.5 * maff_8(embeddings, 0.2) + 2 * cross_entropy, rel=1e-4)


def test_contrastive_loss():
    probes, gallery = random(2, 8, 3, 5)
    losses = []
    for row, probe in enumerate(probes):
        others = np.delete(np.arange(8), row)
        weights = np.exp(-(np.linalg.norm(probe - gallery[others], axis=-1).mean(-1) ** 2) / 2)
        losses.append(-np.log(weights / weights.sum())[PEOPLE[others] == PEOPLE[row]].mean())
    found = contrastive_loss(torch.tensor(probes), torch.tensor(gallery), torch.tensor(PEOPLE), 2)
    assert found.item() == pytest.approx(np.mean(losses), rel=1e-4)


def csf_5(x, block):
    shortcut = x if isinstance(block.shortcut, torch.nn.Identity) else conv_bn(x, block.shortcut)
    return relu(conv_bn(relu(conv_bn(x, block.first)), block.second) + shortcut)


def csf_4_to_6(x, trunk):
    (stem, first_layer), later_layers = trunk
    x = relu(conv_bn(x, stem))
    for block in itertools.chain(first_layer, *later_layers):
        x = csf_5(x, block)
    return x


def csf_7_to_11(x, cfs):
    groups = []
    for index, group in enumerate(np.split(x, cfs.groups)):
        w2, a2, w1, a1 = (
            array(v[index]) for v in (cfs.channel_weight, cfs.channel_bias, cfs.spatial_weight, cfs.spatial_bias)
        )
        first, second = np.split(group, 2)
        normalised = (second - second.mean()) / np.sqrt(second.var() + 1e-5)
        spatial = normalised * sigmoid(w1 * normalised + a1)  # 7
        channel = first * sigmoid(w2 * first.mean((1, 2), keepdims=True) + a2)  # 8 and 9
        groups.append(np.concatenate([channel, spatial]))  # 10
    shuffled = [group[channel] for channel in range(len(groups[0])) for group in groups]
    return x + np.array(shuffled)  # 11


def csf_12_to_19(x, sfl):
    frequency = np.abs(np.fft.fft2(x, norm="ortho"))  # 12
    enhanced = relu(conv_bn(relu(conv_bn(frequency, sfl.frequency[0])), sfl.frequency[1]))  # 13 and 14
    spatial = relu(conv_bn(relu(conv_bn(x, sfl.spatial[0])), sfl.spatial[1]))  # 15 and 16
    return sigmoid(conv_bn(np.concatenate([enhanced, spatial]), sfl.modulation)) * x  # 17 to 19


@pytest.mark.parametrize(("outputs", "stride"), [(3, 1), (5, 2)])
def test_gaitcsf_5_residual_block(outputs, stride):
    block, x = scrambled(ResidualBlock(3, outputs, stride)), random(3, 2, 8, 7)
    assert relative_error(run(block, x), csf_5(x, block)) < 1e-5


def test_gaitcsf_7_to_11_cfs():
    cfs, x = scrambled(CFS(24, 4)), random(24, 6, 5)
    assert relative_error(run(cfs, x), csf_7_to_11(x, cfs)) < 1e-5


def test_gaitcsf_12_to_19_sfl():
    sfl, x = scrambled(SFL(8, 2)), random(8, 16, 11)
    assert relative_error(array(spectrum(torch.tensor(x))), np.abs(np.fft.fft2(x, norm="ortho"))) < 1e-5
    assert relative_error(run(sfl, x), csf_12_to_19(x, sfl)) < 1e-5


def test_gaitcsf_1_to_6_from_input_to_embedding():
    model = scrambled(create_model("gaitcsf", widths=(3, 4, 6, 16), embedding=5, sfl_reduction=4))
    silhouettes, maps = abs(random(1, 2, 64, 44)), abs(random(2, 2, 64, 44))
    inputs = {"silhouettes": silhouettes, "keypoints": maps, "stacked": np.concatenate([silhouettes, maps])}  # 2
    branches = [
        csf_12_to_19(
            csf_7_to_11(csf_4_to_6(x, model.trunks[name]).max(1), model.refiners[name][0]), model.refiners[name][1]
        )
        for name, x in inputs.items()
    ]  # 1
    rows = np.concatenate(branches).transpose(1, 0, 2)
    expected = [
        (row.mean(1) + row.max(1)) @ weight for row, weight in zip(rows, array(model.head.weight), strict=True)
    ]  # 3
    assert relative_error(run(model, silhouettes, maps), expected) < 1e-4


def test_soap_is_adam_along_the_principal_axes_of_the_gradients():
    gradients, start = random(25, 3, 3).astype(float), random(3, 3).astype(float)
    weight = torch.nn.Parameter(torch.tensor(start))
    optimizer = Soap([weight], momentum=0.9, weight_decay=0.1)
    optimizer.param_groups[0]["lr"] = 0.01
    expected, mean, square, rows, columns = start, 0, 0, 0, 0
    for step, gradient in enumerate(gradients, 1):
        weight.grad = torch.tensor(gradient)
        optimizer.step()
        rows, columns = 0.99 * rows + gradient @ gradient.T, 0.99 * columns + gradient.T @ gradient
        if step in (1, 2, 3, 20):
            left, right = np.linalg.eigh(rows)[1], np.linalg.eigh(columns)[1]
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * (left.T @ gradient @ right) ** 2
        expected = expected * (1 - 0.01 * 0.1)
        if step <= 3:
            square = np.full((3, 3), square.mean())
        else:
            turned = left.T @ mean @ right / (1 - 0.9**step) / np.sqrt(square / (1 - 0.99**step))
            expected = expected - 0.01 * left @ turned @ right.T
    np.testing.assert_allclose(array(weight), expected, atol=1e-6)


def test_soap_moves_a_vector_at_the_rate_under_a_steady_gradient():
    weight = torch.nn.Parameter(torch.zeros(2))
    optimizer = Soap([weight], momentum=0.9, weight_decay=0)
    optimizer.param_groups[0]["lr"] = 0.01
    for _ in range(13):
        weight.grad = torch.tensor([5.0, -5.0])
        optimizer.step()
    assert weight.tolist() == pytest.approx([-0.1, 0.1], rel=1e-4)  # the first three steps only warm up its statistics
