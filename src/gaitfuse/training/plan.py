"""From a recipe and a data set to what a run works with: the first weights, the people, and those held out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from gaitfuse.data.store import Dataset, Record
from gaitfuse.errors import GaitfuseError, format_list, warn
from gaitfuse.inference.recognizer import model_path
from gaitfuse.models.base import GaitModel
from gaitfuse.models.card import person_digest
from gaitfuse.models.file import load_model
from gaitfuse.models.registry import create_model
from gaitfuse.training.batches import Batches
from gaitfuse.training.distributed import Distributed
from gaitfuse.training.recipe import Recipe


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    """As it is run, which a small data set can make differ from what was asked."""
    model: GaitModel
    batches: Batches
    held_out: list[Record]


def make_plan(name: str, original: Recipe, recipe: Recipe, dataset: Dataset | None, world: Distributed) -> Plan:
    torch.manual_seed(recipe.seed)
    model = load_model(model_path(recipe.init)) if recipe.init else create_model(recipe.model, **recipe.architecture)
    facts: dict[str, Any] = {"recipe_name": name, "thresholds": {}, "alignment": "robust"}
    people: dict[str, list[Record]] = {}
    held_out = [] if dataset is None else dataset.part("test")
    if not recipe.simulate:
        if dataset is None:
            raise GaitfuseError(f"recipe {name} trains on a data set; give one with `data`")
        people, held_out = _split(dataset, recipe, model)
        if len(people) < recipe.batch.people:
            warn(f"a batch has {len(people)} people, all there are, and not the recipe's {recipe.batch.people}")
            recipe = recipe.model_copy(update={"batch": recipe.batch.model_copy(update={"people": len(people)})})
        digests = sorted({*model.card.people, *map(person_digest, people)})
        facts |= {"alignment": dataset.header.alignment, "dataset": dataset.header.fingerprint, "people": digests}
    if (size := recipe.batch.people * recipe.batch.walks) % world.size:
        raise GaitfuseError(f"a batch of {size} walks cannot be shared evenly among {world.size} processes")
    model.card = model.card.updated(
        **facts, step=0, recipe=recipe.model_dump(mode="json"), changes=original.differences(recipe)
    )
    walks = [dataset.walk(record) for own in people.values() for record in own] if dataset and people else None
    by_person = np.split(np.arange(len(walks or ())), np.cumsum([len(own) for own in people.values()])[:-1])
    batches = Batches(model.card, recipe.batch, recipe.augment, recipe.seed, walks, by_person, (world.rank, world.size))
    return Plan(recipe, model, batches, _first_people(held_out, recipe.validation.walks))


def _by_person(records: list[Record]) -> dict[str, list[Record]]:
    people: dict[str, list[Record]] = {}
    for record in sorted(records, key=lambda record: record.person):
        people.setdefault(record.person, []).append(record)
    people.pop("", None)
    return people


def _split(dataset: Dataset, recipe: Recipe, model: GaitModel) -> tuple[dict[str, list[Record]], list[Record]]:
    """The training walks of each person, and the walks to validate on."""
    offered, config = dataset.part("train"), model.config
    if left_out := [record for record in offered if config.missing_modalities(record.starts)]:
        lacking = " and ".join(config.missing_modalities(left_out[0].starts))
        if len(left_out) == len(offered):
            other = "silhouettes" if lacking == "keypoints" else "keypoints"
            raise GaitfuseError(
                f"{dataset.path}: has no {lacking}, which {model.card.name} needs; import them too, "
                f"or train with architecture.inputs={other}"
            )
        warn(
            f"{len(left_out)} walks have no {lacking} and are left out: {format_list((r.source for r in left_out), 2)}"
        )
    people = _by_person([record for record in offered if not config.missing_modalities(record.starts)])
    if len(people) - recipe.validation.people < 2:
        spared = f" once {recipe.validation.people} are held out" if recipe.validation.people else ""
        raise GaitfuseError(f"{dataset.path}: has {len(people)} people to train on, and training needs 2{spared}")
    if recipe.validation.people:
        chosen = np.random.default_rng(0).choice(list(people), recipe.validation.people, replace=False)
        return people, [record for person in chosen for record in people.pop(person)]
    return people, [record for record in dataset.records if record.split == "test" and record.person not in people]


def _first_people(records: list[Record], most_walks: int) -> list[Record]:
    kept: list[Record] = []
    for count, own in enumerate(_by_person(records).values()):
        if count >= 2 and len(kept) + len(own) > most_walks:
            break
        kept += own
    return kept
