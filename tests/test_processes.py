"""Forked children, shared cores, and where compiled code is kept."""

import multiprocessing
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import masks_of

from gaitfuse import Recognizer, Walk, align_silhouettes, distances


def embed_masks(recognizer, masks):
    embeddings = recognizer.embed([Walk(align_silhouettes(masks)[0])])
    return distances(embeddings.repeat(8, 0), np.zeros_like(embeddings)), embeddings


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_embeds_as_its_parent_does(walk):
    recognizer, masks = Recognizer.load("default", "cpu"), masks_of(walk)
    expected = embed_masks(recognizer, masks)
    loader = torch.utils.data.DataLoader(
        [masks],
        batch_size=None,
        num_workers=1,
        multiprocessing_context="fork",
        collate_fn=lambda item: embed_masks(recognizer, item),
        timeout=120,
    )
    fork = multiprocessing.get_context("fork")
    results = fork.Queue()
    fork.Process(target=lambda: results.put(embed_masks(Recognizer.load("default", "cpu"), masks)), daemon=True).start()
    for found in (results.get(timeout=120), *loader):
        for array, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(array, wanted, atol=1e-5)


def test_an_edited_kernel_changes_its_callers(tmp_path):
    """On a small package that stands in for ours, with the real `jit`."""
    from gaitfuse import jit

    package = tmp_path / "gaitfuse"
    package.mkdir()
    (package / "__init__.py").touch()
    shutil.copy(jit.__file__, package)
    header = "from gaitfuse.jit import jit\n"
    (package / "caller.py").write_text(f"{header}from gaitfuse.callee import one\n@jit()\ndef two(): return 2 * one()")
    for value in (1, 10):
        (package / "callee.py").write_text(f"{header}@jit()\ndef one(): return {value}")
        script = "from gaitfuse.caller import two; print(two())"
        assert int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)) == 2 * value
    assert list(package.glob("__pycache__/caller.two*.nbi"))


def test_code_compiles_where_no_cache_can_be_written(monkeypatch):
    from gaitfuse.jit import jit

    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr("numba.core.caching.os.makedirs", refuse)
    assert jit()(lambda number: number + 1)(1) == 2


def run_with_default_openmp(script, **variables):
    clean = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "GOMP_", "KMP_"))}
    return subprocess.run([sys.executable, "-c", script], env=clean | variables, capture_output=True, text=True)


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU OpenMP")
def test_idle_threads_spin_only_briefly():
    report = run_with_default_openmp("import gaitfuse, torch", OMP_DISPLAY_ENV="VERBOSE").stderr
    assert int(re.search(r"GOMP_SPINCOUNT = '(\d+)'", report)[1]) <= 30_000  # a tenth of OpenMP's default


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU OpenMP")
def test_after_torch_has_loaded_a_second_team_of_threads_ends_the_spinning():
    script = """if True:
        import os, torch
        torch.set_num_threads(2)
        torch.ones(1 << 18)
        before = len(os.listdir("/proc/self/task"))
        import gaitfuse
        assert len(os.listdir("/proc/self/task")) == before + 2
    """
    ended = run_with_default_openmp(script)
    assert ended.returncode == 0, ended.stderr
