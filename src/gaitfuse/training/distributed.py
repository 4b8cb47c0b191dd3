"""The processes of a run: one, or as many as `torchrun` started."""

import inspect
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed, nn

from gaitfuse.models.devices import choose_device


class Distributed(NamedTuple):
    device: torch.device
    rank: int = 0
    size: int = 1
    local_size: int = 1
    """How many of the processes share this machine."""

    @property
    def leads(self) -> bool:
        """Whether this is the first process, which alone writes and reports."""
        return self.rank == 0

    def gather(self, share: Tensor) -> Tensor:
        """Every process's rows, in order, for a loss that all of them compute alike."""
        return share if self.size == 1 else _Gather.apply(share, self)

    def broadcast(self, value: Any) -> Any:
        """The first process's value. The others wait for it."""
        values = [value]
        if self.size > 1:
            distributed.broadcast_object_list(values)
        return values[0]

    def parallelise(self, module: nn.Module, find_unused_parameters: bool) -> nn.Module:
        """`module`, with its gradients averaged over the processes. Each process keeps its own buffers."""
        if self.size == 1:
            return module
        parallel = nn.parallel.DistributedDataParallel
        renamed = "forward_sync_buffers" in inspect.signature(parallel).parameters  # in torch 2.13
        options: dict[str, Any] = {"forward_sync_buffers" if renamed else "broadcast_buffers": False}
        return parallel(module, find_unused_parameters=find_unused_parameters, **options)


class _Gather(torch.autograd.Function):
    """Torch's own gather with gradients is deprecated, and its successor is private."""

    @staticmethod
    def forward(context: Any, share: Tensor, processes: Distributed) -> Tensor:
        context.processes, share = processes, share.contiguous()
        shares = [torch.empty_like(share) for _ in range(processes.size)]
        distributed.all_gather(shares, share)
        return torch.cat(shares)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        # All compute the same loss. Each takes its own rows' gradient, scaled up to undo the averaging that follows.
        processes = context.processes
        return gradient.chunk(processes.size)[processes.rank] * processes.size, None


@contextmanager
def init_distributed(device: str) -> Iterator[Distributed]:
    chosen = choose_device(device)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Distributed(chosen)
        return
    if chosen.type == "cuda":
        chosen = choose_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
        torch.cuda.set_device(chosen)
    started_here = not distributed.is_initialized()
    if started_here:
        distributed.init_process_group("nccl" if chosen.type == "cuda" and distributed.is_nccl_available() else "gloo")
    try:
        local_size = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
        yield Distributed(chosen, distributed.get_rank(), distributed.get_world_size(), local_size)
    finally:
        if started_here:
            distributed.destroy_process_group()
