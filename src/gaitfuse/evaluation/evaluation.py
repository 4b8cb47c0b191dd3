"""One model, one data set, one protocol: the scores, and all that is needed to read them rightly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gaitfuse.data.store import Dataset, Record
from gaitfuse.errors import GaitfuseError, format_list, get_choice
from gaitfuse.evaluation.metrics import Scoring, apply_protocol, check_applicable
from gaitfuse.evaluation.protocols import DISTRACTOR, PROTOCOLS
from gaitfuse.features.skeleton import add_keypoint_noise
from gaitfuse.inference.recognizer import Recognizer
from gaitfuse.models.card import ModelCard, person_digest
from gaitfuse.walk import Walk


@dataclass(frozen=True)
class Evaluation:
    dataset: Dataset
    card: ModelCard | None
    records: list[Record]
    """The scored walks, as the rows of `embeddings` and as `scoring` numbers them."""
    embeddings: np.ndarray
    scoring: Scoring
    notes: list[str]

    @cached_property
    def summary(self) -> dict[str, Any]:
        card, outcomes = self.card, self.scoring.outcomes
        return {
            "protocol": self.scoring.protocol,
            "protocol_summary": PROTOCOLS[self.scoring.protocol].summary,
            "scores": self.scoring.scores(),
            "intervals": {name: outcome.intervals() for name, outcome in outcomes.items()},
            "probes": {name: int(outcome.counted.any(1).sum()) for name, outcome in outcomes.items()},
            "gallery": {name: outcome.gallery_size for name, outcome in outcomes.items()},
            "by_view": {
                name: {"views": outcome.views, "rank1": outcome.by_view().tolist()}
                for name, outcome in outcomes.items()
                if outcome.views
            },
            "data": str(self.dataset.path),
            "simulated": self.dataset.header.layout == "simulated",
            "people": len({record.person for record in self.records} - {""}),
            "model": card.name if card else "gei",
            "step": card.step if card else None,
            "steps": card.recipe.get("steps") if card else None,
            "recipe": card.recipe_name if card else None,
            "changes": card.changes if card else {},
            "notes": self.notes,
        }


def default_protocol(dataset: Dataset, records: Sequence[Record]) -> str:
    """The benchmark's own; otherwise `cross-view` where there are a few views that recur."""
    views = len({record.view for record in records})
    return dataset.header.protocol or ("cross-view" if 1 < views <= min(len(records) // 4, 64) else "retrieval")


def usable(recognizer: Recognizer, dataset: Dataset, records: Sequence[Record]) -> tuple[list[Record], list[str]]:
    """The walks that the model can embed, and a note on those that it cannot."""
    if not records:
        raise GaitfuseError(f"{dataset.path}: has no walks to test on; all are in the training split")
    kept = [record for record in records if not recognizer.missing_modalities(record.starts)]
    if len(kept) == len(records):
        return kept, []
    left_out = [record for record in records if recognizer.missing_modalities(record.starts)]
    lacking = " and ".join(recognizer.missing_modalities(left_out[0].starts))
    if not kept:
        remedy = "; import it with `poses`" if "keypoints" in lacking else ""
        raise GaitfuseError(f"{dataset.path}: has no {lacking}, which the model needs{remedy}")
    return kept, [
        f"{len(left_out)} walks are left out, which have no {lacking}: {format_list((r.source for r in left_out), 2)}"
    ]


def evaluate_model(
    recognizer: Recognizer,
    dataset: Dataset,
    protocol: str | None = None,
    records: Sequence[Record] | None = None,
    keypoint_noise: float = 0.0,
) -> Evaluation:
    """On the test split, or on `records`. `keypoint_noise` is a standard deviation in pixels of the maps' canvas."""
    records, notes = usable(recognizer, dataset, dataset.part("test") if records is None else records)
    if not any(record.person for record in records):
        raise GaitfuseError(f"{dataset.path}: its walks name no person to score by; import them from a manifest")
    protocol = protocol or default_protocol(dataset, records)
    roles = get_choice(PROTOCOLS, protocol, "protocol").roles
    if any(record.role == "probe" and not record.person for record in records):
        records = _with_stand_in_probes(records)
        notes.append(
            "GREW's probes are unlabelled, so each person's second gallery walk stands in for them. This is not "
            "comparable with published scores, which come from the owners' server: see `submission`"
        )
    probe = np.array([record.role == "probe" for record in records]) if any(record.role for record in records) else None
    if probe is not None and not probe.any():  # only the gallery is marked
        probe = np.array([record.role != "gallery" for record in records])
    if probe is None and roles == "listed or all":
        notes.append("no walk is marked as a probe, so each is one in turn, against all the others")
    if keypoint_noise:
        notes.append(f"the keypoints have noise of {keypoint_noise:g} canvas pixels")
    people, conditions, views = (
        [getattr(record, label) for record in records] for label in ("person", "condition", "view")
    )
    check_applicable(people, conditions, views, protocol, probe)  # before what may be hours of embedding
    embeddings = recognizer.embed(_walks(dataset, records, keypoint_noise), len(records))
    scoring = apply_protocol(embeddings, people, conditions, views, protocol, probe)
    notes = [*_training_notes(recognizer.card, dataset, set(people)), *notes, *scoring.gaps, *dataset.header.notes]
    return Evaluation(dataset, recognizer.card, records, embeddings, scoring, notes)


def _walks(dataset: Dataset, records: Sequence[Record], keypoint_noise: float) -> Iterator[Walk]:
    rng = np.random.default_rng(0)
    for walk in map(dataset.walk, records):
        if keypoint_noise and walk.keypoints is not None:
            walk = replace(walk, keypoints=add_keypoint_noise(walk.keypoints, keypoint_noise, rng))
        yield walk


def _with_stand_in_probes(records: Sequence[Record]) -> list[Record]:
    """By name, each person's first walk is the gallery and the other the probe."""
    seen, kept = set(), []
    for record in sorted(records, key=lambda record: (record.person, record.view)):
        if record.person or record.condition == DISTRACTOR:
            kept.append(record._replace(role="probe" if record.person and record.person in seen else "gallery"))
            seen.add(record.person)
    return kept


def _training_notes(card: ModelCard | None, dataset: Dataset, people: set[str]) -> Iterator[str]:
    if card is None:
        return
    if familiar := len({person_digest(person) for person in people} & set(card.people)):
        if card.dataset == dataset.header.fingerprint:
            yield f"the model was trained on {familiar} of these {len(people)} people, so the scores flatter it"
        else:
            yield (
                f"{familiar} of these {len(people)} people have names that the model was trained on; if they are "
                "the same people, the scores flatter it"
            )
    if card.step < card.recipe.get("steps", 0):
        yield f"training is unfinished: step {card.step:,} of {card.recipe['steps']:,}"
