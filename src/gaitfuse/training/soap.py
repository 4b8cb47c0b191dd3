"""SOAP (Vyas et al., 2024): Adam along the principal axes of each weight's gradients."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_FORGETTING = 0.01  # of the squares and the covariances, at each step
_LISTENING, _REFRESH = 3, 20  # steps before the first update, and between findings of the axes


class Soap(torch.optim.Optimizer):
    """Each weight is taken as (output, input, rest). A vector has no axes to turn, and gets plain AdamW."""

    def __init__(self, weights: Iterable[Tensor], momentum: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": 0.0, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    change = self._direction(weight.grad, self.state[weight], group["momentum"])
                    weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(change, alpha=group["lr"])

    def _direction(self, gradient: Tensor, state: dict[str, Any], momentum: float) -> Tensor:
        folded = (gradient.flatten(2) if gradient.ndim > 2 else gradient).squeeze()
        axes = range(folded.ndim if folded.ndim > 1 else 0)
        if not state:
            state |= {"step": torch.zeros(()), "mean": torch.zeros_like(gradient), "square": torch.zeros_like(gradient)}
            state |= {f"covariance{axis}": folded.new_zeros((folded.shape[axis],) * 2) for axis in axes}
        step = int(state["step"].add_(1))
        for axis in axes:
            rows = folded.movedim(axis, 0).flatten(1)
            covariance = state[f"covariance{axis}"].addmm_(rows, rows.T, beta=1 - _FORGETTING, alpha=_FORGETTING)
            if step <= _LISTENING or step % _REFRESH == 0:  # sorted by variance, so `square` still fits them
                state[f"basis{axis}"] = torch.linalg.eigh(covariance).eigenvectors.contiguous()

        def turned(values: Tensor, back: bool = False) -> Tensor:
            values = values.reshape(folded.shape)
            for axis in axes:
                basis = state[f"basis{axis}"]
                values = (values.movedim(axis, -1) @ (basis.T if back else basis)).movedim(-1, axis)
            return values.reshape(gradient.shape)

        mean = state["mean"].lerp_(gradient, 1 - momentum)
        square = state["square"].lerp_(turned(gradient).square(), _FORGETTING)
        if step <= _LISTENING:  # axes found from so few gradients say nothing of each one's spread
            square.fill_(square.mean())
            return torch.zeros_like(gradient)
        spread = (square / (1 - (1 - _FORGETTING) ** step)).sqrt_().add_(1e-9)
        return turned(turned(mean) / spread, back=True) / (1 - momentum**step)
