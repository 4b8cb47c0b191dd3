"""Teaching a gallery its cameras."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import NamedTuple

import numpy as np

from gaitfuse.errors import GaitfuseError
from gaitfuse.gallery.encoder import Encoder
from gaitfuse.gallery.file import GalleryFile, walk_digest
from gaitfuse.gallery.memory import Memory, Snapshot
from gaitfuse.gallery.results import AdaptationSummary, CameraStatus
from gaitfuse.scoring.adaptation import build_adaptation, well_enrolled
from gaitfuse.scoring.domain import Domain
from gaitfuse.scoring.site_learning import WHAT_TO_FILM, describe_held_back, learn_site
from gaitfuse.walk import Walk, iter_walks


class _Unlabelled(NamedTuple):
    embeddings: np.ndarray
    domains: list[Domain]
    digests: list[bytes]
    poor: int


def adapt(walks: Iterable[Walk], file: GalleryFile, memory: Memory, encoder: Encoder, reset: bool) -> AdaptationSummary:
    file.check()
    embeddings, domains, digests, poor = _embed_unlabelled(walks, file, encoder)
    is_new = np.ones(len(digests), bool) if reset else ~np.array(file.were_adapted_on(encoder.model, digests), bool)
    with memory.current() as snapshot:
        index, earlier = snapshot.index, None if reset else snapshot.statistics
        enrolled = index.embeddings, index.people, list(index.domains)
    witnesses = {domain: enrolled[0][rows] for domain, rows in well_enrolled(*enrolled[1:]).items()}
    lesson = learn_site(embeddings, domains, is_new, witnesses, encoder.rules.thresholds)
    is_all_held_back = (domains or poor) and set(domains) <= set(lesson.held_back)
    if is_all_held_back or not build_adaptation(
        lesson.statistics + earlier if earlier else lesson.statistics, *enrolled
    ):
        cause = f"held back: {describe_held_back(lesson.held_back)}" if lesson.held_back else _shortage(poor)
        raise GaitfuseError(f"{file.path}: nothing was learnt or changed; {cause}; {WHAT_TO_FILM}")
    used = [digest for digest, domain in zip(digests, domains, strict=True) if domain not in lesson.held_back]
    file.add_statistics(encoder.model, lesson.statistics, used, reset=reset)
    with memory.current() as snapshot:
        return summarise(snapshot, lesson.held_back, sum(lesson.statistics.counts.values()), poor)


def _shortage(poor: int) -> str:
    return f"none of the {poor} walks can be judged" if poor else "there are no walks from two named cameras"


def _embed_unlabelled(walks: Iterable[Walk], file: GalleryFile, encoder: Encoder) -> _Unlabelled:
    """One at a time, so that no frames are kept. An enrolled walk is left out: it counts only while it is enrolled."""
    domains, poor = dict[bytes, Domain](), 0

    def usable() -> Iterator[Walk]:
        nonlocal poor
        for walk in iter_walks(walks):
            if (digest := walk_digest(walk)) in domains or file.owners([digest])[0] is not None:
                continue
            part, problem = encoder.assess(walk)
            if problem:
                poor += 1
            else:
                domains[digest] = encoder.domain(walk.view, walk.kind)
                yield part

    count = len(walks) if isinstance(walks, Sized) and not isinstance(walks, Walk) else 0
    embeddings = encoder.embed(usable(), count)
    return _Unlabelled(embeddings, list(domains.values()), list(domains), poor)


def summarise(
    snapshot: Snapshot, held_back: Mapping[Domain, str], new_walks: int = 0, poor: int = 0
) -> AdaptationSummary:
    statistics, scorer, people = snapshot.statistics, snapshot.scorer(), snapshot.index.domain_people
    counts, adaptation = statistics.counts if statistics else {}, scorer.adaptation
    learnt = adaptation.means if adaptation else {}
    cameras = [
        CameraStatus(
            *domain, counts.get(domain, 0), len(people.get(domain, ())), domain in learnt, held_back.get(domain)
        )
        for domain in sorted({*counts, *people, *held_back})
    ]
    advice = [f"For the cameras that were held back, {WHAT_TO_FILM}."] if held_back else []
    if snapshot.is_adapted_otherwise:
        advice.append("The cameras were learnt with another model, from walks that are not kept. Adapt again.")
    if not all(snapshot.rules.allow_adapting(domain.kind) for domain in learnt):
        advice.append("Calibrate the gallery again: until then, its thresholds are for walks that are not adapted.")
    paired, labelled = statistics.paired if statistics else 0, adaptation.labelled if adaptation else 0
    return AdaptationSummary(cameras, new_walks, paired, labelled, poor, " ".join(advice) or None)
