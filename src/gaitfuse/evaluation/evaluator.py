"""Evaluating one model on one data set by one protocol."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from gaitfuse.data.check import dataset_notes, walk_doubts
from gaitfuse.data.store import Catalogue, Dataset, Record
from gaitfuse.errors import GaitfuseError, format_list
from gaitfuse.evaluation.counting import describe_counting
from gaitfuse.evaluation.embedding_file import EmbeddingFile
from gaitfuse.evaluation.metrics import score_selection
from gaitfuse.evaluation.protocols import Protocol, ProtocolLike, load_protocol
from gaitfuse.evaluation.results import ProtocolResult, Scoring
from gaitfuse.evaluation.selection import Selection
from gaitfuse.features.skeleton import add_keypoint_noise
from gaitfuse.inference.recognizer import Recognizer
from gaitfuse.models.card import ModelCard
from gaitfuse.names import name_key
from gaitfuse.progress import with_progress
from gaitfuse.scoring.distance import Distance, check_embeddings
from gaitfuse.scoring.site_learning import fit_adaptation
from gaitfuse.walk import DISTRACTOR, Walk

AdaptOn = Literal["train", "test"]
_MAX_ADAPTATION_WALKS = 20_000  # of a training split, to bound the time spent on embedding it


@dataclass(frozen=True)
class Evaluation:
    dataset: Catalogue
    model: str
    records: list[Record]
    """The scored walks, in the order of `embeddings` and of the indices in `result`."""
    embeddings: np.ndarray
    """As they were scored, and so after any adaptation."""
    result: ProtocolResult
    notes: list[str]
    unscored: int
    """How many test walks are not among `records`."""
    adapt: AdaptOn | None
    adaptation_summary: str | None
    card: ModelCard | None = None
    keypoint_noise: float = 0.0

    @property
    def people(self) -> int:
        return len(set(self.result.people.names) - {""})

    @property
    def publishable_notes(self) -> list[str]:
        """Without the warnings of the data set's import, which may name people and folders."""
        private = self.dataset.header.notes
        stand_in = ["the data set's import gave warnings, which checking it lists"] if private else []
        return [*(note for note in self.notes if note not in private), *stand_in]

    def walk(self, index: int) -> Walk:
        assert isinstance(self.dataset, Dataset)
        return self.dataset.walk(self.records[index])

    def doubt(self, index: int) -> str | None:
        """Why a walk may be no fair trial, as checking its data set would say."""
        stored = [note.text for note in self.records[index].notes if note.kind in ("doubt", "partial")]
        found = walk_doubts(self.walk(index)) if isinstance(self.dataset, Dataset) else []
        return "; ".join(dict.fromkeys([*found, *stored])) or None

    @cached_property
    def probes(self) -> list[int]:
        """Of any row."""
        return np.unique(np.concatenate([row.probes for row in self.result.rows.values()])).tolist()

    @cached_property
    def doubtful_probes(self) -> dict[int, str]:
        probes = with_progress(self.probes, "checking the probes", len(self.probes))
        return {probe: doubt for probe in probes if (doubt := self.doubt(probe))}

    @cached_property
    def summary(self) -> dict[str, Any]:
        card, rows = self.card, self.result.rows
        noise = [f"the keypoints have noise of {self.keypoint_noise:g} canvas pixels"] if self.keypoint_noise else []
        return {
            "protocol": self.result.protocol.name,
            "protocol_summary": self.result.protocol.description,
            "distance": self.result.scoring.distance,
            "rerank": self.result.scoring.rerank,
            "adapt": self.adapt,
            "adaptation": self.adaptation_summary,
            "scores": self.result.scores(),
            "intervals": {name: row.intervals() for name, row in rows.items()},
            "probes": {name: int(row.counted.any(1).sum()) for name, row in rows.items()},
            "gallery": {name: len(row.gallery) for name, row in rows.items()},
            "by_view": {
                name: {"views": row.views, "rank1": row.rank1_by_view().tolist()}
                for name, row in rows.items()
                if row.views
            },
            "counting": describe_counting(self.result, len(self.records), self.unscored, len(self.dataset.dropped)),
            "data": str(self.dataset.path),
            "simulated": self.dataset.header.layout == "simulated",
            "people": self.people,
            "model": self.model,
            "step": card.step if card else None,
            "steps": card.recipe.get("steps") if card else None,
            "recipe": card.recipe_name if card else None,
            "changes": card.changes if card else {},
            "notes": self.notes + noise,
        }


def evaluate_model(
    recognizer: Recognizer,
    dataset: Dataset,
    protocol: ProtocolLike | None = None,
    records: Sequence[Record] | None = None,
    *,
    protocol_settings: Mapping[str, Any] | None = None,
    adapt: AdaptOn | None = None,
    distance: Distance | None = None,
    rerank: bool = False,
    keypoint_noise: float = 0.0,
) -> Evaluation:
    """On the test split, or on `records`. `keypoint_noise` is a standard deviation in pixels of the maps' canvas."""
    given = dataset.part("test") if records is None else records
    kept, left_out = embeddable_records(recognizer, dataset, given)
    embedder = _Embedder(
        model_name(recognizer),
        lambda chosen: check_embeddings(recognizer.embed(_read_walks(dataset, chosen, keypoint_noise), len(chosen))),
        lambda chosen: embeddable_records(recognizer, dataset, chosen)[0],
    )
    scoring = Scoring(distance or own_distance(recognizer), rerank)
    evaluation = _evaluate(embedder, dataset, kept, protocol, protocol_settings, adapt, scoring)
    return replace(
        evaluation,
        notes=[*_training_notes(recognizer.card, dataset, evaluation.records), *left_out, *evaluation.notes],
        unscored=len(given) - len(evaluation.records),
        card=recognizer.card,
        keypoint_noise=keypoint_noise,
    )


def evaluate_file(
    file: EmbeddingFile,
    protocol: ProtocolLike | None = None,
    *,
    protocol_settings: Mapping[str, Any] | None = None,
    adapt: AdaptOn | None = None,
    distance: Distance | None = None,
    rerank: bool = False,
) -> Evaluation:
    embedder, scoring = _Embedder(file.model, file.embeddings, list), Scoring(distance or file.distance, rerank)
    evaluation = _evaluate(embedder, file, file.part("test"), protocol, protocol_settings, adapt, scoring)
    if any(record.split != "test" for record in evaluation.records):
        evaluation.notes.append("these walks have no split, and the file cannot tell whom the model was trained on")
    return evaluation


def model_name(recognizer: Recognizer) -> str:
    return recognizer.card.name if recognizer.card else "gei"


def own_distance(recognizer: Recognizer) -> Distance:
    return recognizer.card.spec.distance if recognizer.card else "euclidean"


class _Embedder(NamedTuple):
    name: str
    embed: Callable[[list[Record]], np.ndarray]
    embeddable: Callable[[list[Record]], list[Record]]


def _evaluate(
    embedder: _Embedder,
    dataset: Catalogue,
    given: list[Record],
    protocol: ProtocolLike | None,
    protocol_settings: Mapping[str, Any] | None,
    adapt: AdaptOn | None,
    scoring: Scoring,
) -> Evaluation:
    if adapt not in (None, "train", "test"):
        raise GaitfuseError(f"`adapt` is 'train' or 'test', not {adapt!r}")
    records, selection, notes = select_walks(dataset, given, protocol, protocol_settings)
    training = _training_records(dataset, embedder.embeddable) if adapt == "train" else []
    embeddings, adaptation = embedder.embed(records), None
    if adapt:
        cameras = _cameras(records, selection.protocol)
        fitted_cameras = _cameras(training, selection.protocol) if training else cameras
        fitted = fit_adaptation(embedder.embed(training) if training else embeddings, fitted_cameras)
        embeddings, adaptation = fitted.apply(embeddings, cameras), fitted.summary
        if fitted.adaptation is None:
            notes.append("the adaptation learnt nothing, so the scores are the same as without it")
        elif unseen := sorted(set(cameras) - set(fitted_cameras)):
            notes.append(f"the training split has no walks from {len(unseen)} of the cameras: {format_list(unseen)}")
    result = score_selection(embeddings, selection, scoring)
    notes, unscored = [*notes, *result.notes, *dataset_notes(dataset)], len(given) - len(records)
    return Evaluation(dataset, embedder.name, records, embeddings, result, notes, unscored, adapt, adaptation)


def embeddable_records(
    recognizer: Recognizer, dataset: Dataset, records: Sequence[Record]
) -> tuple[list[Record], list[str]]:
    """The walks that have the modalities that the model needs, and a note on the others."""
    kept, left_out = list[Record](), list[Record]()
    for record in records:
        (left_out if recognizer.missing_modalities(record.starts) else kept).append(record)
    if not left_out:
        return kept, []
    missing = recognizer.missing_modalities(left_out[0].starts)
    lacking = " and ".join(missing)
    if not kept:
        remedy = "; import it with `poses`" if "keypoints" in missing else ""
        raise GaitfuseError(f"{dataset.path}: has no {lacking}, which the model needs{remedy}")
    sources = format_list((record.source for record in left_out), 2)
    return kept, [f"{len(left_out)} walks are left out, which have no {lacking}: {sources}"]


def select_walks(
    dataset: Catalogue, records: list[Record], protocol: ProtocolLike | None, settings: Mapping[str, Any] | None
) -> tuple[list[Record], Selection, list[str]]:
    """The walks to score, their places in the protocol, and notes. It fails before any time is spent on a model."""
    if not records:
        raise GaitfuseError(f"{dataset.path}: has no walks to test on; all are in the training split")
    if not any(record.person for record in records):
        raise GaitfuseError(f"{dataset.path}: its walks name no person to score by; import them from a manifest")
    protocol, notes = load_protocol(protocol or _default_protocol(dataset, records), settings), []
    if dataset.header.protocol == "grew" and any(record.role == "probe" and not record.person for record in records):
        records = _with_stand_in_probes(records)
        notes.append(
            "GREW's probes are unlabelled, so each person's second gallery walk stands in for them. This is not "
            "comparable with published scores, which come from the owners' server: see `submission`"
        )
    probe = _probe_mask(records)
    if probe is None and protocol.roles == "optional":
        notes.append("no walk is marked as a probe, so each is one in turn, against all the others")
    people, conditions, views = zip(
        *((record.person, record.condition, record.view) for record in records), strict=True
    )
    return records, Selection(protocol, people, conditions, views, probe), notes


def _default_protocol(dataset: Catalogue, records: Sequence[Record]) -> str:
    """The benchmark's own; otherwise `cross-view` where there are a few views that recur."""
    views = len({record.view for record in records})
    return dataset.header.protocol or ("cross-view" if 1 < views <= min(len(records) // 4, 64) else "retrieval")


def _probe_mask(records: Sequence[Record]) -> np.ndarray | None:
    """Where only one of the two roles is marked, the unmarked walks have the other."""
    roles = np.array([record.role for record in records])
    if (roles == "probe").any():
        return roles == "probe"
    return roles != "gallery" if (roles == "gallery").any() else None


def _training_records(dataset: Catalogue, embeddable: Callable[[list[Record]], list[Record]]) -> list[Record]:
    """To adapt on. A walk without a split is also scored, and so is not one of them."""
    if not (records := [record for record in dataset.records if record.split == "train"]):
        raise GaitfuseError(
            f"{dataset.path}: has no training split to adapt on; import it with a `split`, or use `adapt='test'`"
        )
    records = embeddable(records)
    chosen = np.random.default_rng(0).permutation(len(records))[:_MAX_ADAPTATION_WALKS]
    return [records[index] for index in np.sort(chosen)]


def _cameras(records: Sequence[Record], protocol: Protocol) -> list[str]:
    return [protocol.camera_of(record.view) for record in records]


def _read_walks(dataset: Dataset, records: Sequence[Record], keypoint_noise: float) -> Iterator[Walk]:
    rng = np.random.default_rng(0)
    for walk in map(dataset.walk, records):
        if keypoint_noise and walk.keypoints is not None:
            walk = replace(walk, keypoints=add_keypoint_noise(walk.keypoints, keypoint_noise, rng))
        yield walk


def _with_stand_in_probes(records: Sequence[Record]) -> list[Record]:
    """In the order of their names, each person's first walk is the gallery and the second is the probe."""
    seen, kept = set(), []
    for record in sorted(records, key=lambda record: (record.person, record.view)):
        if record.person or record.condition == DISTRACTOR:
            kept.append(record._replace(role="probe" if record.person and record.person in seen else "gallery"))
            seen.add(record.person)
    return kept


def _training_notes(card: ModelCard | None, dataset: Dataset, records: Sequence[Record]) -> Iterator[str]:
    if card is None:
        return
    people = {name_key(record.person): record.person for record in records if record.person}
    own_records = defaultdict(list)  # in both splits, since a person may have been trained on through other walks
    for record in dataset.records:
        own_records[name_key(record.person)].append(record)
    familiar = sum(card.was_trained_on(name, map(dataset.walk, own_records[key])) for key, name in people.items())
    # The first model files knew their training people by name alone.
    if familiar and card.people and card.dataset != dataset.header.fingerprint:
        yield (
            f"{familiar} of these {len(people)} people have names that the model was trained on; if they are the same "
            "people, the scores flatter it"
        )
    elif familiar:
        yield f"the model was trained on {familiar} of these {len(people)} people, so the scores flatter it"
    if card.step < card.recipe.get("steps", 0):
        yield f"training is unfinished: step {card.step:,} of {card.recipe['steps']:,}"
