"""Crashes, full disks, rival writers and damaged files: nothing stored is lost, and the same command finishes."""

import errno
import os
import random
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import COMMAND, QUICK, QUICK_OPTIONS, masks_of, write, write_images

from gaitfuse import Dataset, Gallery, Recognizer, train
from gaitfuse.files import lock_directory

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits")


def make_tree(root, walks, people):
    """Everyone has the same 15 walks."""
    for number, walk in enumerate(walks):
        write_images(root / f"0/walk/{number}", masks_of(walk)[:20])
    for person in range(1, people):
        (root / str(person)).symlink_to(root / "0")
    return root


@pytest.fixture(scope="module")
def tree(walks, tmp_path_factory):
    """Large enough for an import to commit several times."""
    return make_tree(tmp_path_factory.mktemp("tree"), walks, 40)


def assert_holds(path, people=40):
    dataset = Dataset(path)
    labels = [(str(person), str(view)) for person in range(people) for view in range(15)]
    assert [(walk.person, walk.view) for walk in dataset] == labels
    for number, walk in enumerate(dataset):
        np.testing.assert_array_equal(walk.silhouettes, dataset[number % 15].silhouettes)


def kill_once(command, ready, delay):
    with subprocess.Popen([*COMMAND, *command], stdout=subprocess.DEVNULL) as process:
        while not ready() and process.poll() is None:
            time.sleep(0.002)
        time.sleep(delay)
        process.kill()


def with_full_disk(size, *command):
    """No file can grow past `size`."""
    script = (
        f"import resource, gaitfuse.cli; resource.setrlimit(resource.RLIMIT_FSIZE, ({size},) * 2); gaitfuse.cli.main()"
    )
    ended = subprocess.run(
        [sys.executable, "-B", "-c", script, *map(str, command)], capture_output=True, text=True, check=False
    )
    assert ended.returncode == 1 and "Traceback" not in ended.stderr, ended.stderr
    return ended.stderr.splitlines()[-1]


def test_a_killed_import_resumes(tree, cli, tmp_path):
    command, index = ["data", "import", tree, tmp_path / "data"], tmp_path / "data/index.jsonl"
    kill_once(command, lambda: index.exists() and index.stat().st_size, random.Random(0).uniform(0, 0.1))
    assert "never finished" in cli("data", "check", tmp_path / "data").error
    kept = index.read_bytes().rpartition(b"\n")[0]
    assert cli(*command).status == 0 and index.read_bytes().startswith(kept)
    assert_holds(tmp_path / "data")


@posix_only
def test_an_import_that_fills_the_disk_resumes(tree, cli, tmp_path):
    assert "data: cannot be written" in with_full_disk(20 << 20, "data", "import", tree, tmp_path / "data")
    assert cli("data", "import", tree, tmp_path / "data").status == 0
    assert_holds(tmp_path / "data")


@pytest.mark.parametrize("size", [None, 1_000_000])
def test_importing_again_mends_a_data_set_that_lost_its_arrays(size, walks, cli, tmp_path_factory, tmp_path):
    cli(*(command := ["data", "import", make_tree(tmp_path_factory.mktemp("tree"), walks, 3), tmp_path]))
    os.truncate(tmp_path / "silhouettes.bin", size) if size else (tmp_path / "silhouettes.bin").unlink()
    assert cli(*command).status == 0
    assert_holds(tmp_path, 3)
    assert all(walk.silhouettes.any((1, 2)).all() for walk in Dataset(tmp_path))


def test_training_that_fills_the_disk_keeps_its_checkpoint(dataset, cli, monkeypatch, tmp_path):
    model = train("gaitcsf-tiny", dataset, tmp_path, **QUICK)
    before, command = (
        model.read_bytes(),
        ["train", "gaitcsf-tiny", "--data", dataset.path, "--out", tmp_path, *QUICK_OPTIONS],
    )

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "No space left" in cli(*command, "--set", "steps=5").error
    assert model.read_bytes() == before and not list(tmp_path.glob(".gaitfuse-draft*"))
    assert cli(*command, "--set", "steps=5").status == 0 and model.read_bytes() != before


@posix_only
def test_enrolment_survives_kills_a_full_disk_and_a_rival(dataset, cli, tmp_path):
    path = tmp_path / "people.db"

    def enroll(number):
        return ["enroll", f"sim0-000{number}", dataset.path, "--gallery", path, "--model", "gei"]

    def counts():
        return [each["walks"] for each in cli("gallery", "list", "--gallery", path, "--json").json]

    cli(*enroll(0))
    assert "people.db: cannot be read or written" in with_full_disk(path.stat().st_size + 100_000, *enroll(1))
    assert counts() == [15]
    for delay in (0, random.Random(0).uniform(0, 0.02)):
        kill_once(enroll(1), (tmp_path / "people.db-journal").exists, delay)
        assert counts() in ([15], [15, 15])
    rivals = [subprocess.Popen([*COMMAND, *enroll(number)], stdout=subprocess.DEVNULL) for number in (1, 2, 2)]
    assert [rival.wait() for rival in rivals] == [0, 0, 0] and counts() == [15, 15, 15]
    with Gallery.open(path, Recognizer.load("gei")) as gallery:
        assert [match.person for match in gallery.identify(dataset[:45:15])] == gallery.people()


def test_a_second_writer_is_turned_away(dataset, cli, tmp_path):
    with lock_directory(tmp_path, bool, "ours"):
        assert "another process" in cli("data", "simulate", tmp_path, "--people", 2).error
        assert (
            "another process"
            in cli("train", "gaitcsf-tiny", "--data", dataset.path, "--out", tmp_path, *QUICK_OPTIONS).error
        )


def test_no_command_overwrites_unasked(dataset, model_file, cli, tmp_path):
    data, mine = (
        dataset.path,
        [write(tmp_path / f"mine{suffix}", "mine") for suffix in (".html", ".png", ".onnx", ".npz")],
    )
    for command in (
        ["evaluate", "gei", "--data", data, "--report", mine[0]],
        ["evaluate", "gei", "--data", data, "--submission", mine[0]],
        ["data", "preview", data, "--out", mine[1]],
        ["model", "export", model_file, mine[2]],
        ["model", "import", model_file, mine[2]],
        ["embed", data, "--out", mine[3]],
        ["identify", data, "--gallery", tmp_path / "a.db", "--annotate", mine[0]],
        ["data", "simulate", tmp_path, "--people", 2],
        ["train", "gaitcsf-tiny", "--data", data, "--out", tmp_path, *QUICK_OPTIONS],
        ["demo", "--out", tmp_path],
    ):
        assert "already exists" in cli(*command).error
    assert "not a gaitfuse gallery" in cli("enroll", "sim0-0000", data, "--gallery", mine[0]).error
    assert "holds a data set from other" in cli("data", "simulate", data, "--people", 3).error
    assert sorted(tmp_path.iterdir()) == sorted(mine) and {file.read_text() for file in mine} == {"mine"}
    assert cli("data", "preview", data, "--out", mine[1], "--overwrite").status == 0 and mine[1].stat().st_size > 4


def test_an_output_never_replaces_a_gallery_or_an_input(dataset, model_file, cli, tmp_path):
    data, model = shutil.copytree(dataset.path, tmp_path / "data"), shutil.copy(model_file, tmp_path)
    cli("enroll", "sim0-0000", data, "--gallery", gallery := tmp_path / "people.db")
    video = write(tmp_path / "a.mp4", "mine")
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    for command in (
        ["identify", data, "--gallery", gallery, "--report", gallery],
        ["identify", video, "--gallery", gallery, "--report", video],
        ["identify", video, "--gallery", gallery, "--annotate", video],
        ["identify", video, "--gallery", gallery, "--annotate", tmp_path / "b.mp4", "--report", tmp_path / "b.mp4"],
        ["embed", data, "--model", model, "--out", model],
        ["embed", data, "--out", data / "index.jsonl"],
        ["evaluate", model, "--data", data, "--report", model],
    ):
        assert "name" in cli(*command, "--overwrite").error
    assert {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()} == before


@pytest.mark.parametrize(
    "damage", [lambda content: content[: len(content) // 2], lambda content: b"PK" + content[::-1]]
)
def test_a_truncated_or_foreign_file_gets_one_line(damage, dataset, model_file, cli, tmp_path):
    def damaged(path):
        path.write_bytes(damage(path.read_bytes()))
        return path

    for name in ("dataset.json", "index.jsonl", "silhouettes.bin"):
        copy = shutil.copytree(dataset.path, tmp_path / name)
        os.truncate(damaged(copy / name), (dataset.path / name).stat().st_size - 1)
        assert str(copy) in cli("evaluate", "gei", "--data", copy).error
    run = shutil.copytree(model_file.parent, tmp_path / "run")
    for model in (damaged(run / "model.safetensors"), shutil.copy(run / "model.safetensors", tmp_path / "a.onnx")):
        assert str(model) in cli("evaluate", model, "--data", dataset.path).error
    damaged(run / "checkpoint.safetensors")
    assert (
        "checkpoint.safetensors"
        in cli("train", "gaitcsf-tiny", "--data", dataset.path, "--out", run, *QUICK_OPTIONS).error
    )
    gallery = ["--gallery", tmp_path / "a.db", "--model", "gei"]
    cli("enroll", "sim0-0000", dataset.path, *gallery)
    assert str(damaged(tmp_path / "a.db")) in cli("identify", dataset.path, *gallery).error
