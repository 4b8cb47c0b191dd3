"""A data set of simulated people."""

from functools import partial
from pathlib import Path

from gaitfuse.data.store import Dataset, Header
from gaitfuse.data.writer import LabelledWalk, fingerprint, open_writer
from gaitfuse.errors import GaitfuseError
from gaitfuse.progress import with_progress
from gaitfuse.simulation.walkers import CONDITIONS, simulate_person
from gaitfuse.threads import prefetch_map, usable_cores


def simulate_dataset(destination: Path, people: int, seed: int = 0, test_people: int | None = None) -> Dataset:
    """The last `test_people` (by default a quarter) are for testing; each one's first walk in a view is the gallery."""
    test_people = max(people // 4, 2) if test_people is None else test_people
    if people < 2 or seed < 0 or not 0 <= test_people <= people:
        raise GaitfuseError("simulate at least 2 people, no fewer than are for testing, with a seed of 0 or more")
    job = fingerprint(["simulated", people, seed, test_people])
    header = Header(fingerprint=job, layout="simulated", alignment="robust", protocol="cross-view")
    with open_writer(destination, header) as writer:
        numbers = range(writer.done, people)
        simulated = prefetch_map(partial(simulate_person, seed=seed), numbers, usable_cores())
        for number, walks in with_progress(zip(numbers, simulated, strict=True), "simulating", people, writer.done):
            if number < people - test_people:
                writer.append([LabelledWalk(walk, "train") for walk in walks])
            else:
                writer.append(
                    [
                        LabelledWalk(walk, "test", "gallery" if walk.condition == CONDITIONS[0] else "probe")
                        for walk in walks
                    ]
                )
    return Dataset(destination)
