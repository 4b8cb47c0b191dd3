import json
import os
import zipfile
from pathlib import Path
from typing import NamedTuple

import pytest
from helpers import QUICK
from hypothesis import settings

from gaitfuse import train
from gaitfuse.cli import main
from gaitfuse.data.simulated import simulate_dataset
from gaitfuse.simulation.walkers import simulate_person

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("GAITFUSE_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "reference").is_dir():
        pytest.skip("the reference outputs and real data are absent; GAITFUSE_SHARED names their folder")
    return folder


@pytest.fixture(scope="session")
def unzipped(shared, tmp_path_factory):
    def unzip(name):
        folder = tmp_path_factory.getbasetemp() / name
        if not folder.exists():
            with zipfile.ZipFile(shared / "data" / f"{name}.zip") as archive:
                archive.extractall(folder.parent)
        return folder

    return unzip


@pytest.fixture(scope="session")
def walks():
    """One simulated person's 15 walks. The third is from the side."""
    return simulate_person(0, seed=7)


@pytest.fixture(scope="session")
def walk(walks):
    return walks[2]


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    return simulate_dataset(tmp_path_factory.mktemp("simulated") / "data", people=8, test_people=3)


@pytest.fixture(scope="session")
def model_file(dataset, tmp_path_factory):
    return train("gaitcsf-tiny", dataset, tmp_path_factory.mktemp("trained") / "run", **QUICK)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The one line of a refusal."""
        lines = [line for line in self.err.splitlines() if line.startswith("error: ")]
        assert (self.status, len(lines)) == (1, 1), self
        return lines[0]


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Outcome(ended.value.code or 0, *capsys.readouterr())

    return run
