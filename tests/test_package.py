"""The package as a stranger installs it."""

import json
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import gaitfuse
from gaitfuse.errors import require_extra

ROOT = Path(__file__).parents[1]


def test_every_public_name_loads():
    assert all(callable(getattr(gaitfuse, name)) for name in gaitfuse.__all__)


def test_help_loads_nothing_heavy():
    script = (
        "import atexit, sys, gaitfuse.cli; atexit.register(lambda: print(*sys.modules)); gaitfuse.cli.main(['--help'])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "identify" in printed and not {"torch", "numpy", "numba"} & set(printed)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["identify", "a.mp4"], "--gallery"),
        (["enrol"], "enroll"),
        (["data", "simulate", "a", "--people", "x"], "--people"),
    ],
)
def test_a_mistyped_command_gets_one_line(arguments, named, cli):
    outcome = cli(*arguments)
    (line,) = outcome.err.splitlines()
    assert outcome.status == 2 and line.startswith("error: ") and named in line


def test_a_bare_command_shows_its_help(cli):
    assert "\n  forget " in cli("gallery").err


def test_a_missing_extra_gives_its_install_command():
    with pytest.raises(gaitfuse.GaitfuseError, match=r'absent_module.*pip install ".\[video\]"'):
        require_extra("video", "numpy", "absent_module")


def base_dependencies(name, found):
    for requirement in map(Requirement, metadata.requires(name) or ()):
        if requirement.name not in found and (requirement.marker is None or requirement.marker.evaluate({"extra": ""})):
            found.add(requirement.name)
            base_dependencies(requirement.name, found)
    return found


def test_the_wheel_runs_the_demo_with_the_base_dependencies_alone(tmp_path):
    """Those are linked in from this environment, which spares downloading torch again."""
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path / "site", ROOT],
        check=True,
    )
    installed = Path(sysconfig.get_path("purelib"))
    for top in {file.parts[0] for name in base_dependencies("gaitfuse", set()) for file in metadata.files(name)}:
        if top not in ("..", "__pycache__"):
            (tmp_path / "site" / top).symlink_to(installed / top)
    script = "import sys; sys.path.append('site'); import gaitfuse.cli; gaitfuse.cli.main(['demo', '--json'])"
    result = json.loads(subprocess.check_output([sys.executable, "-I", "-S", "-c", script], cwd=tmp_path))
    assert len(result["walks"]) == 18 and (tmp_path / result["report"]).exists()
