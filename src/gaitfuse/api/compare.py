"""Any models on any data sets, side by side."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gaitfuse.api.comparison_names import Models, name_datasets, name_models
from gaitfuse.api.embedding_cache import StoringRecognizer
from gaitfuse.api.evaluate import ModelLike
from gaitfuse.api.sharing import load_shared_recognizer
from gaitfuse.data.store import Dataset, Record
from gaitfuse.data.writer import fingerprint
from gaitfuse.errors import GaitfuseError, UnknownNameError, get_choice, warn
from gaitfuse.evaluation.evaluator import (
    AdaptOn,
    Evaluation,
    embeddable_records,
    evaluate_model,
    own_distance,
    select_walks,
)
from gaitfuse.evaluation.paired import paired_difference
from gaitfuse.evaluation.protocols import ProtocolLike
from gaitfuse.evaluation.results import CLOSED_SET_METRICS, ProtocolResult
from gaitfuse.files import PRIVATE_DIRECTORY, PathLike, as_path, lock_directory
from gaitfuse.inference.recognizer import Recognizer
from gaitfuse.reports.comparison import has_comparison, write_comparison
from gaitfuse.scoring.distance import Distance, check_distance

_CACHE = "cached-embeddings"
_UNKNOWN_COST = dict.fromkeys(("parameters", "flops_per_frame", "flops_per_walk"))


class _Run(NamedTuple):
    """One seed of a model."""

    recognizer: Recognizer
    cost: Mapping[str, int | None]
    identity: str
    """Equal for runs that give the same embeddings."""


class _Trial(NamedTuple):
    """A data set, with the models that can embed it and the test walks that all of them can."""

    name: str
    dataset: Dataset
    models: list[str]
    records: list[Record]
    notes: list[str]


class _Scored(NamedTuple):
    result: ProtocolResult
    people: int
    notes: list[str]


def compare(
    models: Models,
    data: PathLike | Dataset | Sequence[PathLike | Dataset],
    out: PathLike | None = None,
    *,
    protocol: ProtocolLike | None = None,
    protocol_settings: Mapping[str, Any] | None = None,
    metric: str = "rank1",
    adapt: AdaptOn | None = None,
    distance: Distance | None = None,
    rerank: bool = False,
    device: str = "auto",
) -> dict[str, Any]:
    """Score models on the same test walks, and give each difference a paired 95% interval over people.

    Args:
        models: Each is `default`, `gei`, a model file, a run, a network or a `Recognizer`. The first is the baseline.
            A dictionary names them, and takes a list for the seeds of one model. So does the text `NAME=MODEL`.
        data: One or more data sets, or their folders.
        out: A folder for the tables and the figures: new, empty or an earlier comparison's. It also keeps the
            embeddings, so that comparing again embeds only what is new.
        protocol: A registered name, a TOML file or a `Protocol`. The default is each data set's own.
        protocol_settings: The settings of a registered protocol.
        metric: What the table shows: `rank1`, `rank5`, `rank10`, `rank20`, `mAP` or `mINP`.
        adapt: As for `evaluate`.
        distance: `euclidean` or `cosine`. The default is each model's own.
        rerank: As for `evaluate`.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.

    Returns:
        The content of `comparison.json`.
    """
    get_choice(dict.fromkeys(CLOSED_SET_METRICS), metric, "metric")
    datasets = name_datasets(data)
    runs = {name: _load_seeds(seeds, device) for name, seeds in name_models(models).items()}
    distances = {name: check_distance(distance or own_distance(seeds[0].recognizer)) for name, seeds in runs.items()}
    trials = [_plan_trial(name, dataset, runs) for name, dataset in datasets.items()]
    for trial in trials:  # fail before any time is spent on a model
        select_walks(trial.dataset, trial.records, protocol, protocol_settings)
    evaluate = partial(
        evaluate_model, protocol=protocol, protocol_settings=protocol_settings, adapt=adapt, rerank=rerank
    )
    comparison: dict[str, Any] = {
        "metric": metric,
        "adapt": adapt,
        "rerank": rerank,
        "models": {
            name: {"seeds": len(seeds), "distance": distances[name], **seeds[0].cost} for name, seeds in runs.items()
        },
        "data": {},
        "notes": [],
    }
    with ExitStack() as stack:
        folder = None if out is None else as_path(out)
        if folder is not None:
            stack.enter_context(lock_directory(folder, _is_comparison, "a comparison"))
            (folder / _CACHE).mkdir(PRIVATE_DIRECTORY, exist_ok=True)
        for trial in trials:
            scored = _score_trial(trial, runs, distances, evaluate, folder and folder / _CACHE)
            comparison["data"][trial.name] = _tabulate(trial.dataset, scored, metric)
            comparison["notes"] += _notes(trial, scored)
        if folder is not None:
            write_comparison(comparison, folder)
    return comparison


def _is_comparison(folder: Path) -> bool:
    """One that was cut short has only its cache, and the user may have deleted that."""
    return (folder / _CACHE).is_dir() or has_comparison(folder)


def _load_seeds(seeds: list[ModelLike], device: str) -> list[_Run]:
    """One model given twice is one seed."""
    return list({run.identity: run for run in (_load(seed, device) for seed in seeds)}.values())


def _load(model: ModelLike, device: str) -> _Run:
    if isinstance(model, str | os.PathLike):
        model = load_shared_recognizer(model, device)
    recognizer = model if isinstance(model, Recognizer) else Recognizer(model, device)
    if (card := recognizer.card) is None:
        return _Run(recognizer, _UNKNOWN_COST | {"parameters": 0}, recognizer.fingerprint)
    from gaitfuse import __version__
    from gaitfuse.models.building import build
    from gaitfuse.models.cost import measure_cost

    cost, code = _UNKNOWN_COST, ""
    with suppress(UnknownNameError):  # an export runs without its plug-in
        network = build(card.name, card.architecture) if isinstance(model, Recognizer) else model
        cost = {**measure_cost(network)}
        with suppress(OSError, TypeError):  # code that was typed in has no file
            code = inspect.getsource(inspect.getmodule(network) or type(network))
    # A plug-in that is being written changes its embeddings and keeps its fingerprint.
    return _Run(recognizer, cost, fingerprint([recognizer.fingerprint, __version__, code]))


def _plan_trial(name: str, dataset: Dataset, runs: Mapping[str, list[_Run]]) -> _Trial:
    test = dataset.part("test")
    models, records, notes = [], test, []
    for model, seeds in runs.items():
        lacking = [run.recognizer.missing_modalities(record.starts) for run in seeds for record in test]
        if test and all(lacking):
            notes.append(f"{model} is left out, since it needs {' and '.join(lacking[0])}")
            continue
        models.append(model)
        for run in seeds:
            records = [record for record in records if not run.recognizer.missing_modalities(record.starts)]
    if not models:
        embeddable_records(seeds[0].recognizer, dataset, test)  # raises, with what is missing
    if test and not records:
        raise GaitfuseError(f"{dataset.path}: none of its test walks has the modalities that all the models need")
    if len(records) < len(test):
        notes.append(f"{len(test) - len(records):,} walks are left out for all, since they lack what some model needs")
    for note in dataset.header.notes:  # the tables leave them out
        warn(f"{name}: {note}")
    return _Trial(name, dataset, models, records, notes)


def _score_trial(
    trial: _Trial,
    runs: Mapping[str, list[_Run]],
    distances: Mapping[str, Distance],
    evaluate: Callable[..., Evaluation],
    cache: Path | None,
) -> dict[str, list[_Scored]]:
    scored: dict[tuple[str, str], _Scored] = {}
    for model in trial.models:
        for recognizer, _, identity in runs[model]:
            if (identity, distances[model]) in scored:
                continue
            if cache is not None:
                file = cache / f"{fingerprint([identity, trial.dataset.path.resolve()])}.npz"
                recognizer = StoringRecognizer(recognizer, file)
            evaluation = evaluate(recognizer, trial.dataset, records=trial.records, distance=distances[model])
            notes = evaluation.publishable_notes
            scored[identity, distances[model]] = _Scored(evaluation.result, evaluation.people, notes)
    return {model: [scored[run.identity, distances[model]] for run in runs[model]] for model in trial.models}


def _tabulate(dataset: Dataset, scored: Mapping[str, list[_Scored]], metric: str) -> dict[str, Any]:
    results = {model: [each.result for each in seeds] for model, seeds in scored.items()}
    scores = {model: [result.scores() for result in seeds] for model, seeds in results.items()}
    baseline, rows = next(iter(scored)), {}
    first = scored[baseline][0]
    for row in scores[baseline][0]:
        differences = (
            (later, earlier, paired_difference(results[later], results[earlier], row, metric))
            for earlier, later in combinations(results, 2)
        )
        rows[row] = {
            "scores": {model: _mean_scores([seed[row] for seed in seeds]) for model, seeds in scores.items()},
            "differences": [
                {"model": model, "baseline": other, **difference._asdict()}
                for model, other, difference in differences
                if difference
            ],
            "cmc": {
                model: np.mean([seed.rows[row].cmc_curve() for seed in seeds], 0).tolist()
                for model, seeds in results.items()
                if row in first.result.rows
            },
        }
    return {
        "simulated": dataset.header.layout == "simulated",
        "protocol": first.result.protocol.name,
        "people": first.people,
        "rows": rows,
    }


def _mean_scores(seeds: list[dict[str, float]]) -> dict[str, float]:
    return {metric: float(np.mean([seed[metric] for seed in seeds])) for metric in seeds[0]}


def _notes(trial: _Trial, scored: Mapping[str, list[_Scored]]) -> Iterator[str]:
    """A note that every model has is given once."""
    models_with: dict[str, list[str]] = {note: [*trial.models] for note in trial.notes}
    for model, seeds in scored.items():
        for note in dict.fromkeys(note for seed in seeds for note in seed.notes):
            models_with.setdefault(note, []).append(model)
    for note, models in models_with.items():
        yield f"{trial.name}: {note}" if models == trial.models else f"{', '.join(models)} on {trial.name}: {note}"
