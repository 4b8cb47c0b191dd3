import os
import sqlite3
import stat
import subprocess
import zlib
from dataclasses import replace

import numpy as np
import pytest
from helpers import COMMAND, masks_of, write, write_images

from gaitfuse import GaitfuseError, Gallery, Recognizer, create_model, distances, read_walks
from gaitfuse.errors import GaitfuseWarning
from gaitfuse.gallery.calibration import calibrate, fit_threshold
from gaitfuse.gallery.index import Index
from gaitfuse.simulation.walkers import simulate_person

HOSTILE = "Ada'); DROP TABLE walks;-- <script>alert(1)</script> [bold] =1+1 ../{x} $\\q$"


@pytest.fixture(scope="module")
def people():
    return {name: simulate_person(number, seed=11, frames=25) for number, name in enumerate(["ada", "bo", "cy", "di"])}


@pytest.fixture(scope="module")
def recognizer():
    return Recognizer.load()


@pytest.fixture
def gallery(people, recognizer, tmp_path):
    with Gallery.open(tmp_path / "people.db", recognizer) as opened:
        for name in ("ada", "bo", "cy"):
            opened.enroll(name, people[name][:5])
        yield opened


def test_matches_are_the_exact_nearest(gallery, people, recognizer):
    probes = [walks[7] for walks in people.values()]
    for match, probe in zip(gallery.identify(probes), recognizer.embed(probes), strict=True):
        expected = {name: distances(probe[None], recognizer.embed(people[name][:5])).min() for name in gallery.people()}
        assert [each.person for each in match.candidates] == sorted(expected, key=expected.get)
        assert [each.distance for each in match.candidates] == pytest.approx(sorted(expected.values()))
        assert match.person == (match.candidates[0].person if match.candidates[0].distance <= match.threshold else None)


def test_the_enrolled_are_named_and_a_stranger_is_not(gallery, people):
    assert [match.person for match in gallery.identify([people["bo"][2], people["di"][2]])] == ["bo", None]


def test_either_modality_is_enough(gallery, people):
    probes = [replace(people["cy"][2], **{absent: None}) for absent in ("keypoints", "silhouettes")]
    from_silhouettes, from_keypoints = gallery.identify(probes)
    assert from_silhouettes.candidates[0].person == "cy" and len(from_keypoints.candidates) == 3


def test_the_threshold_allows_for_the_gallery_s_size():
    rng = np.random.default_rng(0)
    threshold = fit_threshold(rng.lognormal(0, 0.2, 100_000))
    for people in (1, 10, 200):
        named = rng.lognormal(0, 0.2, (20_000, people)).min(1) <= threshold.distance(people)
        assert named.mean() == pytest.approx(0.03, abs=0.006)


def test_enrolling_is_all_or_nothing_and_adds_no_duplicates(gallery, people, cli, tmp_path):
    assert gallery.enroll(" ada ", people["ada"][3:7]) == 2
    with pytest.raises(GaitfuseError, match="enrolled as 'bo'"):
        gallery.enroll("di", [*people["di"], replace(people["bo"][0], person="")])
    listed = cli("gallery", "list", "--gallery", tmp_path / "people.db", "--json").json
    assert listed == [{"person": "ada", "walks": 7}, {"person": "bo", "walks": 5}, {"person": "cy", "walks": 5}]
    assert stat.S_IMODE((tmp_path / "people.db").stat().st_mode) == 0o600


def test_forgetting_leaves_no_trace(gallery, people, recognizer, cli, tmp_path):
    walk = people["di"][0]
    gallery.enroll(HOSTILE, people["di"])
    arrays = walk.keypoints.tobytes(), zlib.compress(walk.silhouettes.tobytes(), 1), recognizer.embed([walk]).tobytes()
    pieces = [HOSTILE.encode(), *(array[start : start + 32] for array in arrays for start in (100, 900))]
    assert sum(piece in (tmp_path / "people.db").read_bytes() for piece in pieces) >= 6  # one may span two pages
    assert cli("gallery", "forget", HOSTILE, "--gallery", tmp_path / "people.db", "--json").json["walks"] == 15
    assert not any(piece in file.read_bytes() for piece in pieces for file in tmp_path.iterdir())
    assert {each.person for each in gallery.identify([walk])[0].candidates} == {"ada", "bo", "cy"}  # though still open
    assert "nobody named 'Bo'" in cli("gallery", "forget", "Bo", "--gallery", tmp_path / "people.db").error


def test_another_model_embeds_the_stored_walks_again(gallery, people, tmp_path):
    probe = people["bo"][1]
    before = gallery.identify([probe])
    with Gallery.open(tmp_path / "people.db", Recognizer(create_model("gaitcsf-lite"))) as other:
        with pytest.warns(GaitfuseWarning, match="15 walks were enrolled with another model"):
            (match,) = other.identify([probe])
        assert (match.person, match.candidates[0].distance) == ("bo", 0)
    with pytest.warns(GaitfuseWarning, match="another model"):
        assert gallery.identify([probe]) == before


def test_calibration_is_kept_and_used(gallery, people, cli, tmp_path):
    shipped = gallery.identify(people["di"][:1])[0].threshold
    found = cli("gallery", "calibrate", "--gallery", tmp_path / "people.db", "--json").json
    assert (found["people"], found["probes"]) == (3, 15) and found["strangers_named"] <= 20 and found["misnamed"] <= 20
    assert gallery.identify(people["di"][:1])[0].threshold == found["threshold"] != shipped


def test_a_calibrated_threshold_holds_for_strangers_it_never_saw(recognizer):
    walks = [simulate_person(number, seed=5, frames=26)[:5] for number in range(30)]
    embeddings, rng, named = np.array([recognizer.embed(own) for own in walks]), np.random.default_rng(0), []
    for _ in range(40):
        enrolled, strangers = np.split(rng.permutation(embeddings), [4])
        index = Index(recognizer.shape)
        for number, embedding in enumerate(np.concatenate(enrolled)):
            index.append(number, str(number // 5), embedding)
        nearest = distances(np.concatenate(strangers), np.concatenate(enrolled)).min(1)
        named.append(np.mean(nearest <= calibrate(index)[1].threshold))
    assert 0 < np.mean(named) < 0.07


def test_commands_take_mask_folders_and_pose_files(people, cli, tmp_path):
    ada, bo = (write_images(tmp_path / name, masks_of(people[name][2])) for name in ("ada", "bo"))
    poses, gallery = write(tmp_path / "ada.npy", people["ada"][2].keypoints), ["--gallery", tmp_path / "people.db"]
    assert "absent: does not exist" in cli("enroll", "ada", ada, tmp_path / "absent", *gallery).error
    assert not (tmp_path / "people.db").exists()
    assert cli("enroll", "ada", ada, poses, *gallery, "--json").json["added"] == 2
    found = cli("identify", ada, bo, poses, *gallery, "--json").json
    assert [(match["source"], match["frames"], match["person"]) for match in found] == [
        (str(ada), [0, 24], "ada"),
        (str(bo), [0, 24], None),
        (str(poses), [0, 24], "ada"),
    ]
    assert [cli("verify", ada, other, "--json").json["same"] for other in (ada, bo)] == [True, False]
    cli("embed", ada, bo, "--out", tmp_path / "out.npz")
    embeddings = np.load(tmp_path / "out.npz")["embeddings"]
    assert distances(embeddings, embeddings)[0, 1] == pytest.approx(found[1]["candidates"][0]["distance"])


def test_enrolling_from_a_data_set_takes_that_person_only(dataset, cli, tmp_path):
    assert cli("enroll", "sim0-0001", dataset.path, "--gallery", tmp_path / "a.db", "--json").json["walks"] == 15
    assert "and none of ada" in cli("enroll", "ada", dataset.path, "--gallery", tmp_path / "a.db").error


def test_a_careless_enrolment_is_refused(gallery, people, recognizer, cli, tmp_path):
    walk = people["di"][0]
    for call, message in [
        (lambda: gallery.enroll("Unknown", walk), "the answer for a stranger"),
        (lambda: gallery.enroll("all", [walk, people["bo"][9]]), "labelled sim11-0001, sim11-0003"),
        (lambda: gallery.enroll("di", replace(walk, silhouettes=0 * walk.silhouettes, keypoints=None)), "nobody"),
        (lambda: gallery.enroll("di", replace(walk, silhouettes=None, keypoints=np.nan * walk.keypoints)), "nobody"),
        (lambda: gallery.enroll([walk], "di"), "name is text"),
        (lambda: gallery.enroll("di", "di.mp4"), "read_walks"),
        (lambda: recognizer.embed([[walk]]), "read_walks"),
    ]:
        with pytest.raises(GaitfuseError, match=message):
            call()
    first, second = (write(tmp_path / f"{name}.npy", walk.silhouettes) for name in "ab")
    assert "name first" in cli("enroll", first, second, "--gallery", tmp_path / "people.db").error
    assert gallery.people() == ["ada", "bo", "cy"]
    with pytest.warns(GaitfuseWarning, match="'Bo' and 'bo'"):
        gallery.enroll("Bo", people["bo"][9])


def test_a_tilde_is_the_user_s_home(walk, cli, monkeypatch, tmp_path):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "home/a.npy", walk.silhouettes)
    assert cli("enroll", "ada", "~/a.npy", "--gallery=~/people.db").status == 0
    with Gallery.open("~/people.db", "default") as gallery:
        assert gallery.identify(read_walks("~/a.npy"))[0].person == "ada"
    assert [file.name for file in tmp_path.iterdir()] == ["home"]


def test_a_name_cannot_command_the_terminal(walk, cli, tmp_path):
    folder = write_images(tmp_path / "red\x1b[31m", masks_of(walk))
    assert "control characters" in cli("enroll", "a\x1b[2J", folder, "--gallery", tmp_path / "a.db").error
    cli("enroll", HOSTILE, folder, "--gallery", tmp_path / "a.db")
    printed = cli("identify", folder, "--gallery", tmp_path / "a.db").out
    assert HOSTILE in printed and "\x1b" not in printed


def test_a_name_in_any_script_prints_in_any_locale(walk, tmp_path):
    with Gallery.open(tmp_path / "a.db", Recognizer.load("gei")) as gallery:
        gallery.enroll("李", [walk])
    command = [*COMMAND, "gallery", "list", "--gallery", tmp_path / "a.db"]
    assert b"\\u674e" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})


def test_another_program_s_database_is_left_alone(tmp_path):
    with sqlite3.connect(tmp_path / "other.db") as other:
        other.execute("CREATE TABLE accounts (name)")
    before = (tmp_path / "other.db").read_bytes()
    with pytest.raises(GaitfuseError, match="not a gaitfuse gallery"):
        Gallery.open(tmp_path / "other.db", Recognizer.load("gei"))
    assert (tmp_path / "other.db").read_bytes() == before
