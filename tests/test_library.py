"""What a service needs of the library: progress, cancellation, silence, plain messages, and private files."""

import ast
import os
import re
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import QUICK, QUICK_OPTIONS
from hypothesis import given
from hypothesis import strategies as st

import gaitfuse
from gaitfuse import JobCancelled, OutputExistsError, Recognizer, evaluate, on_progress, train
from gaitfuse.files import lock_directory, write_atomically
from gaitfuse.names import clean_name, name_key

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def open_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def test_progress_counts_up_and_ends(walks):
    reports = []
    with on_progress(reports.append):
        Recognizer.load("gei").embed(walks[:3])
    assert [(report.done, report.total, report.finished) for report in reports] == [
        *((done, 3, False) for done in range(4)),
        (3, 3, True),
    ]


def test_a_callback_hears_only_its_own_thread(walks):
    def count_reports(count):
        reports = []
        with on_progress(reports.append):
            Recognizer.load("gei").embed(walks[:count])
        return {report.total for report in reports}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count_reports, range(1, 9))) == [{count} for count in range(1, 9)]


def test_a_cancelled_job_writes_nothing(dataset, tmp_path):
    def cancel(progress):
        if progress.done == 2:
            raise JobCancelled

    with on_progress(cancel), pytest.raises(JobCancelled):
        evaluate("gei", dataset, report=tmp_path / "report.html")
    assert not list(tmp_path.iterdir())


def test_the_library_logs_and_never_prints(dataset, tmp_path, capfd, caplog):
    with caplog.at_level("INFO", "gaitfuse"):
        evaluate(train("gaitcsf-tiny", dataset, tmp_path / "run", **QUICK, validation={"every": 3}), dataset)
    assert capfd.readouterr() == ("", "") and "rank-1" in caplog.text


def test_only_the_command_line_prints_or_names_flags():
    package, found = Path(gaitfuse.__file__).parent, []
    for file in set(package.rglob("*.py")) - set((package / "cli").rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            prints = isinstance(node, ast.Name) and node.id == "print"
            names_flag = isinstance(node, ast.Constant) and re.search(r"(^|[ `(])--[a-z]{2}", str(node.value))
            if prints or names_flag:
                found.append(f"{file.relative_to(package)}:{node.lineno}")
    assert not found


def test_an_argument_is_named_as_each_interface_spells_it(dataset, cli, tmp_path):
    (report := tmp_path / "report.html").touch()
    with pytest.raises(OutputExistsError, match="overwrite=True"):
        evaluate("gei", dataset, report=report)
    assert cli("evaluate", "gei", "--data", dataset.path, "--report", report).error.endswith("add --overwrite")


@posix_only
def test_every_output_is_private(open_umask, cli, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for command in (
        ["data", "simulate", "data", "--people", 4],
        ["data", "preview", "data", "--out", "sheet.png"],
        ["embed", "data", "--out", "walks.npz", "--model", "gei"],
        ["train", "gaitcsf-tiny", "--data", "data", "--out", "run", *QUICK_OPTIONS],
        ["demo"],
    ):
        assert cli(*command).status == 0
    outputs = [path for path in tmp_path.rglob("*") if "logs" not in path.parent.parts]
    assert len(outputs) > 15 and not [path for path in outputs if mode(path) & 0o077]


@posix_only
@pytest.mark.parametrize("earlier", [0o600, 0o640])
def test_a_replaced_file_keeps_its_mode_and_its_folder_is_synced(earlier, open_umask, monkeypatch, tmp_path):
    (path := tmp_path / "walks.npz").touch(earlier)
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_ino, path.read_text())))
    write_atomically(path, "new")
    assert mode(path) == earlier and synced == [(path.stat().st_ino, ""), (tmp_path.stat().st_ino, "new")]


def test_a_user_s_hidden_files_survive_a_writer(tmp_path):
    names = [".lock", ".notes.draft.txt", ".env"]
    for name in names:
        (tmp_path / name).write_text("mine")
    with lock_directory(tmp_path, lambda _: False, "ours"):
        pass
    assert [(tmp_path / name).read_text() for name in names] == ["mine"] * 3


@pytest.mark.parametrize(
    "spelling",
    [
        "zoë king",
        " ZOË KING\t",
        "Zoe\u0308 King",
        "Zoë\u00a0King",
        "Zoë  King",
        "Zoë \u200bKing",
        "\ufeffZoë King\u200e",
        "Zo\u00adë King\u200d",
        "\uff3aoë\u3000King",
    ],
)
def test_spellings_of_one_name_are_one_person(spelling):
    assert name_key(spelling) == name_key("Zoë King")


def test_other_names_are_other_people():
    assert len({name_key(name) for name in ("Zoë King", "Zoe King", "ZoëKing", "007", "7")}) == 5


@given(st.text())
def test_cleaning_a_name_keeps_its_person(name):
    assert name_key(clean_name(name)) == name_key(name) and clean_name(clean_name(name)) == clean_name(name)
