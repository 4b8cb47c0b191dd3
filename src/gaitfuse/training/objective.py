"""The weighted sum of a recipe's losses: GaitMAFF's equation 7, for any number of terms."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple
from zlib import crc32

import torch
from torch import Tensor, nn

from gaitfuse.errors import GaitfuseError, wrap_errors
from gaitfuse.models.devices import seeded
from gaitfuse.training.registry import LOSSES, Table


class Sizes(NamedTuple):
    """What a loss's constructor may ask for."""

    parts: int
    dim: int
    classes: int
    """0 where no person comes twice."""
    target_sizes: Mapping[str, int] = {}
    feature_sizes: Sequence[int] = ()


def needs_of(table: Table) -> set[str]:
    """The further tensors that the table's losses take."""
    return {need for name, values in table.items() if values["weight"] for need in LOSSES.registry[name].needs}


class Objective(nn.Module):
    def __init__(self, table: Table, sizes: Sizes, seed: int = 0) -> None:
        super().__init__()
        self.weights = {name: values["weight"] for name, values in table.items() if values["weight"]}
        self._losses = {name: _build_loss(name, table[name], sizes, seed) for name in self.weights}
        self._needs = {name: LOSSES.registry[name].needs for name in self.weights}
        for name, loss in self._losses.items():
            if isinstance(loss, nn.Module):
                self.add_module(f"{name}_loss", loss)

    def forward(
        self, versions: list[Tensor], labels: Tensor, extras: Mapping[str, Any] | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The total, and the values to log. `versions` are the same walks, from each combination of modalities."""
        embeddings, labels = torch.cat(versions), labels.repeat(len(versions))
        extras = {"versions": versions, **(extras or {})}
        terms, logged = [], dict[str, Any]()
        for name, loss in self._losses.items():
            result = loss(embeddings, labels, **{need: extras[need] for need in self._needs[name]})
            value, statistics = result if isinstance(result, tuple) else (result, {})
            if not isinstance(value, Tensor) or value.numel() != 1 or not isinstance(statistics, Mapping):
                raise GaitfuseError(f"loss {name}: must return a tensor of one number, alone or with a dict of others")
            terms.append(self.weights[name] * value.reshape(()))
            logged |= {name: value, **statistics}
        logged = {name: torch.as_tensor(value).detach().to(embeddings).reshape(()) for name, value in logged.items()}
        return torch.stack(terms).sum(), logged


def _build_loss(name: str, values: Mapping[str, Any], sizes: Sizes, seed: int) -> Callable[..., Any]:
    component, settings = LOSSES.registry[name], LOSSES.keywords(name, values)
    for need in component.needs:
        if need == "frame_features" and not sizes.feature_sizes:
            raise GaitfuseError(f"loss.{name} needs each frame's features, which only a PooledModel gives; set it to 0")
        if need not in ("versions", "frame_features", *sizes.target_sizes):
            raise GaitfuseError(f"loss.{name} needs the walks' {need}, which only simulated people have; set simulate")
    if not inspect.isclass(component.definition):
        return partial(component.definition, **settings)
    if "classes" in component.supplied and not sizes.classes:
        raise GaitfuseError(f"simulated people never come twice, so loss.{name} must be 0")
    constructor: Any = component.definition
    # A plug-in's may draw constants that no checkpoint holds, so it draws the same ones when a run resumes.
    same_draws = nullcontext() if name in LOSSES.defaults else seeded(seed + crc32(name.encode()), torch.device("cpu"))
    with same_draws, wrap_errors(f"loss {name}", "cannot be built", Exception):
        return constructor(**{size: getattr(sizes, size) for size in component.supplied}, **settings)
