"""Scoring a model, with its report and its submission file."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gaitfuse.data.store import Dataset
from gaitfuse.errors import GaitfuseError
from gaitfuse.evaluation.evaluator import AdaptOn, evaluate_model
from gaitfuse.evaluation.protocols import ProtocolLike
from gaitfuse.evaluation.submission import require_submittable, write_submission
from gaitfuse.files import PathLike, as_path, refuse_to_overwrite
from gaitfuse.inference.recognizer import Recognizer

if TYPE_CHECKING:
    from torch import nn


def evaluate(
    model: "PathLike | Recognizer | nn.Module",
    data: PathLike | Dataset,
    protocol: ProtocolLike | None = None,
    *,
    protocol_settings: Mapping[str, Any] | None = None,
    adapt: AdaptOn | None = None,
    report: PathLike | None = None,
    submission: PathLike | None = None,
    overwrite: bool = False,
    keypoint_noise: float = 0.0,
) -> dict[str, Any]:
    """Score a model on a data set's test people.

    Args:
        model: `default`, `gei`, a model file, a network or a `Recognizer`.
        data: A data set, or its folder.
        protocol: A registered name, a TOML file or a `Protocol`. The default is the data set's own.
        protocol_settings: The settings of a registered protocol.
        adapt: Learn the cameras first, as a gallery does, from the `train` split or from the scored `test` walks.
            Neither reads a person's label.
        report: An HTML page to write.
        submission: A zip file to write, for GREW's server.
        overwrite: Replace those two files if they exist.
        keypoint_noise: The standard deviation of noise to add to the keypoints, in pixels of the maps' canvas.

    Returns:
        Plain values that JSON can hold: `scores` as `score()` gives them, with their intervals, counts and `notes`.
    """
    report, submission = (None if path is None else as_path(path) for path in (report, submission))
    refuse_to_overwrite(report, overwrite, [".html"])
    refuse_to_overwrite(submission, overwrite, [".zip"])
    dataset = data if isinstance(data, Dataset) else Dataset(data)
    if submission is not None:
        require_submittable(dataset)
        if adapt:
            raise GaitfuseError("GREW names no cameras to learn, so `adapt` cannot go with `submission`")
    if not isinstance(model, Recognizer):
        model = Recognizer.load(model) if isinstance(model, str | os.PathLike) else Recognizer(model)
    evaluation = evaluate_model(
        model, dataset, protocol, protocol_settings=protocol_settings, adapt=adapt, keypoint_noise=keypoint_noise
    )
    if submission is not None:
        write_submission(model, evaluation, submission)
    if report is not None:
        from gaitfuse.reports.evaluation import write_evaluation

        write_evaluation(evaluation, model, report)
    return evaluation.summary
