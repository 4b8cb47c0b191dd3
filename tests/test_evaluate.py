"""What `evaluate` says beside its scores, and its adaptation."""

import json
import shutil

from gaitfuse import evaluate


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
