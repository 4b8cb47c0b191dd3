"""Each folder of sample inputs gives the result that its `expected.txt` calls right."""

import cv2
import numpy as np
import pytest

from gaitfuse import Dataset, align_silhouettes, read_walks

pytestmark = pytest.mark.filterwarnings("ignore::gaitfuse.errors.GaitfuseWarning")
CASES = {}


def case(check):
    CASES[check.__name__.replace("_", "-")] = check
    return check


def expected(folder):
    return np.load(folder / "expected.npy")


def assert_same_joints(walk, folder):
    np.testing.assert_allclose(walk.keypoints[..., :2], expected(folder)[..., :2], atol=0.01)


@case
def casia_b_targz(folder, cli, out):
    assert "unpack" in cli("data", "import", folder / "GaitDatasetB-silh", out).error


@case
def ccgr_sil_and_par(folder, cli, out):
    for tree in ("tree", "sil-and-pose"):
        summary = cli("data", "import", folder / tree, out / tree, "--split", folder / "split.json", "--json").json
        assert (summary["with_silhouettes"], summary["with_keypoints"]) == (6, 6)
        assert summary["roles"] == {"gallery": 2, "probe": 4}
        assert all(set(np.unique(walk.silhouettes)) == {0, 255} for walk in Dataset(out / tree))


@case
def gei_folder(folder, cli, out):
    refusal = cli("enroll", "someone", folder / "gei", "--gallery", out / "g.db", "--model", "gei").error
    assert "averages" in refusal or "several walks" in refusal
    assert (
        "averages" in cli("data", "import", folder / "gei", out, "--pattern", "{person}-{condition}-*-{view}-*").error
    )


@case
def long_form_csv(folder, cli, out):
    for name, size in {"walk.csv": (640, 480), "blank-visibility.csv": (640, 480), "coco-pixels.csv": None}.items():
        (walk,) = read_walks(folder / name, image_size=size)
        assert walk.span == (8, 31)
        assert_same_joints(walk, folder)


@case
def masks_entering_leaving(folder, cli, out):
    (walk,) = read_walks(folder / "masks")
    assert walk.span == (6, 33)
    np.testing.assert_array_equal(walk.silhouettes, expected(folder))


@case
def named_joints_json(folder, cli, out):
    for name in ("walk_AlphaPose.json", "ultralytics", "alphapose-open.json"):
        (walk,) = read_walks(folder / name)
        assert_same_joints(walk, folder)


@case
def own_masks_casia_names(folder, cli, out):
    assert "--alignment robust" in cli("data", "import", folder / "masks", out / "first").out
    assert "--alignment robust" in cli("data", "check", out / "first").out
    cli("data", "import", folder / "masks", out / "second", "--alignment", "robust")
    np.testing.assert_array_equal(Dataset(out / "second")[0].silhouettes, expected(folder))


@case
def parsing_labels_opengait(folder, cli, out):
    cli("data", "import", folder / "pickles", out / "pickles")
    np.testing.assert_array_equal(Dataset(out / "pickles")[0].silhouettes, expected(folder))
    cli("data", "import", folder / "images", out / "images", "--layout", "gait3d")
    assert np.mean((Dataset(out / "images")[0].silhouettes > 127) == (expected(folder) > 127)) > 0.95


@case
def silhouette_video(folder, cli, out):
    for name in ("walk.gif", "walk.avi", "walk.tif"):
        assert cli("extract", folder / name, "--out", out / name).status == 0
        for (walk,) in (read_walks(folder / name), Dataset(out / name)):
            np.testing.assert_array_equal(walk.silhouettes, expected(folder))


@case
def timestamp_frame_names(folder, cli, out):
    (posed,), (masked,) = read_walks(folder / "alphapose-results.json"), read_walks(folder / "masks")
    assert_same_joints(posed, folder)
    masks = [cv2.imread(str(file), 0) for file in sorted((folder / "masks").iterdir())]
    np.testing.assert_array_equal(masked.silhouettes, align_silhouettes(masks)[0])


@case
def two_people_spliced(folder, cli, out):
    first, *others = read_walks(folder / "street.csv")
    assert first.span == (1, 30) and len(others) <= 1
    assert_same_joints(first, folder)


@pytest.mark.parametrize("name", CASES)
def test_each_folder_gives_its_right_result(name, shared, cli, tmp_path):
    CASES[name](shared / "inputs" / name, cli, tmp_path)
