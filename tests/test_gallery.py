import multiprocessing
import os
import pickle
import sqlite3
import stat
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from helpers import COMMAND, masks_of, write, write_images
from poor_walks import POOR_WALKS
from synthetic_site import enrol, site_recognizer, site_walks

from gaitfuse import (
    GaitfuseError,
    Gallery,
    Recognizer,
    SeveralPeopleError,
    Walk,
    create_model,
    distances,
    read_walks,
    verify,
    write_dataset,
)
from gaitfuse.errors import GaitfuseWarning
from gaitfuse.simulation.walkers import simulate_person

HOSTILE = "Ada'); DROP TABLE walks;-- <script>alert(1)</script> [bold] =1+1 ../{x} $\\q$"


@pytest.fixture(scope="module")
def people():
    names = enumerate(["ada", "bo", "cy", "di"])
    return {name: [replace(walk, person=name) for walk in simulate_person(n, seed=11, frames=25)] for n, name in names}


@pytest.fixture(scope="module")
def recognizer():
    return Recognizer.load()


@pytest.fixture
def gallery(people, recognizer, tmp_path):
    with Gallery.open(tmp_path / "people.db", recognizer) as opened:
        for name in ("ada", "bo", "cy"):
            opened.enroll(name, people[name][:5])
        yield opened


def test_matches_give_the_nearest_people_and_their_walks(gallery, people, recognizer):
    probes = [walks[7] for walks in people.values()]
    enrolled = {name: recognizer.embed(people[name][:5]) for name in gallery.people()}
    for match, probe in zip(gallery.identify(probes), recognizer.embed(probes), strict=True):
        assert [each.distance for each in match.candidates] == sorted(each.distance for each in match.candidates)
        for candidate in match.candidates:
            own = distances(probe[None], enrolled[candidate.person])[0]
            assert 0.8 * own.min() < candidate.distance <= own.min() + 1e-6
            assert gallery.walk(candidate.walk).view == people[candidate.person][own.argmin()].view
        assert (match.reason is None) == (match.person is not None) and match.camera == "090"
        assert match.person == (match.candidates[0].person if match.candidates[0].distance <= match.threshold else None)


def test_the_enrolled_are_named_and_a_stranger_is_not(gallery, people):
    assert [match.person for match in gallery.identify([people["bo"][2], people["di"][2]])] == ["bo", None]


def test_either_modality_is_enough(gallery, people):
    probes = [replace(people["cy"][2], **{absent: None}) for absent in ("keypoints", "silhouettes")]
    from_silhouettes, from_keypoints = gallery.identify(probes)
    assert from_silhouettes.candidates[0].person == "cy" and len(from_keypoints.candidates) == 3


def test_enrolling_is_all_or_nothing_and_adds_no_duplicates(gallery, people, cli, tmp_path):
    assert gallery.enroll(" ada ", people["ada"][3:7]) == 2
    with pytest.raises(GaitfuseError, match="enrolled as 'bo'"):
        gallery.enroll("di", [*people["di"], people["bo"][0]], chosen=True)
    listed = cli("gallery", "list", "--gallery", tmp_path / "people.db", "--json").json
    assert listed == [{"person": "ada", "walks": 7}, {"person": "bo", "walks": 5}, {"person": "cy", "walks": 5}]
    assert stat.S_IMODE((tmp_path / "people.db").stat().st_mode) == 0o600


def test_forgetting_leaves_no_trace(gallery, people, recognizer, cli, tmp_path):
    walk = people["di"][0]
    gallery.enroll(HOSTILE, people["di"], chosen=True, consent="signed form 8812")
    arrays = walk.keypoints.tobytes(), zlib.compress(walk.silhouettes.tobytes(), 1), recognizer.embed([walk]).tobytes()
    pieces = [HOSTILE.encode(), b"form 8812", *(array[start : start + 32] for array in arrays for start in (100, 900))]
    assert sum(piece in (tmp_path / "people.db").read_bytes() for piece in pieces) >= 7  # one may span two pages
    assert cli("gallery", "forget", HOSTILE, "--gallery", tmp_path / "people.db", "--json").json["walks"] == 15
    assert not any(piece in file.read_bytes() for piece in pieces for file in tmp_path.iterdir())
    assert {each.person for each in gallery.identify([walk])[0].candidates} == {"ada", "bo", "cy"}  # though still open
    assert "nobody named 'Bob'" in cli("gallery", "forget", "Bob", "--gallery", tmp_path / "people.db").error


def test_another_model_embeds_the_stored_walks_again(gallery, people, tmp_path):
    probe = people["bo"][1]
    before = gallery.identify([probe])
    with Gallery.open(tmp_path / "people.db", Recognizer(create_model("gaitcsf-lite"))) as other:
        with pytest.warns(GaitfuseWarning, match="15 walks were enrolled with another model"):
            (match,) = other.identify([probe])
        assert (match.person, match.candidates[0].distance) == ("bo", 0)
    gallery.close()
    with pytest.warns(GaitfuseWarning, match="another model"):
        assert gallery.identify([probe]) == before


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
        (lambda: gallery.enroll("all", [walk, people["bo"][9]]), "labelled bo, di"),
        (lambda: gallery.enroll("eve", walk), "is labelled 'di', and not 'eve'"),
        (lambda: gallery.enroll("\u200b", walk), "is no name"),
        (
            lambda: gallery.enroll("di", replace(walk, silhouettes=0 * walk.silhouettes, keypoints=None)),
            "cannot be enrolled",
        ),
        (
            lambda: gallery.enroll("di", replace(walk, silhouettes=None, keypoints=np.nan * walk.keypoints)),
            "cannot be enrolled",
        ),
        (lambda: gallery.enroll([walk], "di"), "name is text"),
        (lambda: gallery.enroll("di", "di.mp4"), "read_walks"),
        (lambda: recognizer.embed([[walk]]), "read_walks"),
    ]:
        with pytest.raises(GaitfuseError, match=message):
            call()
    first, second = (write(tmp_path / f"{name}.npy", walk.silhouettes) for name in "ab")
    assert "name first" in cli("enroll", first, second, "--gallery", tmp_path / "people.db").error
    assert gallery.people() == ["ada", "bo", "cy"]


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
        gallery.enroll("李", [walk], chosen=True)
    command = [*COMMAND, "gallery", "list", "--gallery", tmp_path / "a.db"]
    assert b"\\u674e" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})


def test_another_program_s_database_is_left_alone(tmp_path):
    with sqlite3.connect(tmp_path / "other.db") as other:
        other.execute("CREATE TABLE accounts (name)")
    before = (tmp_path / "other.db").read_bytes()
    with pytest.raises(GaitfuseError, match="not a gaitfuse gallery"):
        Gallery.open(tmp_path / "other.db", Recognizer.load("gei"))
    assert (tmp_path / "other.db").read_bytes() == before


@pytest.mark.parametrize(
    "command", [["list"], ["forget", "ada"], ["walks"], ["calibrate"], ["adapt", "--reset"], ["set"]]
)
def test_only_enrolment_makes_a_gallery(command, cli, tmp_path):
    (tmp_path / "empty.db").touch()
    for name, cause in {"empty.db": "is empty", "typo.db": "does not exist"}.items():
        assert cause in cli("gallery", *command, "--gallery", tmp_path / name).error
    assert [(file.name, file.stat().st_size) for file in tmp_path.iterdir()] == [("empty.db", 0)]


def test_a_mistyped_gallery_is_an_error_and_leaves_no_file(tmp_path):
    gallery, walks = Gallery.open(tmp_path / "new/typo?#%20.db", site_recognizer()), site_walks([0], ["door"])
    for call in (gallery.identify, gallery.adapt, gallery.test, lambda _: gallery.calibrate()):
        with pytest.raises(GaitfuseError, match="does not exist"):
            call(walks)
    with pytest.raises(GaitfuseError, match="labelled"):
        gallery.enroll("ada", walks)
    assert gallery.people() == [] and not list(tmp_path.iterdir())
    assert gallery.enroll("p0", walks) == 2 and gallery.path.exists()


def _enrol_and_identify(gallery, person):
    walks = site_walks([person])
    return gallery.enroll(f"p{person}", walks, chosen=True), {match.person for match in gallery.identify(walks)}


def test_one_gallery_serves_many_threads(tmp_path):
    def work(person):
        result = _enrol_and_identify(gallery, person)
        if person % 4 == 0:
            gallery.forget(f"p{person}")
        return result

    gallery = Gallery.open(tmp_path / "people.db", site_recognizer())
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(40))) == [(6, {f"p{person}"}) for person in range(40)]
    assert len(gallery.walks()) == 30 * 6


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_gallery_survives_pickling_and_a_fork_beside_a_writer(tmp_path):
    gallery = Gallery.open(tmp_path / "people.db", site_recognizer())
    _enrol_and_identify(gallery, 0)
    assert gallery.recognizer.embed(site_walks([0]))[0].tobytes()[:32] not in pickle.dumps(gallery)
    fork = multiprocessing.get_context("fork")
    with ThreadPoolExecutor(1) as threads:
        writer = threads.submit(enrol, gallery, range(10, 30))
        children = [fork.Process(target=_enrol_and_identify, args=(gallery, person)) for person in (1, 2, 3)]
        for child in children:
            child.start()
        assert _enrol_and_identify(pickle.loads(pickle.dumps(gallery)), 4) == (6, {"p4"})
        for child in children:
            child.join(60)
        writer.result()
    assert [child.exitcode for child in children] == [0, 0, 0] and len(gallery.people()) == 25
    assert gallery.identify(site_walks([2]))[0].person == "p2"


def test_walks_are_listed_removed_and_renamed(gallery, people, cli):
    option, started = ("--gallery", gallery.path), datetime.now(UTC).replace(microsecond=0)
    assert gallery.enroll("BO", people["bo"][7], consent="form 12") == 1
    *_, last = cli("gallery", "walks", "Bo", *option, "--json").json
    assert (last["person"], last["camera"], last["consent"], last["kind"]) == ("bo", "090", "form 12", "both")
    assert started <= datetime.fromisoformat(last["enrolled"]) <= datetime.now(UTC)
    assert gallery.identify(people["bo"][7])[0].candidates[0].distance == 0
    assert "no walk number 99" in cli("gallery", "remove", last["number"], 99, *option).error
    cli("gallery", "remove", last["number"], *option)
    assert (
        gallery.identify(people["bo"][7])[0].candidates[0].distance > 0 and b"form 12" not in gallery.path.read_bytes()
    )
    assert "already has someone" in cli("gallery", "rename", "bo", "ADA", *option).error
    cli("gallery", "rename", "bo", "Bo Li", *option)
    assert gallery.identify(people["bo"][0])[0].person == "Bo Li"


def test_enrolling_again_adds_a_camera_and_a_note(tmp_path):
    gallery, walks = Gallery.open(tmp_path / "people.db", site_recognizer()), site_walks([0], ["door"], [0])
    gallery.enroll("p0", replace(walks[0], view=""))
    assert gallery.enroll("p0", walks, consent="signed") == 0
    assert [(walk.camera, walk.consent) for walk in gallery.walks()] == [("door", "signed")]


def test_probes_are_never_enrolled(people, cli, tmp_path):
    rows = ["person,role,poses"]
    for name, spelling, role in (
        ("ada", "Ada", "gallery"),
        ("ada", "ada", "probe"),
        ("bo", "bo", ""),
        ("cy", "cy", "probe"),
    ):
        rows.append(f"{spelling},{role},{write(tmp_path / f'{len(rows)}.npy', people[name][len(rows)].keypoints)}")
    manifest = write(tmp_path / "walks.csv", "\n".join(rows))
    cli("data", "import", manifest, tmp_path / "data")
    for source in (manifest, tmp_path / "data"):
        option = "--gallery", tmp_path / f"{source.stem}.db"
        assert cli("enroll", "ADA", source, *option, "--json").json["walks"] == 1
        assert "as a probe" in cli("enroll", "cy", source, *option).error
        everyone = cli("gallery", "enroll-all", source, *option, "--json").json
        assert [tuple(each.values()) for each in everyone] == [("Ada", 1, 0), ("bo", 1, 1)]


def test_a_track_is_chosen_by_its_number(people, cli, tmp_path):
    tracks = [replace(people[name][2], person="", source="hall.mp4", track=n) for name, n in (("ada", 7), ("bo", 3))]
    data, option = write_dataset(tracks, tmp_path / "data").path, ("--gallery", tmp_path / "a.db")
    assert "--track 3 (frames 0 to 24)" in cli("enroll", "bo", data, *option).error
    assert "no track 2" in cli("enroll", "bo", data, "--track", 2, *option).error
    cli("enroll", "bo", data, "--track", 3, *option)
    assert [(m["track"], m["person"]) for m in cli("identify", data, *option, "--json").json] == [(7, None), (3, "bo")]


def test_enrolment_refuses_someone_else_until_told(gallery, people):
    nearly_bo = replace(
        people["bo"][2], person="", silhouettes=people["bo"][2].silhouettes[1:], keypoints=None, frames=None
    )
    with pytest.raises(GaitfuseError, match="seems to show 'bo', who is enrolled"):
        gallery.enroll("eve", nearly_bo)
    two = [replace(walk, person="") for walk in (people["di"][2], people["ada"][7])]
    with pytest.raises(SeveralPeopleError, match="another person"):
        Gallery.open(gallery.path.with_name("new.db"), gallery.recognizer).enroll("di", two)
    with pytest.raises(SeveralPeopleError, match="unlike ada's walks"):
        Gallery.open(path := gallery.path.with_name("ada.db"), gallery.recognizer).enroll("ada", two[1])
        Gallery.open(path, gallery.recognizer).enroll("ada", two[0])
    assert gallery.enroll("eve", nearly_bo, chosen=True) == 1


def test_two_people_about_equally_near_is_a_reason(people, recognizer, tmp_path):
    gallery, walk = Gallery.open(tmp_path / "a.db", recognizer), people["bo"][2]
    twin = walk.silhouettes.copy()
    twin[0, 0, 0] += 1
    for name, silhouettes in {"bo": walk.silhouettes, "twin": twin}.items():
        gallery.enroll(name, Walk(silhouettes), chosen=True)
    (match,) = gallery.identify(Walk(walk.silhouettes[:-6]))
    assert match.person is None and "about equally near" in match.reason
    assert match.threshold < match.candidates[0].distance < 0.5


def test_a_poor_walk_is_unknown_refused_and_gets_no_verdict(gallery, people, recognizer):
    rng, good = np.random.default_rng(0), people["ada"][2]
    poor = [replace(spoil(good, rng), person="") for spoil in POOR_WALKS.values()]
    for walk, match in zip(poor, gallery.identify(poor, false_names=0.25), strict=True):
        assert (match.person, match.reason, len(match.candidates)) == (None, gallery.problem(walk), 3)
        with pytest.raises(GaitfuseError, match="cannot be enrolled"):
            gallery.enroll("ada", walk, chosen=True)
    result = verify(poor[2], poor[2], recognizer)
    assert result["same"] is None and "no legs" in result["reason"]
    with pytest.warns(GaitfuseWarning, match="not enrolled: .*no legs"):
        assert gallery.enroll("ada", [poor[2], people["ada"][7]]) == 1


def test_verify_is_a_gallery_of_one(people, recognizer, tmp_path):
    (gallery := Gallery.open(tmp_path / "a.db", recognizer)).enroll("ada", people["ada"][:3])
    for probe in (people["ada"][7], people["bo"][2]):
        (match,), result = gallery.identify(probe), verify(people["ada"][:3], probe, recognizer)
        assert list(result.values()) == [match.candidates[0].distance, match.threshold, match.person == "ada", None]
    file = write(tmp_path / "ada.npy", people["ada"][2].keypoints)
    assert verify(str(file), file, recognizer)["same"] and "no threshold" in verify(*people["ada"][:2], "gei")["reason"]


def test_the_rate_of_false_names_can_be_set(gallery, people, cli, tmp_path):
    def threshold(*options):
        return cli("identify", file, "--gallery", gallery.path, *options, "--json").json[0]["threshold"]

    file = write(tmp_path / "ada.npy", people["ada"][7].silhouettes)
    strict = threshold("--false-names", "0.1%")
    assert strict < threshold()
    cli("gallery", "set", "--false-names", 0.001, "--gallery", gallery.path)
    assert threshold() == strict and gallery.false_names == 0.001
    assert "--false-names is a share" in cli("identify", file, "--gallery", gallery.path, "--false-names", 3).error


def test_a_folder_named_after_a_camera_is_that_camera(gallery, people, cli, tmp_path):
    files = [write(tmp_path / name / "a.npy", people["ada"][7].keypoints) for name in ("045", "misc")]
    assert [m["camera"] for m in cli("identify", *files, "--gallery", gallery.path, "--json").json] == ["045", None]
    assert (
        cli("identify", files[0], "--camera", "Door", "--gallery", gallery.path, "--json").json[0]["camera"] == "Door"
    )


def test_an_interrupted_forget_is_finished_by_repeating_it(tmp_path):
    enrol(gallery := Gallery.open(tmp_path / "people.db", site_recognizer()), [0, 123])
    with closing(sqlite3.connect(gallery.path, isolation_level=None)) as db:
        db.executescript("PRAGMA secure_delete = OFF; DELETE FROM walks WHERE person = 'p123'")
    assert b"p123" in gallery.path.read_bytes()
    with pytest.raises(GaitfuseError, match="nobody named"):
        gallery.forget("p123")
    assert b"p123" not in gallery.path.read_bytes()


def test_a_restored_backup_is_read_again(tmp_path):
    enrol(gallery := Gallery.open(tmp_path / "people.db", site_recognizer()), [0])
    backup = gallery.path.read_bytes()
    assert _enrol_and_identify(gallery, 1) == (6, {"p1"})
    gallery.path.write_bytes(backup)
    assert gallery.identify(site_walks([1]))[0].candidates[0].person == "p0"


def test_one_recording_s_unlike_walks_are_refused(people, recognizer, tmp_path):
    walks = [people["di"][2], people["di"][7], people["ada"][2]]
    tracks = [
        replace(walk, person="", view="", source="hall.mp4", track=n, frames=walk.frames + 50 * n, seconds=(n, n + 1))
        for n, walk in enumerate(walks, 1)
    ]
    with pytest.raises(SeveralPeopleError, match=r"hall\.mp4: .* as unlike as strangers"):
        Gallery.open(tmp_path / "a.db", recognizer).enroll("di", tracks)
    assert Gallery.open(tmp_path / "a.db", recognizer).enroll("di", tracks[:2]) == 2
