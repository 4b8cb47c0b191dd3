"""A network, its objective and its optimiser on one process: one step at a time, and their state."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.checkpoint import checkpoint

from gaitfuse.acceleration.training import use_kernels
from gaitfuse.models.base import GaitModel
from gaitfuse.models.blocks import ResidualBlock
from gaitfuse.models.devices import can_compile, with_channels_last
from gaitfuse.models.gaitmaff import WFFM, AdaptiveFusion
from gaitfuse.training.batches import Batch
from gaitfuse.training.distributed import Distributed
from gaitfuse.training.losses import Objective, SceneLoss
from gaitfuse.training.recipe import Recipe
from gaitfuse.training.soap import Soap
from gaitfuse.walk import HEIGHT, WIDTH


class TrainStep(nn.Module):
    """From one process's clips to the loss of the whole batch."""

    def __init__(self, model: GaitModel, objective: Objective, world: Distributed, half: torch.dtype | None) -> None:
        super().__init__()
        self.model, self.objective, self._world, self._half = model, objective, world, half
        self.pool = self._pool
        if objective.settings.scenes:
            with torch.no_grad():
                model.eval()  # so that this leaves no trace in the running statistics
                _, summaries = self.pool(torch.zeros(1, model.config.channels, 1, HEIGHT, WIDTH))
            self.scenes = SceneLoss([summary.shape[1] for summary in summaries])

    def _pool(self, clips: Tensor) -> tuple[Tensor, list[Tensor]]:
        trunks = self.model.frame_features(*self.model.config.unstack(clips))
        summaries = [SceneLoss.summarise(trunk) for trunk in trunks if self.objective.settings.scenes]
        return self.model.pool_trunks(trunks), summaries

    def forward(
        self, clips: Tensor, people: Tensor, traits: Tensor | None, scenes: Tensor | None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        model = self.model
        with torch.autocast(clips.device.type, self._half) if self._half else nullcontext():
            pooled, summaries = self.pool(clips)
            feature_map = model.refine(pooled)
        maps = [feature_map.float()]
        if not model.config.needs_every_input and model.config.inputs == "both":
            first = torch.arange(feature_map.shape[1], device=clips.device).view(-1, 1, 1) < feature_map.shape[1] // 2
            maps += [maps[0] * first, maps[0] * ~first]  # as each modality alone would give
        loss, terms = self.objective([self._world.gather(model.embed(each)) for each in maps], people, traits)
        if summaries and scenes is not None:
            gather = self._world.gather
            terms["scenes"] = self.scenes([gather(summary) for summary in summaries], gather(scenes))
            loss = loss + self.objective.settings.scenes * terms["scenes"]
        return loss, terms


class Trainer:
    def __init__(
        self, model: GaitModel, recipe: Recipe, people: int, world: Distributed, *, plain: bool = False
    ) -> None:
        """It takes `model` over. `plain` leaves it to eager PyTorch, for comparison."""
        self._recipe, self._world, device = recipe, world, world.device
        half = None
        if device.type == "cuda" and recipe.machine.precision == "mixed":
            half = torch.bfloat16 if not plain and torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
        if world.size > 1 and device.type == "cuda" and not recipe.freeze_norm:
            nn.SyncBatchNorm.convert_sync_batchnorm(model)
        objective = Objective(recipe.loss, model.config.parts, model.config.embedding, people)
        self.model, self._whole = model, TrainStep(model, objective, world, half).to(device).train()
        if recipe.freeze_norm:
            for layer in self._whole.modules():
                layer.training &= not isinstance(layer, _BatchNorm)
        if not plain:
            self._accelerate()
        self._run = (
            nn.parallel.DistributedDataParallel(self._whole, broadcast_buffers=False) if world.size > 1 else self._whole
        )
        settings, parameters = recipe.optimizer, self._whole.parameters()
        self._optimizer: torch.optim.Optimizer
        if settings.name == "sgd":
            self._optimizer = torch.optim.SGD(
                parameters, momentum=settings.momentum, weight_decay=settings.weight_decay
            )
        elif settings.name == "soap":
            self._optimizer = Soap(parameters, settings.momentum, settings.weight_decay)
        else:
            self._optimizer = torch.optim.AdamW(
                parameters, betas=(settings.momentum, 0.99), weight_decay=settings.weight_decay, fused=True
            )
        self._scaler = torch.amp.GradScaler(device.type, enabled=half == torch.float16)

    def _accelerate(self) -> None:
        machine, device = self._recipe.machine, self._world.device
        if device.type == "cpu":
            use_kernels(self.model)
        else:
            with_channels_last(self.model)
        if machine.recompute:
            for layer in self.model.modules():
                if isinstance(layer, ResidualBlock | WFFM | AdaptiveFusion):
                    contexts = partial(_recomputing, layer)
                    layer.forward = partial(checkpoint, layer.forward, use_reentrant=False, context_fn=contexts)  # type: ignore[method-assign]
        elif machine.compile and can_compile(device):
            self._whole.pool = torch.compile(self._whole.pool)

    def step(self, batch: Batch, learning_rate: float) -> dict[str, float]:
        """The losses before the update. A step whose loss is not finite changes nothing."""
        device = self._world.device
        tensors = [None if array is None else torch.from_numpy(array).to(device, non_blocking=True) for array in batch]
        statistics = [buffer for buffer in self._whole.buffers() if buffer.is_floating_point()]
        before = torch.cat(statistics)
        self._optimizer.zero_grad()
        loss, terms = self._run(*tensors)
        self._scaler.scale(loss).backward()
        values = dict(zip(("loss", *terms), torch.stack([loss, *terms.values()]).tolist(), strict=True))
        if loss.isfinite():
            for group in self._optimizer.param_groups:
                group["lr"] = learning_rate
            self._scaler.step(self._optimizer)
            self._scaler.update()
        else:
            for buffer, value in zip(statistics, before.split([len(buffer) for buffer in statistics]), strict=True):
                buffer.copy_(value)
        return values

    def gradients(self) -> dict[str, Tensor]:
        return {name: weight.grad for name, weight in self._whole.named_parameters() if weight.grad is not None}

    def state(self) -> dict[str, Tensor]:
        state = dict(self._whole.state_dict())
        for number, slots in self._optimizer.state_dict()["state"].items():
            state |= {f"optimizer.{number}.{name}": value for name, value in slots.items() if value is not None}
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        self._whole.load_state_dict({name: value for name, value in state.items() if not name.startswith("optimizer.")})
        slots: dict[int, dict[str, Tensor]] = {}
        weights = list(self._whole.parameters())
        for key, value in state.items():
            if key.startswith("optimizer."):
                _, number, name = key.split(".")
                weight = weights[int(number)]
                # Fused optimisers need their state laid out as the weight is.
                laid_out = torch.empty_like(weight).copy_(value) if value.shape == weight.shape else value
                slots.setdefault(int(number), {})[name] = laid_out
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": slots})


def _recomputing(layer: nn.Module) -> tuple[AbstractContextManager[None], AbstractContextManager[None]]:
    return nullcontext(), _keeping_statistics(layer)


@contextmanager
def _keeping_statistics(layer: nn.Module) -> Iterator[None]:
    """A second pass over a batch must not move the running statistics again."""
    norms = [(norm, norm.momentum) for norm in layer.modules() if isinstance(norm, _BatchNorm)]
    for norm, _ in norms:
        norm.momentum = 0.0
    try:
        yield
    finally:
        for norm, momentum in norms:
            norm.momentum = momentum
