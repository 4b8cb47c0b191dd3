"""The training objective. Embeddings are (walk, part, dim), and everything here is float32."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from gaitfuse.models.blocks import Neck, PartLinear
from gaitfuse.simulation.scenes import SCENE_SIZE
from gaitfuse.simulation.traits import count_traits
from gaitfuse.training.recipe import Loss


def part_distances(one: Tensor, other: Tensor) -> Tensor:
    """(part, one, other), with a slope of zero where a distance is zero."""
    centre = one.mean(0).detach()  # less then cancels in |a|² + |b|² − 2ab
    one, other = (one - centre).transpose(0, 1), (other - centre).transpose(0, 1)
    squares = one.square().sum(-1)[:, :, None] + other.square().sum(-1)[:, None] - 2 * one @ other.mT
    return squares.clamp(min=1e-12).sqrt()


def triplet_loss(embeddings: Tensor, people: Tensor, margin: float) -> tuple[Tensor, Tensor]:
    """GaitMAFF's equation 8 over every triplet, averaged for each part over the active ones; and their share."""
    distances = part_distances(embeddings, embeddings)
    distances = distances * (1 - torch.eye(len(people), device=people.device))
    same = people[:, None] == people
    anchors, positives = same.nonzero(as_tuple=True)
    negatives = ~same[anchors]  # (pair, walk)
    hinges = (margin + distances[:, anchors, positives, None] - distances[:, anchors]).relu() * negatives
    active = (hinges > 0).sum((1, 2))
    return (hinges.sum((1, 2)) / active.clamp(min=1)).mean(), active.float().mean() / negatives.sum()


def contrastive_loss(probes: Tensor, gallery: Tensor, people: Tensor, temperature: float) -> Tensor:
    """How badly a softmax over distances picks each walk's own person from the other walks."""
    itself = torch.eye(len(people), dtype=torch.bool, device=people.device)
    own = (people[:, None] == people) & ~itself
    logits = (-part_distances(probes, gallery).mean(0).square() / temperature).masked_fill(itself, -torch.inf)
    return -(logits.log_softmax(1).where(own, 0).sum(1) / own.sum(1)).mean()


def _reader(inputs: int, outputs: int) -> nn.Sequential:
    reading = nn.Linear(inputs, outputs, bias=False)
    nn.init.zeros_(reading.weight)
    return nn.Sequential(nn.Flatten(), nn.BatchNorm1d(inputs, affine=False), reading)


def _reading_error(reader: nn.Module, features: Tensor, standardised: Tensor) -> Tensor:
    return functional.mse_loss(reader(features) / 5, standardised)  # ÷ 5: small first steps


class SceneLoss(nn.Module):
    """How badly each trunk's features of a frame tell its scene."""

    def __init__(self, sizes: list[int]) -> None:
        super().__init__()
        self.readers = nn.ModuleList(_reader(size, SCENE_SIZE) for size in sizes)

    @staticmethod
    def summarise(features: Tensor) -> Tensor:
        """(batch, channel, time, height, width) to (batch · time, number)."""
        return features.permute(0, 2, 3, 4, 1).flatten(0, 1).unflatten(1, (8, -1)).mean((2, 3)).flatten(1).float()

    def forward(self, summaries: list[Tensor], scenes: Tensor) -> Tensor:
        scenes = scenes.flatten(0, 1)
        standardised = (scenes - scenes.mean(0)) / (scenes.std(0) + 1e-4)
        pairs = zip(self.readers, summaries, strict=True)
        return torch.stack([_reading_error(reader, summary, standardised) for reader, summary in pairs]).mean()


class Objective(nn.Module):
    """GaitMAFF's equation 7. It owns the neck and the classifier, which no embedding passes through."""

    def __init__(self, settings: Loss, parts: int, dim: int, people: int) -> None:
        super().__init__()
        self.settings = settings
        if settings.cross_entropy:
            self.neck, self.classifier = Neck(parts, dim), PartLinear(parts, dim, people)
        if settings.traits:  # each walk then teaches dozens of numbers, and not only who it is not
            self.traits = _reader(parts * dim, count_traits())

    def forward(
        self, versions: list[Tensor], people: Tensor, traits: Tensor | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The total, and its terms. `versions` are the same walks, embedded from each combination of modalities."""
        settings, terms = self.settings, {}
        embeddings, labels = torch.cat(versions), people.repeat(len(versions))
        if settings.triplet:
            terms["triplet"], terms["active_triplets"] = triplet_loss(embeddings, labels, settings.margin)
        if settings.cross_entropy:
            classes = functional.normalize(self.classifier.weight, dim=1)
            logits = settings.scale * torch.einsum("wpd,pdc->wpc", self.neck(embeddings), classes).flatten(0, 1)
            targets = labels.repeat_interleave(embeddings.shape[1])
            terms["cross_entropy"] = functional.cross_entropy(logits, targets, label_smoothing=settings.smoothing)
        if settings.contrastive:
            # Each version is searched for in itself; the single modalities also in one another, and so agree.
            pairs = [(version, version) for version in versions] + list(pairwise(versions[1:]))
            losses = [contrastive_loss(*pair, people, settings.temperature) for pair in pairs]
            terms["contrastive"] = torch.stack(losses).mean()
        if settings.traits and traits is not None:
            errors = [_reading_error(self.traits, version, traits[people]) for version in versions]
            terms["traits"] = torch.stack(errors).mean()
        weights = {name: getattr(settings, name, 0) for name in terms}
        return torch.stack([weights[name] * term for name, term in terms.items()]).sum(), terms
