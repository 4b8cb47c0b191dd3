"""What a network costs."""

import copy

import torch
from torch.utils.flop_counter import FlopCounterMode

from gaitfuse.models.base import GaitModel


def measure_cost(model: GaitModel) -> dict[str, int]:
    """Parameters without the classifier, and FLOPs (a multiply-add is two) for each frame and once for each walk."""
    model = copy.deepcopy(model).cpu().eval()
    with torch.no_grad():
        with FlopCounterMode(display=False) as frame:
            pooled = model.pool(torch.ones(1, 1, 1, 64, 44), torch.ones(1, 2, 1, 64, 44))
        with FlopCounterMode(display=False) as walk:
            model.embed(model.refine(pooled))
    return {
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "flops_per_frame": frame.get_total_flops(),
        "flops_per_walk": walk.get_total_flops(),
    }
