"""The training loop."""

import logging
import math
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

from gaitfuse.data.store import Dataset
from gaitfuse.errors import GaitfuseError, GaitfuseWarning, warn, wrap_errors
from gaitfuse.evaluation.evaluation import evaluate_model
from gaitfuse.files import PathLike, as_path, lock_directory
from gaitfuse.inference.recognizer import Recognizer
from gaitfuse.kernels.memory import memory_pool
from gaitfuse.models.file import build_with_weights
from gaitfuse.progress import ProgressTask
from gaitfuse.threads import prefetch_map, usable_cores
from gaitfuse.training.batches import Batch
from gaitfuse.training.distributed import Distributed, init_distributed
from gaitfuse.training.plan import Plan, make_plan
from gaitfuse.training.recipe import load_recipe
from gaitfuse.training.run import MARKER, MODEL, save_run, start_run
from gaitfuse.training.trainer import Trainer

logger = logging.getLogger(__name__)
_PATIENCE = 10  # successive steps with a loss that is not finite


def train(
    recipe: PathLike, data: "PathLike | Dataset | None", out: PathLike, *, device: str = "auto", **overrides: Any
) -> Path:
    """Train by a shipped recipe or a TOML file, and return the model's path. The same call again resumes.

    Overrides are the recipe's keys: `steps=100`, `batch={"people": 4}` or `**{"batch.people": 4}`.
    """
    folder, asked = as_path(out), load_recipe(recipe, overrides)
    dataset = data if data is None or isinstance(data, Dataset) else Dataset(data)
    with ExitStack() as stack:
        world = stack.enter_context(init_distributed(device))
        stack.enter_context(torch.random.fork_rng([]))
        if world.leads:
            plan = make_plan(Path(recipe).name.removesuffix(".toml"), load_recipe(recipe), asked, dataset, world)
            stack.enter_context(lock_directory(folder, lambda run: (run / MARKER).exists(), "a run"))
        else:
            with warnings.catch_warnings(action="ignore", category=GaitfuseWarning):  # the leader gives them
                plan = make_plan("", asked, asked, dataset, world)
        # Only the leader touches the folder, so several machines need no shared disk.
        step, state = world.from_leader(start_run(folder, plan.model, plan.recipe) if world.leads else None)
        trainer = Trainer(plan.model, plan.recipe, len(plan.batches.by_person), world)
        if state:
            with wrap_errors(folder, "its checkpoint does not fit the model that the recipe starts from", RuntimeError):
                trainer.restore(state)
            state.clear()
        log = stack.enter_context(SummaryWriter(str(folder / "logs"), purge_step=step + 1)) if world.leads else None
        try:
            _run_steps(plan, trainer, step, world, folder, dataset, log)
        except torch.OutOfMemoryError:
            raise GaitfuseError(
                f"{world.device} ran out of memory; set machine.recompute=true, or use more devices"
            ) from None
        if world.leads:
            save_run(folder, trainer, plan.recipe.steps)
        world.from_leader(None)
    return folder / MODEL


def _batches(plan: Plan, first_step: int, world: Distributed) -> Iterator[Batch]:
    """A CPU has no spare core to draw ahead on. A GPU gets its batches from threads, in pinned memory."""
    steps = range(first_step, plan.recipe.steps)
    if world.device.type == "cpu":
        return prefetch_map(plan.batches.at, steps, 0)

    def pinned(shape: tuple[int, ...]) -> np.ndarray:
        return torch.empty(shape, pin_memory=world.device.type == "cuda").numpy()

    return prefetch_map(lambda step: plan.batches.at(step, pinned), steps, min(max(usable_cores() // world.size, 2), 8))


def _run_steps(
    plan: Plan,
    trainer: Trainer,
    done: int,
    world: Distributed,
    folder: Path,
    dataset: Dataset | None,
    log: SummaryWriter | None,
) -> None:
    recipe, failures, saved = plan.recipe, 0, time.monotonic()
    with ProgressTask("training", recipe.steps, done, silent=not world.leads) as meter, memory_pool():
        for step, batch in enumerate(_batches(plan, done, world), done + 1):
            values = trainer.step(batch, rate := recipe.learning_rate(step - 1))
            failures = 0 if math.isfinite(values["loss"]) else failures + 1
            if failures == _PATIENCE or (failures and step == recipe.steps):
                raise GaitfuseError(_divergence(step - failures + 1, rate, trainer))
            meter.advance(status=f"loss {values['loss']:.3f}")
            if log is None:
                continue
            if step % 10 == 0 or step in (1, recipe.steps):
                for name, value in (values | {"learning_rate": rate}).items():
                    log.add_scalar(f"train/{name}", value, step)
            if not failures and time.monotonic() - saved >= recipe.machine.checkpoint_seconds:
                save_run(folder, trainer, step)
                saved = time.monotonic()
            if dataset and plan.held_out and recipe.validation.every and step % recipe.validation.every == 0:
                _validate(plan, dataset, world, step, log)


def _divergence(since: int, rate: float, trainer: Trainer) -> str:
    broken = any(not weight.isfinite().all() or weight.abs().max() > 1e4 for weight in trainer.model.parameters())
    cause = (
        f"the weights diverged at a learning rate of {rate:g}; lower optimizer.learning_rate or set optimizer.warmup"
        if broken
        else "the activations overflow; lower optimizer.learning_rate, or on a GPU set machine.precision=float32"
    )
    return f"the loss has not been finite since step {since}: {cause}"


def _validate(plan: Plan, dataset: Dataset, world: Distributed, step: int, log: SummaryWriter) -> None:
    """By a general protocol: these few people are for watching the trend, not for comparing with a benchmark."""
    recognizer = Recognizer(build_with_weights(plan.model.card, plan.model.state_dict(), "the run"), str(world.device))
    protocol = "retrieval" if dataset.header.protocol not in (None, "cross-view") else None
    try:
        records = [record._replace(role="") for record in plan.held_out] if protocol else plan.held_out
        scoring = evaluate_model(recognizer, dataset, protocol, records).scoring
    except GaitfuseError as error:
        warn(f"no validation: {error}")
        return
    for condition, scores in scoring.scores().items():
        for metric, value in scores.items():
            log.add_scalar(f"validation/{condition}/{metric}", value, step)
    results = ", ".join(f"{name} {scores['rank1']:.1f}" for name, scores in scoring.scores().items())
    probes = max(len(outcome.probes) for outcome in scoring.outcomes.values())
    logger.info("step %d: rank-1 %s (protocol %s, %d held-out probes)", step, results, scoring.protocol, probes)
