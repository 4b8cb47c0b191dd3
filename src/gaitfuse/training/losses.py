"""Our own losses. Embeddings are (walk, part, dim), and everything here is float32."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from gaitfuse.models.blocks import Neck, PartLinear
from gaitfuse.training.registry import register_loss


def part_distances(one: Tensor, other: Tensor) -> Tensor:
    """(part, one, other), with a gradient of zero where a distance is zero."""
    centre = one.mean(0).detach()  # centre first, to limit rounding error in |a|² + |b|² − 2ab
    one, other = (one - centre).transpose(0, 1), (other - centre).transpose(0, 1)
    squares = one.square().sum(-1)[:, :, None] + other.square().sum(-1)[:, None] - 2 * one @ other.mT
    return squares.clamp(min=1e-12).sqrt()


@register_loss("triplet")
def triplet_loss(
    embeddings: Tensor, labels: Tensor, margin: NonNegativeFloat = 0.2
) -> tuple[Tensor, dict[str, Tensor]]:
    """GaitMAFF's equation 8 over every triplet, averaged for each part over the active ones; and their share."""
    distances = part_distances(embeddings, embeddings)
    distances = distances * (1 - torch.eye(len(labels), device=labels.device))
    same = labels[:, None] == labels
    anchors, positives = same.nonzero(as_tuple=True)
    negatives = ~same[anchors]  # (pair, walk)
    hinges = (margin + distances[:, anchors, positives, None] - distances[:, anchors]).relu() * negatives
    active = (hinges > 0).sum((1, 2))
    loss = (hinges.sum((1, 2)) / active.clamp(min=1)).mean()
    return loss, {"active_triplets": active.float().mean() / negatives.sum()}


@register_loss("cross_entropy")
class CrossEntropyLoss(nn.Module):
    """A cosine classifier for each part, behind a BNNeck. Neither is part of the trained model."""

    def __init__(
        self,
        parts: int,
        dim: int,
        classes: int,
        smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.1,
        scale: PositiveFloat = 16.0,
    ) -> None:
        super().__init__()
        self.neck, self.classifier = Neck(parts, dim), PartLinear(parts, dim, classes)
        self.smoothing, self.scale = smoothing, scale

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        classes = functional.normalize(self.classifier.weight, dim=1)
        logits = self.scale * torch.einsum("wpd,pdc->wpc", self.neck(embeddings), classes).flatten(0, 1)
        targets = labels.repeat_interleave(embeddings.shape[1])
        return functional.cross_entropy(logits, targets, label_smoothing=self.smoothing)


def contrastive_loss(probes: Tensor, gallery: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """The cross-entropy of picking each walk's own person from the other walks, by a softmax over distances."""
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    positives = (labels[:, None] == labels) & ~itself
    logits = (-part_distances(probes, gallery).mean(0).square() / temperature).masked_fill(itself, -torch.inf)
    return -(logits.log_softmax(1).where(positives, 0).sum(1) / positives.sum(1)).mean()


@register_loss("contrastive", needs=["versions"])
def cross_modal_contrastive_loss(
    embeddings: Tensor, labels: Tensor, versions: Sequence[Tensor], temperature: PositiveFloat = 0.2
) -> Tensor:
    """Each version is searched for in itself, and the single modalities also in one another, so that they agree."""
    pairs = [(version, version) for version in versions] + list(pairwise(versions[1:]))
    labels = labels[: len(versions[0])]
    return torch.stack([contrastive_loss(*pair, labels, temperature) for pair in pairs]).mean()


class _AuxiliaryHead(nn.Sequential):
    """A linear regression from features to standardised targets."""

    def __init__(self, inputs: int, outputs: int) -> None:
        linear = nn.Linear(inputs, outputs, bias=False)
        nn.init.zeros_(linear.weight)
        super().__init__(nn.Flatten(), nn.BatchNorm1d(inputs, affine=False), linear)

    def error(self, features: Tensor, targets: Tensor) -> Tensor:
        return functional.mse_loss(self(features) / 5, targets)  # the division keeps the first updates small


@register_loss("traits", needs=["versions", "traits"])
class TraitLoss(nn.Module):
    """The error of predicting a person's build and gait from their embedding, which teaches more than a label does."""

    def __init__(self, parts: int, dim: int, target_sizes: Mapping[str, int]) -> None:
        super().__init__()
        self.head = _AuxiliaryHead(parts * dim, target_sizes["traits"])

    def forward(self, embeddings: Tensor, labels: Tensor, versions: Sequence[Tensor], traits: Tensor) -> Tensor:
        return torch.stack([self.head.error(version, traits) for version in versions]).mean()


@register_loss("scenes", needs=["frame_features", "scenes"])
class SceneLoss(nn.Module):
    """The error of predicting each frame's view, pose and outfit from each trunk's features of it."""

    def __init__(self, feature_sizes: Sequence[int], target_sizes: Mapping[str, int]) -> None:
        super().__init__()
        self.heads = nn.ModuleList(_AuxiliaryHead(size, target_sizes["scenes"]) for size in feature_sizes)

    def forward(self, embeddings: Tensor, labels: Tensor, frame_features: Sequence[Tensor], scenes: Tensor) -> Tensor:
        scenes = scenes.flatten(0, 1)
        standardised = (scenes - scenes.mean(0)) / (scenes.std(0) + 1e-4)
        heads: Any = self.heads
        return torch.stack(
            [head.error(trunk, standardised) for head, trunk in zip(heads, frame_features, strict=True)]
        ).mean()
