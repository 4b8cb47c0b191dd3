"""A run's folder: the model, and a checkpoint with all that an exact resume needs."""

from pathlib import Path

from torch import Tensor

from gaitfuse.errors import GaitfuseError, format_list
from gaitfuse.files import write_atomically
from gaitfuse.models.base import GaitModel
from gaitfuse.models.card import ModelCard
from gaitfuse.models.file import read_tensors, save_model, write_tensors
from gaitfuse.settings import Settings
from gaitfuse.training.recipe import Recipe
from gaitfuse.training.trainer import Trainer

MARKER, CHECKPOINT, MODEL = "recipe.json", "checkpoint.safetensors", "model.safetensors"


class _Header(Settings):
    format_version: int = 1
    card: ModelCard


def start_run(folder: Path, model: GaitModel, recipe: Recipe) -> tuple[int, dict[str, Tensor]]:
    """The step and the state to go on from: 0 and nothing in a new folder. Another job's run is refused."""
    step, state, card = 0, dict[str, Tensor](), model.card
    if (folder / CHECKPOINT).exists():
        state, header = read_tensors(folder / CHECKPOINT, "a gaitfuse checkpoint")
        earlier = _Header.parse_stored(header, folder / CHECKPOINT).card
        changes = Recipe.parse(earlier.recipe, folder / CHECKPOINT).differences(recipe)
        if recipe.steps >= earlier.step:
            changes.pop("steps", None)
        differences = [f"{key} was {before}, not {now}" for key, (before, now) in changes.items()]
        if differences or earlier.dataset != card.dataset:
            raise GaitfuseError(
                f"{folder}: holds another run ({format_list(differences) or 'on other data'}); choose another folder"
            )
        step = earlier.step
        model.card = card.updated(architecture=earlier.architecture)  # the model that `init` names may have changed
    elif (folder / MODEL).exists():
        raise GaitfuseError(f"{folder}: holds a model without the checkpoint to go on from; choose another folder")
    write_atomically(folder / MARKER, recipe.model_dump_json(indent=1))
    return step, state


def save_run(folder: Path, trainer: Trainer, step: int) -> None:
    """The checkpoint first: if that is all that gets written, resuming writes the model again."""
    state = trainer.state()
    if not all(tensor.isfinite().all() for tensor in state.values()):
        raise GaitfuseError(f"{folder}: the weights are no longer finite at step {step}; lower optimizer.learning_rate")
    trainer.model.card = trainer.model.card.updated(step=step)
    write_tensors(folder / CHECKPOINT, state, _Header(card=trainer.model.card).model_dump_json())
    save_model(trainer.model, folder / MODEL)
