"""An ablation study: variants of a recipe, each trained with several seeds and scored side by side."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat

from gaitfuse.data.store import Dataset
from gaitfuse.errors import GaitfuseError
from gaitfuse.evaluation.evaluator import Evaluation, evaluate_model, select_walks
from gaitfuse.evaluation.protocols import Protocol, ProtocolLike
from gaitfuse.files import PathLike, as_path
from gaitfuse.inference.recognizer import Recognizer
from gaitfuse.models.file import load_model
from gaitfuse.reports import charts
from gaitfuse.reports.study import StudyFiles
from gaitfuse.settings import Settings
from gaitfuse.training.distributed import init_distributed
from gaitfuse.training.keys import flatten_keys
from gaitfuse.training.loop import train
from gaitfuse.training.recipe import list_shipped, load_recipe, read_toml
from gaitfuse.training.run import MODEL, run_folder

logger = logging.getLogger(__name__)


class Variant(Settings):
    name: str
    recipe: str | None = None
    """In place of the study's."""
    set: dict[str, Any] = {}
    """Overrides of the recipe."""
    keypoint_noise: NonNegativeFloat = 0.0
    published: float | None = None


class Study(Settings):
    """Recipes and protocols are names, or files relative to the study's own."""

    title: str
    recipe: str | None = None
    family: str | None = None
    """Without `recipe`, it trains by `FAMILY-LAYOUT` where that recipe exists, and otherwise by `FAMILY-tiny`."""
    protocol: str | None = None
    protocol_settings: dict[str, Any] = {}
    published_on: str = ""
    variants: list[Variant] = Field(min_length=1)


class _VariantRuns(NamedTuple):
    variant: Variant
    recipe: PathLike
    overrides: dict[str, Any]
    folders: dict[int, Path]
    """By seed."""


def ablate(
    study: PathLike,
    data: PathLike | Dataset,
    out: PathLike,
    overrides: Mapping[str, Any] | None = None,
    recipe: PathLike | None = None,
    seeds: int = 3,
    device: str = "auto",
    protocol: ProtocolLike | None = None,
) -> dict[str, Any] | None:
    """Train a study's variants, score them, and write `STUDY.json` and `STUDY.html`. The same call again resumes.

    Args:
        study: The name of a shipped study, or a TOML file.
        data: The data set to train and to score on.
        out: A folder. Studies in one folder share the runs that they have in common.
        overrides: Changes to the recipe, for every variant.
        recipe: A name or a TOML file, in place of the study's.
        seeds: How many times each variant is trained.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        protocol: A name, a TOML file or a `Protocol`, in place of the study's or the data set's.

    Returns:
        The content of `STUDY.json`. Under `torchrun`, every process but the first gets `None`.
    """
    if seeds < 1:
        raise GaitfuseError(f"`seeds` must be at least 1, not {seeds}")
    settings, path, out = Study.parse(read_toml(study, "studies"), f"study {study}"), as_path(study), as_path(out)
    dataset = data if isinstance(data, Dataset) else Dataset(data)
    files = StudyFiles(out, path.stem)
    # Training may take days, so whatever can fail is checked first.
    files.check_replaceable()
    protocol_settings = {} if protocol else settings.protocol_settings
    protocol = protocol or _resolve(settings.protocol, path)
    protocol = select_walks(dataset, dataset.part("test"), protocol, protocol_settings)[1].protocol
    recipe = recipe or _study_recipe(settings, path, dataset)
    plans = [_plan_runs(variant, recipe, overrides or {}, seeds, path, out) for variant in settings.variants]
    with init_distributed(device) as distributed:
        for plan in plans:
            for seed, folder in plan.folders.items():
                if distributed.leads:
                    logger.info("%s, seed %d: %s", plan.variant.name, seed, folder)
                train(plan.recipe, dataset, folder, device=device, **plan.overrides | {"seed": seed})
    return _tabulate(settings, plans, dataset, protocol, device, files) if distributed.leads else None


def _resolve(name: str | None, study_path: Path) -> PathLike | None:
    """A name stays a name. A TOML file is found beside the study's."""
    if name is None or not name.lower().endswith(".toml"):
        return name
    return study_path.parent / as_path(name)


def _study_recipe(study: Study, path: Path, dataset: Dataset) -> PathLike | None:
    if study.recipe or not study.family:
        return _resolve(study.recipe, path)
    published = f"{study.family}-{dataset.header.layout}"
    return published if published in list_shipped("recipes") else f"{study.family}-tiny"


def _plan_runs(
    variant: Variant, default: PathLike | None, overrides: Mapping[str, Any], seeds: int, study_path: Path, out: Path
) -> _VariantRuns:
    if not (recipe := _resolve(variant.recipe, study_path) or default):
        raise GaitfuseError(f"study {study_path}: names no recipe for {variant.name!r}; give it the key recipe")
    changes = flatten_keys(overrides) | flatten_keys(variant.set)
    settings = load_recipe(recipe, changes)
    folders = {
        seed: run_folder(out / "runs", settings.model_copy(update={"seed": seed}))
        for seed in range(settings.seed, settings.seed + seeds)
    }
    return _VariantRuns(variant, recipe, changes, folders)


def _tabulate(
    study: Study, plans: list[_VariantRuns], dataset: Dataset, protocol: Protocol, device: str, files: StudyFiles
) -> dict[str, Any]:
    rows, pictures, training, notes = [], [], list[str](), list[str]()
    for plan in plans:
        scores: list[dict[str, dict[str, float]]] = []
        for folder in reversed(plan.folders.values()):  # end on the first seed, whose model is pictured
            model = load_model(folder / MODEL)
            recognizer = Recognizer(model, device)
            evaluation = evaluate_model(recognizer, dataset, protocol, keypoint_noise=plan.variant.keypoint_noise)
            scores.insert(0, evaluation.result.scores())
        rows.append(
            {
                "name": plan.variant.name,
                "parameters": sum(parameter.numel() for parameter in model.parameters()),
                "rank1": {row: _mean_and_deviation([seed[row]["rank1"] for seed in scores]) for row in scores[0]},
                "published": plan.variant.published,
                "scores": scores,
            }
        )
        pictures.append(
            {
                "name": plan.variant.name,
                "tsne": charts.tsne(evaluation.embeddings, [record.person for record in evaluation.records]),
                "features": charts.feature_maps(recognizer.feature_map(dataset.walk(evaluation.records[0]))),
            }
        )
        training.append(f"{evaluation.summary['step']:,} steps of {plan.recipe}")
        notes += evaluation.notes
    table = {
        "title": study.title,
        "method": _describe_method(evaluation, training, notes, len(scores)),
        "published_on": study.published_on,
        "variants": rows,
    }
    files.write(table, pictures)
    return table


def _mean_and_deviation(values: list[float]) -> dict[str, Any]:
    deviation = float(np.std(values, ddof=1)) if len(values) > 1 else 0.0
    return {"mean": float(np.mean(values)), "deviation": deviation, "seeds": values}


def _describe_method(evaluation: Evaluation, training: list[str], notes: list[str], seeds: int) -> str:
    summary = evaluation.summary
    people = f"{summary['people']} {'simulated ' if summary['simulated'] else ''}people"
    return (
        f"Rank-1 by protocol {summary['protocol']} on {people} ({max(summary['probes'].values())} probes), after "
        f"{' or '.join(dict.fromkeys(training))}: the mean and standard deviation over {seeds} seeds."
        + "".join(f" Note: {note}." for note in dict.fromkeys(notes))
    )
