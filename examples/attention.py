"""A plug-in that adds a model, a loss, an augmentation and a protocol to gaitfuse.

gaitfuse --plugin attention.py train attention.toml --data DATASET --out runs/attention
"""

from typing import Literal

import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from gaitfuse import (
    Protocol,
    ProtocolRow,
    TrainingClip,
    register_augmentation,
    register_loss,
    register_model,
    register_protocol,
)


@register_model("attention", inputs="silhouettes")
class AttentionOverTime(nn.Module):
    """Encodes each horizontal strip of each frame, and learns which frames to attend to."""

    def __init__(self, width: int = 32, parts: Literal[4, 8, 16] = 8, attend: bool = True, dropout: float = 0.1):
        super().__init__()
        self.parts = parts
        self.encoder = nn.Sequential(
            nn.Conv2d(1, width // 2, 5, stride=2, padding=2),
            nn.GELU(),
            nn.Conv2d(width // 2, width, 3, stride=2, padding=1),
            nn.GELU(),
        )
        strip_size = width * (16 // parts) * 11  # the encoder leaves 16 × 11 of the 64 × 44 pixels
        self.project = nn.Sequential(nn.LayerNorm(strip_size), nn.Dropout(dropout), nn.Linear(strip_size, width))
        self.score = nn.Linear(width, 1) if attend else None

    def forward(self, silhouettes: Tensor, maps: None) -> Tensor:
        """(batch, 1, time, 64, 44) to (batch, part, width)."""
        frames = self.encoder(silhouettes.transpose(1, 2).flatten(0, 1))  # (batch · time, width, 16, 11)
        strips = frames.unflatten(2, (self.parts, -1)).transpose(1, 2).flatten(2)
        features = self.project(strips).unflatten(0, (len(silhouettes), -1))  # (batch, time, part, width)
        if self.score is None:
            return features.mean(1)
        return (features * self.score(features).softmax(1)).sum(1)


@register_loss("center")
class CenterLoss(nn.Module):
    """Pulls each embedding to within `radius` of a learnt centre for its person (after Wen et al., 2016)."""

    def __init__(self, classes: int, parts: int, dim: int, radius: float = 0.0):
        super().__init__()
        self.centres, self.radius = nn.Parameter(torch.zeros(classes, parts, dim)), radius

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        squared_distances = (embeddings - self.centres[labels]).square().sum(-1)
        return functional.relu(squared_distances - self.radius**2).mean()


@register_augmentation("hide_feet")
def hide_feet(clip: TrainingClip, rng: Generator, max_rows: int = 12) -> None:
    """As long grass or a low wall would."""
    clip.images[..., -rng.integers(1, max_rows, endpoint=True) :, :] = 0


@register_protocol("outfits")
def outfits(views: Literal["pooled", "same", "different"] = "different") -> Protocol:
    """For simulated data, whose people walk in the conditions `first`, `again` and `changed`."""
    return Protocol(
        description="Walks in the gallery's clothes, and in others.",
        rows=[
            ProtocolRow(name="same clothes", probes="again", gallery="first", views=views),
            ProtocolRow(name="other clothes", probes="changed", gallery="first", views=views),
        ],
        roles="ignored",
    )
