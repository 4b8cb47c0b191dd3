"""What `evaluate` says beside its scores, and its adaptation."""

import json
import shutil

import numpy as np
import pytest

from gaitfuse import Dataset, GaitfuseError, Recognizer, evaluate
from gaitfuse.data.simulated import simulate_dataset
from gaitfuse.evaluation.evaluator import evaluate_model
from gaitfuse.reports.evaluation_text import evaluation_text


def test_the_output_says_how_strangers_and_dropped_walks_were_counted(dataset, cli, tmp_path):
    assert (
        evaluate("gei", dataset)["counting"]["dropped walks"]
        == "45 walks are scored, whatever their quality. None was dropped."
    )
    index = shutil.copytree(dataset.path, tmp_path / "data") / "index.jsonl"
    lines = [json.loads(line) for line in index.read_text().splitlines()]
    lines[0] = [[], "a source that could not be read"]
    for walk in lines[-1][0][:5]:  # the last person's gallery walks lose their silhouettes
        del walk[8]["silhouettes"]
    index.write_text("".join(json.dumps(line) + "\n" for line in lines))
    printed = " ".join(cli("evaluate", "gei", "--data", index.parent, "--set", "probes=again").out.split())
    assert "25 walks are scored" in printed and "not counted as misses" in printed
    assert (
        "gave no walk (1); test walks that lack a modality or a label (5); test walks that no row uses (15)" in printed
    )
    assert "In 25 searches of one view the probe's person is absent" in printed and "DIR@FPIR=10%" in printed
    pooled = evaluate("gei", index.parent, "retrieval")
    assert "In 10 searches the probe's person is not in the gallery" in pooled["counting"]["strangers"]


class CameraShifts:
    """An engine that gives each simulated person a point, which each view then moves far away."""

    card, shape, fingerprint = None, (1, 32), "camera shifts"

    def embed(self, walks):
        for walk in walks:
            _, person, _, view = walk.source.split("/")
            point, shift, noise = (
                np.random.default_rng(list(key.encode())).normal(size=self.shape) for key in (person, view, walk.source)
            )
            yield point + 3 * shift + 0.2 * noise


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return simulate_dataset(tmp_path_factory.mktemp("site") / "data", people=24, test_people=12)


def relabelled(dataset, change):
    copy = Dataset(dataset.path)
    copy.records = [record._replace(**change(record)) for record in dataset.records]
    return copy


@pytest.mark.parametrize(("adapt", "said"), [("train", "the training split"), ("test", "the scored test walks")])
def test_adapting_undoes_the_cameras_and_reads_no_person_s_label(site, adapt, said):
    recognizer = Recognizer(CameraShifts())
    adapted = evaluate_model(recognizer, site, adapt=adapt)
    assert evaluate(recognizer, site)["scores"]["cross-view"]["rank1"] < 60
    assert adapted.summary["scores"]["cross-view"]["rank1"] > 95
    assert f"adapted:  on {said}, without people's labels; learnt 5 cameras" in evaluation_text(adapted.summary)
    mislabelled = relabelled(site, lambda record: {"person": "the same for all"})
    assert (evaluate_model(recognizer, mislabelled, adapt=adapt).embeddings == adapted.embeddings).all()


def test_adapting_on_the_training_split_learns_nothing_from_the_test_walks(site):
    recognizer = Recognizer(CameraShifts())
    whole, part = (evaluate_model(recognizer, site, None, site.part("test")[:n], adapt="train") for n in (180, 30))
    np.testing.assert_allclose(part.embeddings, whole.embeddings[:30], atol=1e-6)


def test_an_adaptation_that_holds_back_changes_no_score_and_says_so(site):
    one_camera = relabelled(site, lambda record: {"view": "door"})
    plain, adapted = (
        evaluate(Recognizer(CameraShifts()), one_camera, "retrieval", adapt=each) for each in (None, "test")
    )
    assert adapted["scores"] == plain["scores"] and "learnt nothing" in adapted["notes"][0]
    assert (plain["adapt"], adapted["adapt"]) == (None, "test")


@pytest.mark.parametrize(("adapt", "message"), [("train", "has no training split"), (True, "'train' or 'test'")])
def test_adapting_on_what_is_not_there_is_refused(dataset, adapt, message):
    with pytest.raises(GaitfuseError, match=message):
        evaluate("gei", relabelled(dataset, lambda record: {"split": ""}), adapt=adapt)
