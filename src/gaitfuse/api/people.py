"""Enrolling, identifying and verifying people from files."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gaitfuse.api.read import Reader
from gaitfuse.errors import GaitfuseError, format_list
from gaitfuse.gallery.file import GalleryFile
from gaitfuse.gallery.gallery import Gallery, Match, _SeveralWalkers, clean_name
from gaitfuse.inference.recognizer import Recognizer
from gaitfuse.reports.matches import MatchReport
from gaitfuse.scoring.distance import distances
from gaitfuse.video.appearance import several_people_reason
from gaitfuse.video.front_end import is_video
from gaitfuse.walk import UNKNOWN, Walk


def enroll(
    person: str, inputs: Sequence[Path], gallery: Path, tracks: Sequence[int], reader: Reader, recognizer: Recognizer
) -> dict[str, Any]:
    """All of the inputs or none. `tracks` choose among one video's walks, counted from 1 in the order they start."""
    person, inputs = clean_name(person), list(dict.fromkeys(inputs))
    # As after `enroll *.mp4`. A folder may well have the person's plain name.
    if set(person) & set("./\\") and os.path.exists(person):  # noqa: PTH110 (pathlib's raises for a long name)
        raise GaitfuseError(f"{person}: is a file or a folder; give the person's name first, and then their walks")
    if tracks and len(inputs) > 1:
        raise GaitfuseError("--track chooses among one input's walks; enrol the inputs one at a time")
    if gallery.exists():
        GalleryFile(gallery, create=False).close()  # a wrong file is refused before any video is read
    walks = [walk for path in inputs for walk in _own_walks(person, reader.walks(path), path)]
    if unknown := [track for track in tracks if not 1 <= track <= len(walks)]:
        raise GaitfuseError(f"{inputs[0]}: has no track {unknown[0]}; it has {_listed(walks)}")
    chosen = [walks[track - 1] for track in dict.fromkeys(tracks)] or walks
    with Gallery.open(gallery, recognizer) as people:
        try:
            added = people.enroll(person, chosen, chosen=bool(tracks))
        except _SeveralWalkers as error:
            own = [walk for walk in walks if walk.source == error.source]
            raise GaitfuseError(
                f"{error.source}: seems to show several people ({error.sign}), so nothing was enrolled. It has "
                f"{_listed(own)}. Enrol it alone with --track N for each of {person}'s walks; "
                "`gaitfuse extract` shows them"
            ) from None
    return {"person": person, "walks": len(chosen), "added": added}


def _own_walks(person: str, walks: list[Walk], path: Path) -> list[Walk]:
    """From a data set or manifest of several people, those labelled with this name."""
    labels = sorted({walk.person for walk in walks})
    if len(labels) > 1 and person not in labels:
        raise GaitfuseError(f"{path}: holds walks of {format_list(labels)}, and none of {person}")
    return [replace(walk, person=person) for walk in walks if len(labels) == 1 or walk.person == person]


def _listed(walks: Sequence[Walk]) -> str:
    return format_list(
        (f"--track {number} (frames {walk.span[0]} to {walk.span[1]})" for number, walk in enumerate(walks, 1)), 20
    )


def identify(
    inputs: Sequence[Path],
    gallery: Path,
    reader: Reader,
    recognizer: Recognizer,
    report: Path | None = None,
    annotated: Path | None = None,
) -> list[Match]:
    """Walk by walk, so that hours of video need no more memory than a minute."""
    if annotated:
        if len(inputs) > 1 or not is_video(inputs[0]):
            raise GaitfuseError("--annotate draws on a copy of one video; give exactly one")
        if not is_video(annotated) or annotated.resolve() in (inputs[0].resolve(), report and report.resolve()):
            raise GaitfuseError(f"{annotated}: the annotated copy needs a video's name of its own, such as named.mp4")
    matches, marks = [], []
    with Gallery(GalleryFile(gallery, create=False), recognizer) as people:
        if not people.people():
            raise GaitfuseError(f"{gallery}: nobody is enrolled")
        page = MatchReport(people)
        for walk, boxes in reader.each(inputs, recognizer):
            matches += people.identify([walk])
            if report:
                page.add(walk, matches[-1])
            if annotated:
                marks.append((matches[-1].person or UNKNOWN, matches[-1].person is not None, walk.frames, boxes))
    if report and matches:
        page.write(report)
    if annotated and matches:
        from gaitfuse.video.annotating import Label, annotate

        annotate(inputs[0], [Label._make(mark) for mark in marks], annotated)
    sources = {source: place for place, source in enumerate(dict.fromkeys(match.source for match in matches))}
    return sorted(matches, key=lambda match: (sources[match.source], match.frames))


def verify(one: Path, other: Path, reader: Reader, recognizer: Recognizer) -> dict[str, Any]:
    """Whether two inputs show one person. The distance is from the second's walks to the first's nearest, averaged."""
    sides = [reader.walks(path) for path in (one, other)]
    for path, walks in zip((one, other), sides, strict=True):
        sign = several_people_reason(walks) if is_video(path) else None
        if sign or len({walk.person for walk in walks}) > 1:
            raise GaitfuseError(
                f"{path}: seems to show several people ({sign or 'by its labels'}); verify takes one on each side"
            )
    distance = float(distances(*map(recognizer.embed, sides)).min(0).mean())
    known = recognizer.card.thresholds if recognizer.card else {}
    limits = [known[walk.kind].distance(1) for walks in sides for walk in walks if walk.kind in known]
    threshold = min(limits, default=None)
    return {"distance": distance, "threshold": threshold, "same": None if threshold is None else distance <= threshold}
