"""Scoring a model, with its report and its submission file."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaitfuse.data.store import Dataset
from gaitfuse.evaluation.evaluation import evaluate_model
from gaitfuse.evaluation.submission import require_submittable, write_submission
from gaitfuse.files import PathLike, as_path, refuse_to_overwrite
from gaitfuse.inference.recognizer import Recognizer

if TYPE_CHECKING:
    from gaitfuse.models.base import GaitModel


def evaluate(
    model: "PathLike | Recognizer | GaitModel",
    data: PathLike | Dataset,
    protocol: str | None = None,
    *,
    report: PathLike | None = None,
    submission: PathLike | None = None,
    overwrite: bool = False,
    keypoint_noise: float = 0.0,
) -> dict[str, Any]:
    """What `evaluate --json` prints: `scores` as `score()` gives them, with their protocol, counts and notes."""
    report, submission = (None if path is None else as_path(path) for path in (report, submission))
    refuse_to_overwrite(report, overwrite, [".html"])
    refuse_to_overwrite(submission, overwrite, [".zip"])
    dataset = data if isinstance(data, Dataset) else Dataset(data)
    if submission is not None:
        require_submittable(dataset)
    if not isinstance(model, Recognizer):
        model = Recognizer.load(model) if isinstance(model, str | Path) else Recognizer(model)  # type: ignore[arg-type]
    evaluation = evaluate_model(model, dataset, protocol, keypoint_noise=keypoint_noise)
    if submission is not None:
        write_submission(model, evaluation, submission)
    if report is not None:
        from gaitfuse.reports.evaluation import write_evaluation

        write_evaluation(evaluation, model, report)
    return evaluation.summary
