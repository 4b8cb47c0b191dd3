"""Scoring the model on held-out people while it trains."""

import logging

from torch import nn
from torch.utils.tensorboard import SummaryWriter

from gaitfuse.data.store import Dataset, Record
from gaitfuse.errors import GaitfuseError, warn
from gaitfuse.evaluation.evaluator import evaluate_model
from gaitfuse.evaluation.protocols import load_protocol
from gaitfuse.inference.recognizer import Recognizer
from gaitfuse.models.building import card_of
from gaitfuse.models.file import build_with_weights, model_tensors
from gaitfuse.training.recipe import Validation

logger = logging.getLogger(__name__)


class Validator:
    """These few people are for watching the trend, not for comparing with a benchmark."""

    def __init__(self, settings: Validation, dataset: Dataset, records: list[Record], device: str) -> None:
        self._every, self._dataset, self._records, self._device = settings.every, dataset, records, device
        self._protocol = None
        if settings.protocol:
            self._protocol = load_protocol(settings.protocol, settings.protocol_settings)
        elif settings.protocol_settings:
            raise GaitfuseError("validation.protocol_settings needs validation.protocol")
        elif dataset.header.protocol not in (None, "cross-view"):  # a benchmark's own needs all its test people
            self._protocol = load_protocol("retrieval")
            self._records = [record._replace(role="") for record in records]

    def is_due(self, step: int) -> bool:
        return bool(self._records and self._every) and step % self._every == 0

    def validate(self, model: nn.Module, step: int, log: SummaryWriter) -> None:
        # A new model, since the trainer has changed this one's layers.
        recognizer = Recognizer(build_with_weights(card_of(model), model_tensors(model), "the run"), self._device)
        try:
            result = evaluate_model(recognizer, self._dataset, self._protocol, self._records).result
        except GaitfuseError as error:
            warn(f"no validation: {error}")
            return
        for row, scores in result.scores().items():
            for metric, value in scores.items():
                log.add_scalar(f"validation/{row}/{metric}", value, step)
        rank1 = ", ".join(f"{row} {scores['rank1']:.1f}" for row, scores in result.scores().items())
        probes = max(len(row.probes) for row in result.rows.values())
        logger.info("step %d: rank-1 %s (protocol %s, %d held-out probes)", step, rank1, result.protocol.name, probes)
