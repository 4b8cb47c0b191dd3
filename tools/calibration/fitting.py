"""Thresholds that keep the promised rate of false names at every site that they are fitted to."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from calibration.sites import KINDS, Site
from calibration.trials import Setup, run_trials
from gaitfuse.scoring.calibration import ADAPTED_CENTRE, fit_spread, median_log_distance
from gaitfuse.scoring.distance import distances
from gaitfuse.scoring.thresholds import Evidence, Situation, StrangerModel, Thresholds

_PROBES = 4000  # for each setup
_ONE_PERSON_QUANTILE = 0.99


def fit_thresholds(sites: Sequence[Site]) -> Thresholds:
    """Each situation gets the spread of the site where strangers come nearest."""
    strangers = {}
    for situation in sorted({situation for site in sites for situation in _stranger_evidence(site)}):
        shown = [site for site in sites if situation in _stranger_evidence(site)]
        centre = min(_centre(site, situation) for site in shown)
        spread = max(
            fit_spread(group, centre) for site in shown for group in _stranger_evidence(site)[situation].values()
        )
        strangers[situation.key] = StrangerModel(centre=round(centre, 4), spread=round(spread, 4))
    real = [site for site in sites if "keypoints" in site.embeddings]
    one_camera, any_camera = (
        {kind: max(_gap(site, kind, same) for site in real) for kind in KINDS} for same in (True, False)
    )
    return Thresholds(strangers=strangers, one_camera_gap=one_camera, any_camera_gap=any_camera)


def _setups(site: Site) -> Iterator[Setup]:
    for probe, enrolled in product(site.embeddings, repeat=2):
        setup = Setup(probe_kind=probe, enrolled_kind=enrolled)
        yield from (setup, setup._replace(people=1), setup._replace(people=2), setup._replace(walks=16))
        if probe == enrolled:
            yield from (setup._replace(adapted=how) for how in ("on all", "on a few walks", "on others"))


@cache
def _stranger_evidence(site: Site) -> dict[Situation, dict[bool, list[Evidence]]]:
    """By whether the stranger is on the enrolment camera, since the rate must hold there and elsewhere."""
    found = defaultdict[Situation, dict[bool, list[Evidence]]](lambda: defaultdict(list))
    for setup in _setups(site):
        splits = max(_PROBES // (min(len(site.people), 200) * len(set(site.cameras))), 2)
        for trial in run_trials(site, setup, 3 * splits if setup.people else splits):
            for (probes, evidence), same_camera in product(trial.comparison.evidence, (True, False)):
                chosen = (trial.truth[probes] < 0) & (trial.same_camera[probes] == same_camera)
                if chosen.any():
                    arrays = ("distance", "runner_up", "walks", "runner_up_walks")
                    own = replace(evidence, **{name: getattr(evidence, name)[chosen] for name in arrays})
                    found[evidence.situation][same_camera].append(own)
    return found


def _centre(site: Site, situation: Situation) -> float:
    if situation.adapted:
        return ADAPTED_CENTRE
    probes, enrolled = (site.embeddings[kind] for kind in (situation.probe_kind, situation.enrolled_kind))
    cameras = (site.judged & (site.cameras == camera) for camera in np.unique(site.cameras))
    medians = [median_log_distance(probes[own], site.people[own], enrolled[own], site.people[own]) for own in cameras]
    return float(np.mean(medians))


def _gap(site: Site, kind: str, same_camera: bool) -> float:
    """How far apart two walks of one person lie, almost at most."""
    people, cameras, embeddings = (each[site.judged] for each in (site.people, site.cameras, site.embeddings[kind]))
    pairs = np.triu(people[:, None] == people, 1) & ((cameras[:, None] == cameras) == same_camera)
    return round(float(np.quantile(distances(embeddings, embeddings)[pairs], _ONE_PERSON_QUANTILE)), 4)
