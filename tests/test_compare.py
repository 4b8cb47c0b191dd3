"""`compare`: its table, its files and its cache."""

import csv
import json
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from gaitfuse import Dataset, GaitfuseError, Recognizer, compare, evaluate, write_dataset
from gaitfuse.evaluation.evaluator import evaluate_model
from gaitfuse.evaluation.paired import paired_difference
from gaitfuse.inference.recognizer import MeanSilhouette
from gaitfuse.reports import comparison_figures
from gaitfuse.reports.markup import as_latex

HOSTILE = r"=[a_b] $x^$ |<i>*\end{x}% & #~ é 步"


@pytest.fixture
def without_figures(monkeypatch):
    monkeypatch.setattr(comparison_figures, "write_figures", lambda *_: None)


@pytest.fixture(scope="module")
def other(dataset, tmp_path_factory):
    """Silhouettes from one camera."""
    walks = [replace(walk, keypoints=None) for walk in dataset if walk.view == "090"]
    return write_dataset(walks, tmp_path_factory.mktemp("other") / "one_side$", split="test")


@pytest.fixture(scope="module")
def written(dataset, other, model_file, tmp_path_factory):
    out = tmp_path_factory.mktemp("comparison")
    return out, compare({"gei": "gei", HOSTILE: model_file}, [dataset, other.path], out, rerank=True)


def read_csv(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_the_command_gives_evaluate_s_scores_and_model_info_s_sizes(dataset, other, model_file, cli):
    arguments = "compare", "gei", model_file, "--data", dataset.path, other.path, "--metric", "mAP"
    found, size = cli(*arguments, "--json").json, cli("model", "info", model_file, "--json").json
    assert list(found["models"]) == ["gei", "run"] and list(found["data"]) == ["data", "one_side$"]
    assert all(found["models"]["run"][key] == size[key] for key in ("parameters", "flops_per_frame"))
    row = found["data"]["data"]["rows"]["cross-view"]
    alone = [evaluate_model(Recognizer.load(model), dataset).result for model in (model_file, "gei")]
    assert [row["scores"]["run"], row["scores"]["gei"]] == [each.scores()["cross-view"] for each in alone]
    value, low, high = paired_difference(alone[:1], alone[1:], "cross-view", "mAP")
    assert row["differences"] == [{"model": "run", "baseline": "gei", "value": value, "low": low, "high": high}]
    printed = cli(*arguments).out
    assert f"{value:+.1f} [{low:+.1f}, {high:+.1f}]" in printed and "data (simulated): cross-view" in printed
    assert "one_side$: run is left out, since it needs keypoints" in printed


def test_users_text_stays_text_and_reranking_is_labelled_in_every_file(written):
    out, comparison = written
    assert json.loads((out / "comparison.json").read_text()) == comparison
    page = MarkdownIt().enable(["table", "strikethrough"]).render((out / "comparison.md").read_text("utf-8"))
    cells = [cell.text for cell in ElementTree.fromstring(f"<p>{page}</p>").iter("td")]
    assert HOSTILE in cells and f"{HOSTILE} − gei" in cells and len(cells) == 3 * 6
    for name in ("comparison.csv", "differences.csv"):
        line = next(line for line in read_csv(out / name) if line["model"] != "gei")
        assert (line["model"], line["scoring"]) == (f"'{HOSTILE}", "euclidean, re-ranked")
        assert float(line["low"]) <= float(line["difference"]) <= float(line["high"])
    for name in ("differences", "cmc", "cost"):
        text = " ".join(ElementTree.parse(out / f"{name}.svg").getroot().itertext())
        assert HOSTILE[:16] in text and "Re-ranked" in text and ("one_side$" in text) == (name != "differences")
        assert b"/Type3" not in (pdf := (out / f"{name}.pdf").read_bytes()) and pdf.startswith(b"%PDF")
    assert all("re-ranked" in (out / name).read_text("utf-8") for name in ("comparison.md", "table.tex"))
    assert as_latex(r"[a_b] \x{é}%步") == r"{[}a\_b{]} \textbackslash{}x\{\'{e}\}\%{[U+6B65]}"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_the_latex_compiles_alone_and_inside_a_paper(written, tmp_path):
    every_letter = " ".join(as_latex(chr(code)) for code in range(0x250))
    paper = rf"\documentclass{{article}}\begin{{document}}\input{{table}}{every_letter}\end{{document}}"
    (tmp_path / "paper.tex").write_text(paper, "ascii")
    for source in ("comparison.tex", tmp_path / "paper.tex"):
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", f"-output-directory={tmp_path}", source]
        ended = subprocess.run(command, cwd=written[0], capture_output=True, text=True, errors="replace")
        assert ended.returncode == 0, ended.stdout


class Counting(MeanSilhouette):
    def __init__(self, top_row):
        self.top_row, self.fingerprint, self.count = top_row, f"from row {top_row}", 0

    def embed(self, walks):
        for embedding in super().embed(walks):
            self.count += 1
            embedding[:, : 44 * self.top_row] = 0
            yield embedding


def test_nothing_is_embedded_twice(dataset, without_figures, tmp_path):
    engines = [Counting(0), Counting(40)]
    whole, legs = map(Recognizer, engines)
    compare([whole, whole], [dataset, dataset.path])
    assert engines[0].count == 45
    first = compare([whole], dataset, tmp_path)
    again = compare({"gei": whole, "legs": legs}, dataset, tmp_path)
    compare([legs, whole], dataset, tmp_path, protocol="retrieval", distance="cosine")
    assert [engine.count for engine in engines] == [90, 45]
    scores = [each["data"]["data"]["rows"]["cross-view"]["scores"] for each in (first, again)]
    assert scores[0]["gei"] == scores[1]["gei"] != scores[1]["legs"]
    for file in (tmp_path / "cached-embeddings").iterdir():
        assert file.stat().st_mode & 0o077 == 0
        file.write_bytes(file.read_bytes()[:1000])
    assert compare([whole], dataset, tmp_path) == first
    shutil.rmtree(tmp_path / "cached-embeddings")
    assert compare([whole], dataset, tmp_path) == first


def test_seeds_are_averaged_and_all_models_get_the_same_walks(dataset, model_file):
    partial = Dataset(dataset.path)
    last = partial.records[-1]
    partial.records[-1] = last._replace(starts={"silhouettes": last.starts["silhouettes"]})
    seeds = [Recognizer(Counting(row)) for row in (0, 40)]
    found = compare({"both": model_file, "gei": seeds}, partial)
    del partial.records[-1]
    expected = sum(evaluate(seed, partial)["scores"]["cross-view"]["mAP"] for seed in seeds) / 2
    assert found["data"]["data"]["rows"]["cross-view"]["scores"]["gei"]["mAP"] == pytest.approx(expected)
    assert found["models"]["gei"]["seeds"] == 2 and "1 walks are left out for all" in found["notes"][0]


def test_the_tables_name_no_person_and_no_folder(dataset, without_figures, tmp_path):
    noted = Dataset(dataset.path)
    noted.header = noted.header.model_copy(update={"notes": ("1 people are not in split.json: Zoe",)})
    with pytest.warns(UserWarning, match="split.json: Zoe"):
        compare("gei", noted, tmp_path)
    written = "".join(file.read_text("utf-8") for file in tmp_path.glob("*.*"))
    assert "import gave warnings" in written and "Zoe" not in written and dataset.path.parent.name not in written


def test_models_get_the_shortest_names_that_differ(dataset, model_file, tmp_path):
    paths = [tmp_path / name for name in ("a/run/model.safetensors", "b/run/model.safetensors", "lr=0.1.safetensors")]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(model_file, path)
    models = compare([paths[0], paths[1].parent, str(paths[2]), "gei", "gei", "x=gei", "x=gei"], dataset)["models"]
    assert list(models) == ["a/run", "b/run", "lr=0.1", "gei", "gei (2)", "x"]


def test_what_cannot_be_compared_is_refused_before_anything_is_written(dataset, other, model_file, tmp_path):
    for arguments, options, message in [
        (([], dataset), {}, "no model"),
        (("gei", []), {}, "no data set"),
        (("/model.safetensors", dataset), {}, "does not exist"),
        (("gei", dataset), {"metric": "EER"}, "unknown metric"),
        (("gei", dataset), {"protocol": "ccpg"}, "finds no probes"),
        ((model_file, other), {}, "has no keypoints"),
    ]:
        with pytest.raises(GaitfuseError, match=message):
            compare(*arguments, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
    with pytest.raises(GaitfuseError, match="is not a comparison"):
        compare("gei", dataset, dataset.path)
