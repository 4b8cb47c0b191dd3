"""The processes of a run: one, or as many as `torchrun` started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed

from gaitfuse.models.devices import choose_device


class Distributed(NamedTuple):
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def gather(self, share: Tensor) -> Tensor:
        """Every process's rows, in order."""
        return share if self.size == 1 else _Gather.apply(share, self)

    def from_leader(self, value: Any) -> Any:
        """The first process's value. The others wait for it."""
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box)
        return box[0]


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, share: Tensor, world: Distributed) -> Tensor:
        context.world, shares = world, [torch.empty_like(share.contiguous()) for _ in range(world.size)]
        distributed.all_gather(shares, share.contiguous())
        return torch.cat(shares)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        # All compute the same loss. Each takes its own rows' gradient, scaled up to undo the averaging that follows.
        world = context.world
        return gradient.chunk(world.size)[world.rank] * world.size, None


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
        yield Distributed(chosen, distributed.get_rank(), distributed.get_world_size())
    finally:
        if started_here:
            distributed.destroy_process_group()
