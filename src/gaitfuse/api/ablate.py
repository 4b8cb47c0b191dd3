"""A study: variants of one recipe, each trained with several seeds and scored side by side."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat

from gaitfuse.data.store import Dataset
from gaitfuse.data.writer import fingerprint
from gaitfuse.evaluation.evaluation import Evaluation, evaluate_model
from gaitfuse.files import PathLike, write_atomically
from gaitfuse.inference.recognizer import Recognizer
from gaitfuse.models.cost import measure_cost
from gaitfuse.models.file import load_model
from gaitfuse.reports import charts
from gaitfuse.reports.pages import write_page
from gaitfuse.settings import Settings
from gaitfuse.training.distributed import init_distributed
from gaitfuse.training.loop import train
from gaitfuse.training.recipe import flatten_keys, list_shipped, load_recipe, read_toml
from gaitfuse.training.run import MODEL

logger = logging.getLogger(__name__)


class Variant(Settings):
    name: str
    set: dict[str, Any] = {}
    """Overrides of the recipe."""
    keypoint_noise: NonNegativeFloat = 0.0
    published: float | None = None


class Study(Settings):
    title: str
    family: str
    """It trains by `FAMILY-LAYOUT` where that recipe exists for the data, and otherwise by `FAMILY-tiny`."""
    published_on: str = ""
    variants: list[Variant] = Field(min_length=1)


def ablate(
    name: PathLike,
    data: PathLike,
    out: Path,
    overrides: Mapping[str, Any],
    recipe: str | None = None,
    seeds: int = 3,
    device: str = "auto",
) -> dict[str, Any] | None:
    """Writes `STUDY.json` and `STUDY.html`. Studies in one folder share their equal runs.

    Under `torchrun`, only the first process returns the table.
    """
    study, dataset = Study.parse(read_toml(name, "studies"), f"study {name}"), Dataset(data)
    paper = f"{study.family}-{dataset.header.layout}"
    recipe = recipe or (paper if paper in list_shipped("recipes") else f"{study.family}-tiny")
    first_seed = load_recipe(recipe, overrides).seed
    settings = [flatten_keys(overrides) | flatten_keys(variant.set) for variant in study.variants]
    runs = [[_run_folder(out, recipe, own, first_seed + seed) for seed in range(seeds)] for own in settings]
    with init_distributed(device) as world:
        for variant, own, folders in zip(study.variants, settings, runs, strict=True):
            for seed, folder in enumerate(folders, first_seed):
                if world.leads:
                    logger.info("%s, seed %d: %s", variant.name, seed, folder)
                train(recipe, dataset, folder, device=device, **own | {"seed": seed})
    if not world.leads:
        return None
    return _tabulate(study, dataset, runs, recipe, out / Path(name).stem, device)


def _run_folder(out: Path, recipe: str, overrides: dict[str, Any], seed: int) -> Path:
    settings = load_recipe(recipe, overrides)
    facts = settings.model_dump(exclude={"seed", "architecture", "machine", "validation"}), settings.config.model_dump()
    return out / "runs" / f"{settings.model}-{fingerprint(facts)[:8]}-seed{seed}"


def _tabulate(
    study: Study, dataset: Dataset, runs: list[list[Path]], recipe: str, stem: Path, device: str
) -> dict[str, Any]:
    rows, plots, features = [], {}, {}
    for variant, folders in zip(study.variants, runs, strict=True):
        results: list[dict[str, dict[str, float]]] = []
        for folder in reversed(folders):  # so that the first seed's model is at hand for the pictures
            model = load_model(folder / MODEL)
            recognizer = Recognizer(model, device)
            evaluation = evaluate_model(recognizer, dataset, keypoint_noise=variant.keypoint_noise)
            results.insert(0, evaluation.scoring.scores())
        plots[variant.name] = charts.tsne(evaluation.embeddings, [record.person for record in evaluation.records])
        features[variant.name] = charts.feature_maps(recognizer.feature_map(dataset.walk(evaluation.records[0])))
        rank1 = {name: _spread([scores[name]["rank1"] for scores in results]) for name in results[0]}
        parameters = measure_cost(model)["parameters"]
        rows.append(
            {
                "name": variant.name,
                "parameters": parameters,
                "rank1": rank1,
                "published": variant.published,
                "scores": results,
            }
        )
    table = {
        "title": study.title,
        "method": _method(evaluation, recipe, len(runs[0])),
        "published_on": study.published_on,
        "variants": rows,
    }
    write_atomically(stem.with_suffix(".json"), json.dumps(table, indent=1))
    write_page("study.html", stem.with_suffix(".html"), study=table, plots=plots, features=features)
    return table


def _spread(values: list[float]) -> dict[str, Any]:
    return {"mean": float(np.mean(values)), "deviation": float(np.std(values, ddof=len(values) > 1)), "seeds": values}


def _method(evaluation: Evaluation, recipe: str, seeds: int) -> str:
    summary = evaluation.summary
    people = f"{summary['people']} {'simulated ' if summary['simulated'] else ''}people"
    notes = "".join(f" Note: {note}." for note in summary["notes"] if "noise" not in note)
    return (
        f"Rank-1 by protocol {summary['protocol']} on {people} ({max(summary['probes'].values())} probes), after "
        f"{summary['step']:,} steps of {recipe}: the mean and standard deviation over {seeds} seeds.{notes}"
    )
