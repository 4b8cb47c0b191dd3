"""Batch normalisation over all processes, in a form that `torch.compile` keeps in one graph.

`nn.SyncBatchNorm` breaks the graph at every layer. It remains the faster choice for a model that is not compiled.
"""

from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.modules.batchnorm import _BatchNorm

from gaitfuse.training.distributed import Distributed


def synchronise_batch_norms(model: nn.Module, processes: Distributed, compiled: bool) -> None:
    """Change the model's layers in place. Their parameters and buffers keep their names."""
    if not compiled:
        nn.SyncBatchNorm.convert_sync_batchnorm(model)
        return
    for name, layer in list(model.named_modules()):
        if type(layer) in (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d):
            model.set_submodule(name, _TraceableSyncBatchNorm(layer, processes))


class _SumOverProcesses(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        return _summed(values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _summed(gradient)


def _summed(values: Tensor) -> Tensor:
    total = values.clone(memory_format=torch.contiguous_format)
    distributed.all_reduce(total)
    return total


class _TraceableSyncBatchNorm(_BatchNorm):
    """It relies on every process having an equal share of the batch."""

    def __init__(self, layer: Any, processes: Distributed) -> None:
        super().__init__(layer.num_features, layer.eps, layer.momentum, layer.affine, layer.track_running_stats)
        self.load_state_dict(layer.state_dict(keep_vars=True), assign=True)
        self._rank, self._size = processes.rank, processes.size

    def _check_input_dim(self, input: Tensor) -> None:
        """Any number of axes may follow the channels."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return super().forward(input)
        values = input.float().movedim(1, -1)  # (..., channel)
        own = torch.stack(torch.var_mean(values, list(range(input.ndim - 1)), correction=0))
        # Each process fills its own row, so that one sum gives every process all the rows.
        is_own_row = torch.arange(self._size, device=input.device)[:, None, None] == self._rank
        variances, means = _SumOverProcesses.apply(own * is_own_row).unbind(1)
        mean, variance = means.mean(0), variances.mean(0) + means.var(0, correction=0)
        self._update_running_statistics(mean, variance, self._size * input.numel() // self.num_features)
        values = (values - mean) * (variance + self.eps).rsqrt()
        if self.weight is not None:
            values = values * self.weight
        if self.bias is not None:
            values = values + self.bias
        return values.movedim(-1, 1).to(input.dtype)

    @torch.no_grad()
    def _update_running_statistics(self, mean: Tensor, variance: Tensor, count: int) -> None:
        if self.running_mean is None or self.running_var is None or self.num_batches_tracked is None:
            return
        self.num_batches_tracked.add_(1)
        rate: Any = 1 / self.num_batches_tracked if self.momentum is None else self.momentum
        self.running_mean.lerp_(mean, rate)
        self.running_var.lerp_(variance * count / (count - 1), rate)
