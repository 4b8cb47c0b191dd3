"""A data set of simulated people."""

from functools import partial

from gaitfuse.data.store import Dataset, Header
from gaitfuse.data.writer import LabelledWalk, fingerprint, open_writer
from gaitfuse.errors import GaitfuseError
from gaitfuse.files import PathLike, as_path
from gaitfuse.progress import with_progress
from gaitfuse.simulation.config import Laboratory
from gaitfuse.simulation.walkers import CONDITIONS, simulate_person
from gaitfuse.threads import prefetch_map, usable_cores
from gaitfuse.walk import Walk


def simulate_dataset(destination: PathLike, people: int, seed: int = 0, test_people: int | None = None) -> Dataset:
    """The last `test_people` (by default a quarter) are for testing; each one's first walk in a view is the gallery."""
    test_people = max(people // 4, 2) if test_people is None else test_people
    if people < 2 or seed < 0 or not 0 <= test_people <= people:
        raise GaitfuseError("simulate at least 2 people, no fewer than are for testing, with a seed of 0 or more")
    header = Header(
        fingerprint=fingerprint(["simulated", people, seed, test_people, {"simulator": Laboratory.version}]),
        layout="simulated",
        alignment="robust",
        protocol="cross-view",
    )
    with open_writer(as_path(destination), header) as writer:
        numbers = range(writer.done, people)
        simulated = prefetch_map(partial(simulate_person, seed=seed), numbers, usable_cores())
        for number, walks in with_progress(zip(numbers, simulated, strict=True), "simulating", people, writer.done):
            writer.append([_label(walk, for_testing=number >= people - test_people) for walk in walks])
    return Dataset(destination)


def _label(walk: Walk, *, for_testing: bool) -> LabelledWalk:
    if not for_testing:
        return LabelledWalk(walk, "train")
    return LabelledWalk(walk, "test", "gallery" if walk.condition == CONDITIONS[0] else "probe")
