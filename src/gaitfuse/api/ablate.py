"""An ablation study: variants of a recipe, each trained with several seeds and scored side by side."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gaitfuse.data.store import Dataset
from gaitfuse.errors import warn
from gaitfuse.evaluation.evaluator import Evaluation, evaluate_model
from gaitfuse.evaluation.paired import paired_difference
from gaitfuse.evaluation.protocols import ProtocolLike
from gaitfuse.evaluation.results import EUCLIDEAN, ProtocolResult
from gaitfuse.files import PathLike, as_path
from gaitfuse.inference.recognizer import Recognizer
from gaitfuse.models.file import load_model
from gaitfuse.reports import charts
from gaitfuse.reports.study import StudyFiles
from gaitfuse.training.distributed import init_distributed
from gaitfuse.training.loop import train
from gaitfuse.training.run import MODEL
from gaitfuse.training.study import StudyPlan, plan_study

logger = logging.getLogger(__name__)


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
    plan = plan_study(study, data, out, overrides, recipe, seeds, protocol)
    files = StudyFiles(as_path(out), as_path(study).stem)
    files.check_replaceable()
    for note in plan.dataset.header.notes:  # the table leaves them out
        warn(f"{plan.dataset.name}: {note}")
    with init_distributed(device) as distributed:
        for run in plan.runs():
            if distributed.leads:
                logger.info("%s, seed %d: %s", run.variant, run.overrides["seed"], run.folder)
            train(run.recipe, plan.dataset, run.folder, device=device, **run.overrides)
    if not distributed.leads:
        return None
    scored = score_study(plan, device)
    table = tabulate(plan, scored)
    files.write(table, [_pictures(variant, plan.dataset) for variant in scored])
    return table


class ScoredVariant(NamedTuple):
    name: str
    parameters: int
    results: list[ProtocolResult]
    """One for each seed."""
    notes: list[str]
    recognizer: Recognizer
    evaluation: Evaluation
    """These two are the first seed's."""


def score_study(plan: StudyPlan, device: str) -> list[ScoredVariant]:
    scored = []
    for variant, runs in zip(plan.study.variants, plan.variant_runs, strict=True):
        results, notes = list[ProtocolResult](), []
        for run in reversed(runs):  # end on the first seed
            model = load_model(run.folder / MODEL)
            recognizer = Recognizer(model, device)
            evaluation = evaluate_model(recognizer, plan.dataset, plan.protocol, keypoint_noise=variant.keypoint_noise)
            results.insert(0, evaluation.result)
            notes += evaluation.publishable_notes
        if evaluation.result.scoring != EUCLIDEAN:
            notes.append(f"{variant.name!r} is scored by {evaluation.result.scoring.distance} distance")
        parameters = sum(parameter.numel() for parameter in model.parameters())
        scored.append(ScoredVariant(variant.name, parameters, results, notes, recognizer, evaluation))
    return scored


def tabulate(plan: StudyPlan, scored: list[ScoredVariant]) -> dict[str, Any]:
    study, gei = plan.study, _score_gei(plan)
    reference = next(variant for variant in scored if study.reference in (None, variant.name))
    rows = []
    for variant, settings in zip(scored, study.variants, strict=True):
        scores = [result.scores() for result in variant.results]
        rows.append(
            {
                "name": variant.name,
                "parameters": variant.parameters,
                "rank1": {row: _mean_and_deviation([seed[row]["rank1"] for seed in scores]) for row in scores[0]},
                "over_reference": {} if variant is reference else _differences(variant.results, reference.results),
                "over_gei": _differences(variant.results, [gei]) if gei else {},
                "published": settings.published,
                "scores": scores,
            }
        )
    return {
        "title": study.title,
        "method": _describe_method(plan, scored, reference.name),
        "published_on": study.published_on,
        "reference": reference.name,
        "gei": {row: scores["rank1"] for row, scores in gei.scores().items()} if gei else {},
        "variants": rows,
    }


def _score_gei(plan: StudyPlan) -> ProtocolResult | None:
    """The mean silhouette needs no training, so a variant that does not beat it has learnt little."""
    if any("silhouettes" not in record.starts for record in plan.dataset.part("test")):
        return None
    return evaluate_model(Recognizer.load("gei"), plan.dataset, plan.protocol).result


def _differences(results: list[ProtocolResult], baseline: list[ProtocolResult]) -> dict[str, dict[str, float]]:
    baseline_rows = baseline[0].scores()
    found = {row: paired_difference(results, baseline, row) for row in results[0].scores() if row in baseline_rows}
    return {row: difference._asdict() for row, difference in found.items() if difference}


def _mean_and_deviation(values: list[float]) -> dict[str, Any]:
    deviation = float(np.std(values, ddof=1)) if len(values) > 1 else 0.0
    return {"mean": float(np.mean(values)), "deviation": deviation, "seeds": values}


def _describe_method(plan: StudyPlan, scored: list[ScoredVariant], reference: str) -> str:
    summary, seeds = scored[-1].evaluation.summary, len(scored[-1].results)
    people = f"{summary['people']} {'simulated ' if summary['simulated'] else ''}people"
    training = dict.fromkeys(
        f"{variant.evaluation.summary['step']:,} steps of {runs[0].recipe}"
        for variant, runs in zip(scored, plan.variant_runs, strict=True)
    )
    spread, interval = f"the mean and standard deviation over {seeds} seeds", "people and seeds"
    if seeds == 1:
        spread, interval = "one seed", "people, which leaves out the luck of training"
    notes = dict.fromkeys(note for variant in scored for note in variant.notes)
    return (
        f"Rank-1 by protocol {summary['protocol']} on {people} ({max(summary['probes'].values())} probes), after "
        f"{' or '.join(training)}: {spread}. Each difference from {reference!r} has its paired 95% interval over "
        f"{interval}." + "".join(f" Note: {note}." for note in notes)
    )


def _pictures(variant: ScoredVariant, dataset: Dataset) -> dict[str, Any]:
    evaluation = variant.evaluation
    feature_map = variant.recognizer.feature_map(dataset.walk(evaluation.records[0]))
    people, views = zip(*((record.person, record.view) for record in evaluation.records), strict=True)
    return {
        "name": variant.name,
        "tsne": charts.tsne(evaluation.embeddings, people, views, evaluation.result.scoring.distance),
        "features": charts.feature_maps(feature_map),
    }
