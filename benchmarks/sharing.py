"""What OpenMP's spinning gains for one job, and costs two jobs on the same cores."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.timing import compare_times

_JOB = """
import sys, gaitfuse
from gaitfuse.simulation.walkers import simulate_person
walks, recognizer = simulate_person(0), gaitfuse.Recognizer(gaitfuse.create_model("gaitcsf-lite"), "cpu")
for _ in sys.stdin:
    recognizer.embed(walks * 2)
    print(flush=True)
"""
_SETTINGS = {
    "gaitfuse": ("", {}),
    "with torch imported first": ("import torch", {}),
    "OpenMP's own default": ("", {"GOMP_SPINCOUNT": "300000"}),
    "OMP_WAIT_POLICY=PASSIVE": ("", {"OMP_WAIT_POLICY": "PASSIVE"}),
}


def _start(preamble: str, variables: dict[str, str]) -> subprocess.Popen:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "GOMP_", "KMP_"))}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", preamble + _JOB], env=inherited | variables, bufsize=0, **pipes)


def _embed_at_once(jobs: list[subprocess.Popen]) -> None:
    for job in jobs:
        job.stdin.write(b"\n")
    for job in jobs:
        assert job.stdout.readline(), "the job ended"


def two_jobs(_: Path) -> None:
    pairs = {name: [_start(*setting) for _ in range(2)] for name, setting in _SETTINGS.items()}
    for count, title, rounds in ((2, "two jobs at once", 3), (1, "one job", 9)):
        rivals = {name: partial(_embed_at_once, jobs[:count]) for name, jobs in pairs.items()}
        compare_times(f"embed 30 walks, gaitcsf-lite, {title}", rivals, rounds=rounds)
    for jobs in pairs.values():
        for job in jobs:
            job.communicate()
