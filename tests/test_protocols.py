"""Protocols from files and from plug-ins, and studies that use them."""

import json
from typing import Literal

import numpy as np
import pytest
from helpers import QUICK
from test_metrics import on_a_line

from gaitfuse import (
    GaitfuseError,
    GaitfuseWarning,
    OutputExistsError,
    Protocol,
    ProtocolRow,
    Recognizer,
    ablate,
    evaluate,
    register_protocol,
    score,
)
from gaitfuse.evaluation.protocols import PROTOCOLS

# With a bag, b looks like a. In a coat, each looks like the other.
EMBEDDINGS = on_a_line(0, 10, 1, 9, 1, 2, 9, 1)
LABELS = list("ab" * 4), ["nm"] * 4 + ["bag (big)"] * 2 + ["coat"] * 2, ["0"] * 2 + ["90"] * 6
PROBE = np.arange(8) >= 2


def rank1(protocol, probe=PROBE, **settings):
    scores = score(EMBEDDINGS, *LABELS, protocol, probe, protocol_settings=settings)
    return {name: row["rank1"] for name, row in scores.items()}


@pytest.fixture
def protocol_file(tmp_path):
    def write(text):
        (tmp_path / "mine.toml").write_text(text, "utf-8-sig")
        return tmp_path / "mine.toml"

    return write


@pytest.fixture
def registry(monkeypatch):
    """What a test registers is forgotten afterwards."""
    monkeypatch.setattr(PROTOCOLS, "_entries", dict(PROTOCOLS._loaded()))


def test_a_file_gives_the_rows_that_it_lists(protocol_file):
    path = protocol_file(
        'mean = true\n[[rows]]\nname = "bag"\nprobes = "bag.*"\n[[rows]]\nname = "rest"\nprobes = ["nm", "coat"]'
    )
    assert rank1(path) == rank1(str(path)) == {"bag": 50, "rest": 50, "mean": 50}


def test_a_row_for_each_condition(protocol_file):
    expected = {"all: bag (big)": 50, "all: coat": 0, "all: nm": 100}
    assert rank1(protocol_file('[[rows]]\nname = "all"\neach_condition = true')) == expected
    assert rank1("retrieval", each_condition=True) == {"all": 50, **expected}


def test_rows_can_choose_views_and_ignore_the_marks():
    row = ProtocolRow(name="back", probe_views="0", gallery="coat", gallery_views="90", views="different")
    assert rank1(Protocol(rows=[row], roles="ignored")) == {"back": 0}
    with pytest.raises(GaitfuseError, match="no probe walks, since none that match are marked so"):
        rank1(Protocol(rows=[row]))


def test_a_row_that_matches_nothing_is_named_and_there_is_no_mean(protocol_file):
    path = protocol_file('mean = true\n[[rows]]\nname = "coat"\nprobes = "coat"\n[[rows]]\nname = "bag"\nprobes = "bg"')
    with pytest.warns(GaitfuseWarning, match=r"bag is left out.*'bg' matches nothing.*'bag \(big\)', 'coat', 'nm'"):
        assert rank1(path) == {"coat": 0}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[rows]]\nname = "a"\nprobe = "nm"', r"mine.toml: unknown key 'rows.0.probe'"),
        ('[[rows]]\nname = "a"\nprobes = "*nm"', r"mine.toml: rows.0.probes: '\*nm' is not a regular expression"),
        ('[[rows]]\nname = "a"\nviews = "cross"', "mine.toml: rows.0.views: .*'different'"),
        ('[[rows]]\nname = "a"\n[[rows]]\nname = "a"', "mine.toml: two rows are named 'a'"),
        ('mean = true\n[[rows]]\nname = "mean"', "two rows are named 'mean'"),
        ('camera = "c"\n[[rows]]\nname = "a"', "camera 'c' does not match the view '0'"),
        ('[[rows]]\nname = "a"\ngallery_views = "45"', "'45' matches nothing; the data's views are '0', '90'"),
        ("", "mine.toml: rows: "),
        ("[[rows", "mine.toml: is not valid TOML"),
    ],
)
def test_mistakes_in_a_file_are_named(protocol_file, text, message):
    with pytest.raises(GaitfuseError, match=message):
        rank1(protocol_file(text))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(GaitfuseError, match=r"absent\.toml: cannot be read"):
        rank1(str(tmp_path / "absent.toml"))


def test_a_registered_protocol_has_typed_settings(registry):
    @register_protocol("one-condition")
    def one_condition(condition: Literal["nm", "coat"] = "nm"):
        return {"rows": [{"name": condition, "probes": condition}]}

    assert rank1("one-condition") == {"nm": 100} and rank1("one-condition", condition="coat") == {"coat": 0}
    with pytest.raises(GaitfuseError, match=r"protocol one-condition: condition: .*'coat'"):
        rank1("one-condition", condition="hat")
    with pytest.raises(GaitfuseError, match="unknown key 'conditions'"):
        rank1("one-condition", conditions="nm")
    with pytest.raises(GaitfuseError, match="'casia-b' is already registered"):
        register_protocol("casia-b")(one_condition)


def test_spellings_of_a_name_are_one_person():
    people = ["Ada Byron", "Bo", "ada\u00a0byron", "B\u200bo "]
    assert score(on_a_line(0, 9, 1, 8), people, [""] * 4, [""] * 4, "retrieval")["all"]["rank1"] == 100


def test_walks_without_a_name_are_distractors_and_never_each_other_s_match():
    embeddings, people = on_a_line(0, 2, 0.5, 0.6), ["a", "a", "", ""]
    assert score(embeddings, people, [""] * 4, [""] * 4, "retrieval")["all"]["rank1"] == 0
    with pytest.warns(GaitfuseWarning, match="1 probes are left out, which name no person"):
        assert score(embeddings, people, [""] * 4, [""] * 4, "retrieval", [1, 0, 1, 0])["all"]["rank1"] == 0


def test_the_command_takes_a_file_or_settings(dataset, cli, protocol_file):
    path = protocol_file('[[rows]]\nname = "changed"\nprobes = "changed"\nviews = "different"')
    listed = cli("evaluate", "gei", "--data", dataset.path, "--protocol", path, "--json").json
    each = cli("evaluate", "gei", "--data", dataset.path, "--set", "each_condition=true", "--json").json
    assert listed["protocol"] == "mine" and listed["probes"] == {"changed": 15}
    assert listed["scores"]["changed"] == each["scores"]["cross-view: changed"] != each["scores"]["cross-view"]


def test_a_wrong_protocol_is_refused_before_embedding(dataset, monkeypatch):
    monkeypatch.delattr(Recognizer, "embed")
    with pytest.raises(GaitfuseError, match="finds no probes with a gallery"):
        evaluate("gei", dataset, "casia-b")


def test_a_study_finds_its_recipe_and_protocol_beside_it(dataset, protocol_file, tmp_path):
    protocol = protocol_file('[[rows]]\nname = "changed"\nprobes = "changed"')
    (tmp_path / "base.toml").write_text('extends = "gaitcsf-tiny"')
    study = tmp_path / "my.study.toml"
    study.write_text('title = "Mine"\nrecipe = "base.toml"\nprotocol = "mine.toml"\n[[variants]]\nname = "a"')
    table = ablate(str(study), str(dataset.path), str(tmp_path / "out"), QUICK, seeds=1)
    (run,) = (tmp_path / "out/runs").iterdir()
    assert table["variants"][0]["scores"] == [evaluate(run, dataset, protocol)["scores"]]
    assert ablate(study, dataset, tmp_path / "out", QUICK, seeds=1) == table
    assert json.loads((tmp_path / "out/my.study.json").read_text()) == table


@pytest.mark.parametrize("name", ["gaitmaff-wffm.json", "gaitmaff-wffm.html"])
def test_a_study_replaces_no_file_of_the_user_s(dataset, tmp_path, name):
    (tmp_path / name).write_text('{"title": "my notes"}')
    with pytest.raises(OutputExistsError, match=name):
        ablate("gaitmaff-wffm", dataset, tmp_path, QUICK, seeds=1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"title": "my notes"}']
