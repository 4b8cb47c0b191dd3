"""From a recipe, a data set and perhaps a checkpoint, to the model and the batches that a run works with."""

from dataclasses import dataclass
from typing import Any

from torch import nn

from gaitfuse.data.store import Dataset, Record
from gaitfuse.errors import GaitfuseError, warn
from gaitfuse.inference.recognizer import model_path
from gaitfuse.models.building import card_of
from gaitfuse.models.card import ModelCard, walk_digests
from gaitfuse.models.file import load_model, model_fingerprint
from gaitfuse.models.registry import create_model
from gaitfuse.training.augmenter import Augmenter
from gaitfuse.training.batches import Batches
from gaitfuse.training.checkpoint import Checkpoint, RunHeader
from gaitfuse.training.distributed import Distributed
from gaitfuse.training.fine_tuning import apply_model_changes, model_differences
from gaitfuse.training.recipe import Recipe, is_model_key
from gaitfuse.training.resuming import check_same_run
from gaitfuse.training.sources import BatchSource, DatasetSource, SimulatedSource
from gaitfuse.training.split import split_people, validation_records

Changes = dict[str, tuple[Any, Any]]


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    """As it is run, which a small data set can make differ from what was asked."""
    model: nn.Module
    batches: Batches
    held_out: list[Record]
    header: RunHeader
    """At the step from which the run goes on."""


def make_plan(
    name: str,
    original: Recipe,
    recipe: Recipe,
    dataset: Dataset | None,
    processes: Distributed,
    checkpoint: Checkpoint | None = None,
) -> Plan:
    """`original` is the recipe called `name`, without the overrides. A new model draws from torch's generator."""
    model, init, init_changes = _resumed_model(checkpoint) if checkpoint else _new_model(recipe)
    card = card_of(model)
    source: BatchSource
    if recipe.simulate:
        source, held_out = SimulatedSource(), [] if dataset is None else dataset.part("test")
        card = card.updated(alignment="robust")
    elif dataset is None:
        raise GaitfuseError(f"recipe {name} trains on a data set; give one with `data`")
    else:
        people, held_out = split_people(dataset, card, recipe.validation.people)
        source, card = _dataset_source(dataset, people, card)
        recipe = _with_people_at_most(recipe, len(people))
    if checkpoint:
        check_same_run(checkpoint, recipe, source.fingerprint)
    if (size := recipe.batch.people * recipe.batch.walks) % processes.size:
        raise GaitfuseError(f"a batch of {size} walks cannot be shared evenly among {processes.size} processes")

    changes = original.differences(recipe)
    if recipe.init:
        changes = {key: pair for key, pair in changes.items() if not is_model_key(key)} | init_changes
    card = card.updated(
        step=checkpoint.header.card.step if checkpoint else 0,
        recipe_name=name,
        recipe=_recipe_for_card(recipe, card),
        changes=changes,
        thresholds={},
        version_1_architecture=None,
    )
    vars(model)["card"] = card
    augmenter = Augmenter(recipe.augment, card.spec)
    batches = Batches(source, card, recipe.batch, augmenter, recipe.seed, processes.rank, processes.size)
    header = RunHeader(card=card, recipe=recipe.model_dump(mode="json"), data=source.fingerprint, init=init)
    return Plan(recipe, model, batches, validation_records(held_out, recipe.validation.walks), header)


def _new_model(recipe: Recipe) -> tuple[nn.Module, str | None, Changes]:
    """The model; and where it comes from `init`, that model's fingerprint and the changes to it."""
    if not recipe.init:
        return create_model(str(recipe.model), **recipe.architecture), None, {}
    pretrained = load_model(model_path(recipe.init))
    model = apply_model_changes(pretrained, recipe)
    return model, model_fingerprint(pretrained), model_differences(card_of(pretrained), card_of(model))


def _resumed_model(checkpoint: Checkpoint) -> tuple[nn.Module, str | None, Changes]:
    changes = {key: pair for key, pair in checkpoint.header.card.changes.items() if is_model_key(key)}
    return checkpoint.build_model(), checkpoint.header.init, changes


def _dataset_source(dataset: Dataset, people: list[list[Record]], card: ModelCard) -> tuple[DatasetSource, ModelCard]:
    """The source, and the card with what it has to say about this data."""
    walks = [[dataset.walk(record) for record in records] for records in people]
    digests = set(card.training_walks).union(*(walk_digests(own[0]) for own in walks))
    header = dataset.header
    card = card.updated(alignment=header.alignment, dataset=header.fingerprint, training_walks=sorted(digests))
    return DatasetSource(walks, header.fingerprint), card


def _with_people_at_most(recipe: Recipe, people: int) -> Recipe:
    if recipe.batch.people <= people:
        return recipe
    warn(f"a batch has {people} people, all there are, and not the recipe's {recipe.batch.people}")
    return recipe.model_copy(update={"batch": recipe.batch.model_copy(update={"people": people})})


def _recipe_for_card(recipe: Recipe, card: ModelCard) -> dict[str, Any]:
    """With the model that is really trained, and without a protocol's file name."""
    table = recipe.model_dump(mode="json", exclude={"validation": {"protocol", "protocol_settings"}})
    return table | {"model": card.name, "architecture": card.architecture} if recipe.init else table
