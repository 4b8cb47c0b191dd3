"""Random galleries from a site, with everyone else as strangers."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from calibration.sites import KINDS, Site
from gaitfuse.scoring.adaptation import Adaptation, SiteStatistics, build_adaptation
from gaitfuse.scoring.domain import Domain
from gaitfuse.scoring.index import Index
from gaitfuse.scoring.scorer import Comparison, Rules, Scorer
from gaitfuse.scoring.site_learning import learn_site
from gaitfuse.scoring.thresholds import Thresholds

_MAX_PROBES = 200


class Setup(NamedTuple):
    people: int | None = None
    """None for half of the site's."""
    walks: int = 2
    """For each person, where they have so many."""
    probe_kind: str = "both"
    enrolled_kind: str = "both"
    """Or `mixed`: one for each person."""
    cameras: Literal["named", "unnamed", "renamed", "mixed", "mixed, unnamed", "enrolled unnamed"] = "named"
    """`renamed`: every probe gets a new camera's name. `mixed`: each person is enrolled from any one camera."""
    adapted: Literal["", "on all", "on a few walks", "on others"] = ""
    """On every walk, on up to eight of each person on each camera, or on the walks of all but three strangers."""


@dataclass(frozen=True)
class Trial:
    scorer: Scorer
    comparison: Comparison
    people: np.ndarray
    truth: np.ndarray
    """Each probe's position among the enrolled names, or -1 for a stranger."""
    same_camera: np.ndarray
    embeddings: np.ndarray
    domains: list[Domain]
    camera: str


def run_trials(site: Site, setup: Setup, splits: int, seed: int = 0) -> Iterator[Trial]:
    """For each random split of the people, one gallery from each camera."""
    rng, everyone, cameras = np.random.default_rng(seed), np.unique(site.people), np.unique(site.cameras)
    for _ in range(splits):
        shuffled = rng.permutation(everyone)
        count = setup.people or len(everyone) // 2
        seen = frozenset(shuffled[:-3] if setup.adapted == "on others" else everyone)
        few_walks = int(rng.integers(1, 4)) if setup.adapted == "on a few walks" else 0
        statistics = _learn(site, setup.probe_kind, seen, few_walks) if setup.adapted else None
        for camera in cameras:
            rows, kinds = [], []
            for person in shuffled[:count]:
                own_camera = rng.choice(cameras) if setup.cameras.startswith("mixed") else camera
                own = rng.permutation(
                    np.flatnonzero(site.judged & (site.people == person) & (site.cameras == own_camera))
                )
                own = own[np.argsort(~site.first[own], kind="stable")][: setup.walks]
                kind = str(rng.choice(list(KINDS))) if setup.enrolled_kind == "mixed" else setup.enrolled_kind
                rows, kinds = [*rows, *own], [*kinds, *[kind] * len(own)]
            if not rows:
                continue
            names = np.full(len(rows), "") if setup.cameras.endswith("unnamed") else site.cameras[rows]
            enrolled = np.array([site.embeddings[kind][row] for row, kind in zip(rows, kinds, strict=True)])
            index = Index.build(enrolled, site.people[rows].tolist(), list(map(Domain, names.tolist(), kinds)))
            adaptation = statistics and build_adaptation(statistics, index.embeddings, index.people, index.domains)
            if setup.adapted and adaptation is None:
                continue
            unused = site.judged.copy()
            unused[rows] = False
            if setup.adapted == "on others":
                unused &= ~np.isin(site.people, shuffled[count:-3])
            yield _trial(site, setup, index, adaptation, rng.permutation(np.flatnonzero(unused))[:_MAX_PROBES], camera)


def _trial(
    site: Site, setup: Setup, index: Index, adaptation: Adaptation | None, probes: np.ndarray, camera: str
) -> Trial:
    renamed = {"unnamed": "", "mixed, unnamed": "", "renamed": "another"}.get(setup.cameras)
    domains = [Domain(own if renamed is None else renamed, setup.probe_kind) for own in site.cameras[probes].tolist()]
    scorer, embeddings = Scorer(index, Rules(Thresholds()), adaptation), site.embeddings[setup.probe_kind][probes]
    people = site.people[probes]
    truth = np.array([index.names.index(person) if person in index.names else -1 for person in people])
    comparison = scorer.compare(embeddings, domains)
    return Trial(scorer, comparison, people, truth, site.cameras[probes] == camera, embeddings, domains, camera)


@cache
def _learn(site: Site, kind: str, people: frozenset[str], few_walks_seed: int) -> SiteStatistics:
    rows = np.flatnonzero(site.judged & np.isin(site.people, list(people)))
    if few_walks_seed:
        rows, groups = np.random.default_rng(few_walks_seed).permutation(rows), np.char.add(site.people, site.cameras)
        rows = np.concatenate([rows[groups[rows] == group][:8] for group in np.unique(groups)])
    domains = [Domain(camera, kind) for camera in site.cameras[rows].tolist()]
    return learn_site(site.embeddings[kind][rows], domains).statistics
