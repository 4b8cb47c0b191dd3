"""The tables of docs/default-model.md and docs/gallery.md, as Markdown."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations, compress, islice, product

import numpy as np

from calibration.fitting import fit_thresholds
from calibration.sites import KINDS, Site
from calibration.trials import Adapted, Setup, Trial, run_trials
from gaitfuse import distances
from gaitfuse.evaluation.intervals import clustered_interval
from gaitfuse.evaluation.metrics import apply_protocol
from gaitfuse.scoring.adaptation import build_adaptation
from gaitfuse.scoring.calibration import calibrate
from gaitfuse.scoring.domain import Domain
from gaitfuse.scoring.index import Index
from gaitfuse.scoring.scorer import Rules, Scorer
from gaitfuse.scoring.site_learning import fit_adaptation, learn_site
from gaitfuse.scoring.thresholds import FALSE_NAMES, Thresholds

_SPLITS, _ADAPTED_SPLITS, _FEW_SPLITS = 30, 15, 3


def _print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def _with_interval(hits: np.ndarray, people: np.ndarray) -> str:
    counts = np.array([(hits[people == name].sum(), (people == name).sum()) for name in np.unique(people)])
    resampled = counts[np.random.default_rng(0).integers(len(counts), size=(2000, len(counts)))].sum(1)
    deviation = np.std(100 * resampled[:, 0] / resampled[:, 1])
    low, high = clustered_interval(100 * hits.mean(), deviation, len(counts), len(hits))
    return f"{100 * hits.mean():.0f} ({low:.0f}–{high:.0f})"


def print_psymo_ranks(site: Site) -> None:
    def row(probe: str, gallery: str) -> list[str]:
        mixed = np.where(site.first[:, None, None], site.whole[gallery], site.whole[probe])
        result = apply_protocol(mixed, site.people, [""] * len(mixed), site.cameras, "cross-view", ~site.first)
        cells = ((each.scores()["rank1"], *each.intervals()["rank1"]) for each in result.rows.values())
        return [probe, gallery, *("{:.0f} ({:.0f}–{:.0f})".format(*cell) for cell in cells)]

    pairs = [*product(KINDS, KINDS), ("gei", "gei")]
    _print_table("PsyMo, rank-1", ("Probe", "Gallery", "Same-view", "Cross-view"), (row(*pair) for pair in pairs))


def print_kth_ranks(sites: Sequence[Site]) -> None:
    def row(site: Site, kind: str) -> list[str]:
        own, enrolled = site.whole[kind], site.cameras == "d1"
        people, scenes = np.r_[site.people, site.missed[:, 0]], np.r_[site.cameras, site.missed[:, 1]]
        hits = np.r_[site.people[enrolled][distances(own, own[enrolled]).argmin(1)], [""] * len(site.missed)] == people
        by_scene = (f"{100 * hits[scenes == scene].mean():.0f}" for scene in ("d2", "d3", "d4"))
        return [f"{site.name}, {kind}", _with_interval(hits[scenes != "d1"], people[scenes != "d1"]), *by_scene]

    title = f"KTH, rank-1; {len(sites[0].people)} passes give a walk, and {len(sites[0].missed)} do not"
    rows = (row(site, kind) for site in sites for kind in site.whole)
    _print_table(title, ("Input", "All", "Diagonal", "Other clothes", "Indoors"), rows)


def _cross_view(site: Site, embeddings: np.ndarray) -> dict[str, float]:
    result = apply_protocol(embeddings, site.people, [""] * len(embeddings), site.cameras, "cross-view", ~site.first)
    return result.scores()["cross-view"]


def print_pooled(sites: Sequence[Site]) -> None:
    """Steadier than rank-1, which ten people make noisy."""

    def row(kind: str, adapted: bool) -> list[str]:
        scores = []
        for site in sites:
            own, cameras = site.whole[kind], site.cameras.tolist()
            scores.append(_cross_view(site, fit_adaptation(own, cameras).apply(own, cameras) if adapted else own))
        values = ([each[metric] for each in scores] for metric in ("rank1", "mAP", "EER"))
        cells = (f"{np.mean(own):.1f} ({', '.join(f'{each:.0f}' for each in own)})" for own in values)
        return [kind, "yes" if adapted else "no", *cells]

    title = f"Across cameras: the mean of {' and '.join(site.name for site in sites)}, and each"
    rows = (row(*case) for case in product(KINDS, (False, True)))
    _print_table(title, ("Input", "Adapted", "Rank-1", "mAP", "EER"), rows)


@cache
def _trials(site: Site, setup: Setup) -> list[Trial]:
    """Fewer where they take long."""
    is_minor = len(site.people) > 500 or (setup.adapted and setup != Setup(adapted=Adapted.ON_ALL))
    splits = _FEW_SPLITS if is_minor else _ADAPTED_SPLITS if setup.adapted else _SPLITS
    return list(run_trials(site, setup, splits, seed=1))


def _naming(site: Site, setup: Setup, thresholds: Thresholds, rate: float = FALSE_NAMES, camera: str = "") -> list[str]:
    """Named rightly and strangers named, in per cent: on other cameras, then on the enrolment camera."""
    columns = []
    for trial in _trials(site, setup):
        if camera in ("", trial.camera):
            answers = replace(trial.comparison, rules=Rules(thresholds)).answers(rate)
            columns.append((answers, trial.truth, trial.same_camera))
    if not columns:
        return [""] * 4
    answers, truth, same = (np.concatenate(column) for column in zip(*columns, strict=True))
    cells = []
    for where in (same == 0, same == 1):
        right, named = (answers == truth)[where & (truth >= 0)], (answers >= 0)[where & (truth < 0)]
        cells += [f"{100 * right.mean():.0f}" if len(right) else "", f"{100 * named.mean():.1f}"]
    return cells


_NAMING = ("Other cameras: named rightly", "Strangers named", "Enrolment camera: named rightly", "Strangers named")


def print_naming(psymo: Site, kth: Site, subtracted: Site, simulated: Site, shipped: Thresholds) -> None:
    crossed = {psymo: fit_thresholds([kth, subtracted, simulated]), kth: fit_thresholds([psymo, simulated])}
    setups = {"default": Setup(), "adapted": Setup(adapted=Adapted.ON_ALL)}
    rows = (
        [site.name, name, fit, *_naming(site, setup, thresholds)]
        for site, (name, setup) in product((kth, psymo), setups.items())
        for fit, thresholds in (("the other data", crossed[site]), ("all (shipped)", shipped))
    )
    _print_table("Names", ("Data", "Gallery", "Thresholds fitted to", *_NAMING), rows)
    rows = ([name, *_naming(kth, setup, shipped, camera="d1")] for name, setup in setups.items())
    _print_table("KTH, enrolled in its first scene only", ("Gallery", *_NAMING), rows)


def print_promise(sites: Sequence[Site], shipped: Thresholds) -> None:
    adapted = Setup(adapted=Adapted.ON_ALL)
    cases = {
        "Half of the people, two walks each": (Setup(), FALSE_NAMES),
        "One person": (Setup(people=1), FALSE_NAMES),
        "Two people": (Setup(people=2), FALSE_NAMES),
        "Up to 16 walks each": (Setup(walks=16), FALSE_NAMES),
        "Silhouettes alone": (Setup(probe_kind="silhouettes", enrolled_kind="silhouettes"), FALSE_NAMES),
        "Keypoints alone": (Setup(probe_kind="keypoints", enrolled_kind="keypoints"), FALSE_NAMES),
        "Keypoints against a mix of kinds": (Setup(probe_kind="keypoints", enrolled_kind="mixed"), FALSE_NAMES),
        "No camera has a name": (Setup(cameras="unnamed"), FALSE_NAMES),
        "Each person from any camera, unnamed": (Setup(cameras="mixed, unnamed"), FALSE_NAMES),
        "One camera under two names": (Setup(cameras="renamed"), FALSE_NAMES),
        "Adapted": (adapted, FALSE_NAMES),
        "Adapted, and one person": (adapted._replace(people=1), FALSE_NAMES),
        "Adapted, and strangers whom it never saw": (Setup(adapted=Adapted.WITHOUT_THE_STRANGERS), FALSE_NAMES),
        "Adapted on a dozen other people": (Setup(adapted=Adapted.ON_A_DOZEN_OTHERS), FALSE_NAMES),
        "Adapted, and enrolled without a camera": (adapted._replace(cameras="enrolled unnamed"), FALSE_NAMES),
        "Adapted, and one camera under two names": (adapted._replace(cameras="renamed"), FALSE_NAMES),
        "Aiming at 1%": (Setup(), 0.01),
        "Aiming at 10%": (Setup(), 0.1),
    }

    def cell(site: Site, setup: Setup, rate: float) -> str:
        if setup.probe_kind not in site.embeddings:
            return ""
        cells = _naming(site, setup, shipped, rate)
        return f"{cells[3]}, {cells[1]}" if any(cells) else ""

    rows = ([name, *(cell(site, *case) for site in sites)] for name, case in cases.items())
    _print_table(
        "Strangers named: on the enrolment camera, on the others", ("Case", *(site.name for site in sites)), rows
    )


def print_few_people(sites: Sequence[Site], shipped: Thresholds) -> None:
    def cell(site: Site, count: int, same: bool) -> str:
        rng, embeddings, changes = np.random.default_rng(0), site.whole["both"], []
        before = _cross_view(site, embeddings)["rank1"]
        domains = [Domain(camera, "both") for camera in site.cameras.tolist()]
        for _ in range(_SPLITS):
            people, seen = rng.permutation(np.unique(site.people)), np.zeros(len(embeddings), bool)
            for number, camera in enumerate(np.unique(site.cameras)):
                own = np.roll(people, 0 if same else -number * count)[:count]
                seen |= (site.cameras == camera) & np.isin(site.people, own)
            lesson = learn_site(embeddings[seen], list(compress(domains, seen)), thresholds=shipped)
            if adaptation := build_adaptation(lesson.statistics, embeddings[:0], np.empty(0, np.int64), []):
                changes.append(_cross_view(site, adaptation.transform(embeddings, domains))["rank1"] - before)
        return f"{_SPLITS - len(changes)}, {sum(changes) / _SPLITS:+.1f}, {min([0, *changes]):+.0f}"

    rows = (
        [f"{count}, {'the same' if same else 'different'}", *(cell(site, count, same) for site in sites)]
        for count, same in product((1, 2, 3), (True, False))
    )
    title = f"Adapting on few people: held back of {_SPLITS}, mean and worst change of cross-view rank-1"
    _print_table(title, ("People a camera", *(site.name for site in sites)), rows)


def print_calibrating(sites: Sequence[Site], shipped: Thresholds) -> None:
    """New strangers on the enrolment camera, after calibrating: with the model's thresholds, and as if it had none."""

    def cell(site: Site, people: int, thresholds: Thresholds) -> str:
        if len(set(site.people)) < people + 2:
            return ""
        named = []
        for trial in islice(run_trials(site, Setup(people=people), _SPLITS, seed=2), 2 * _SPLITS):
            rules = Rules(thresholds).updated(calibrate(trial.index, None, Rules(thresholds), FALSE_NAMES)[0])
            answers = replace(trial.comparison, rules=rules).answers(FALSE_NAMES)
            named += (answers >= 0)[trial.same_camera & (trial.truth < 0)].tolist()
        return f"{100 * np.mean(named):.1f}"

    cases = {"5, no thresholds": (5, Thresholds()), "10": (10, shipped), "30": (30, shipped)}
    rows = ([name, *(cell(site, *case) for site in sites)] for name, case in cases.items())
    _print_table("Strangers named after calibrating", ("People", *(site.name for site in sites)), rows)


def print_three_people(site: Site, shipped: Thresholds) -> None:
    """Every gallery of three people from one camera, calibrated."""
    rates, embeddings = [], site.embeddings["both"]
    for three, camera in product(combinations(np.unique(site.people), 3), np.unique(site.cameras).tolist()):
        here, known = site.judged & (site.cameras == camera), np.isin(site.people, three)
        rows, domain = here & known & site.first, Domain(camera, "both")
        index = Index.build(embeddings[rows], site.people[rows].tolist(), [domain] * rows.sum())
        rules = Rules(shipped).updated(calibrate(index, None, Rules(shipped), FALSE_NAMES)[0])
        strangers = embeddings[here & ~known]
        rates.append(
            np.mean(Scorer(index, rules).compare(strangers, [domain] * len(strangers)).answers(FALSE_NAMES) >= 0)
        )
    print(
        f"\n{site.name}, {len(rates)} calibrated galleries of three: {100 * np.mean(rates):.1f}% of strangers on "
        f"the enrolment camera are named on average, and {100 * max(rates):.1f}% at most"
    )
