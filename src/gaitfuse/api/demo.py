"""Two tours on simulated walkers, which need no data and no network."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from gaitfuse.data.simulated import simulate_dataset
from gaitfuse.evaluation.evaluator import evaluate_model
from gaitfuse.files import lock_directory, write_atomically
from gaitfuse.gallery.gallery import Gallery
from gaitfuse.inference.recognizer import Recognizer
from gaitfuse.reports.matches import MatchReport
from gaitfuse.simulation.walkers import simulate_person

logger = logging.getLogger(__name__)
_MARKER = "gaitfuse-demo.txt"
_NOTICE = "Made by `gaitfuse demo`. Everyone here is simulated, and the folder can be deleted.\n"
_ENROLLED = ("Ada", "Bashir", "Chen", "Dara", "Emeka", "Freya")
_STRANGERS = 3
_ENROLLED_VIEWS, _PROBE_VIEWS = ("000", "090", "180"), ("045", "135")


@contextmanager
def _demo_folder(out: Path) -> Iterator[None]:
    with lock_directory(out, lambda folder: (folder / _MARKER).exists(), "the demo's folder"):
        write_atomically(out / _MARKER, _NOTICE)
        yield


def identification_tour(out: Path, recognizer: Recognizer) -> dict[str, Any]:
    """Enrol people from three views, then identify them, and strangers, from two others."""
    with _demo_folder(out):
        (out / "people.db").unlink(missing_ok=True)
        names, probes, results = [*_ENROLLED, *[None] * _STRANGERS], [], []
        with Gallery.open(out / "people.db", recognizer) as gallery:
            for number, name in enumerate(names):
                walks = [replace(walk, person="") for walk in simulate_person(number) if walk.condition != "changed"]
                if name:
                    gallery.enroll(name, [walk for walk in walks if walk.view in _ENROLLED_VIEWS])
                later = [walk for walk in walks if walk.view in _PROBE_VIEWS and walk.condition == "again"]
                probes += [
                    (name, replace(walk, source=f"{name or 'a stranger'} at {int(walk.view)}°")) for walk in later
                ]
            page = MatchReport(gallery)
            for (name, walk), match in zip(probes, gallery.identify(walk for _, walk in probes), strict=True):
                page.add(walk, match)
                nearest = match.candidates[0]
                results.append(
                    {
                        "source": walk.source,
                        "truth": name,
                        "person": match.person,
                        "nearest": nearest.person,
                        "distance": nearest.distance,
                        "threshold": match.threshold,
                    }
                )
        page.write(out / "report.html", simulated=True)
    return {"simulated": True, "walks": results, "report": str(out / "report.html")}


def training_tour(out: Path, device: str) -> dict[str, Any]:
    """Simulate, train a small GaitCSF, and score it beside `gei` on people it never saw."""
    from gaitfuse.reports.evaluation import write_evaluation
    from gaitfuse.training.loop import train

    with _demo_folder(out):
        logger.info("simulating 160 people; 120 to train on, and 40 to test on")
        dataset = simulate_dataset(out / "data", 160)
        recognizer = Recognizer.load(train("demo", dataset, out / "run", device=device), device)
        evaluation, baseline = (
            evaluate_model(recognizer, dataset),
            evaluate_model(Recognizer.load("gei"), dataset).summary,
        )
        write_evaluation(evaluation, recognizer, out / "training.html", baseline)
    return {"simulated": True, "model": evaluation.summary, "gei": baseline, "report": str(out / "training.html")}
