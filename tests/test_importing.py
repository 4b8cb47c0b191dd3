"""Importing again: nothing stale is kept, and nothing stored is lost."""

import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import masks_of, write, write_images

from gaitfuse import Dataset, FrontEnd, GaitfuseError, align_silhouettes, read_walks
from gaitfuse.data import simulated, sources, writer
from gaitfuse.data.importing import import_listing
from gaitfuse.errors import JobCancelled
from gaitfuse.io.entries import Entry, Listing
from gaitfuse.io.layouts import list_walks
from gaitfuse.progress import on_progress


@pytest.fixture
def masks(walks):
    return [masks_of(walk)[:12] for walk in walks[:4]]


@pytest.fixture
def tree(masks, tmp_path):
    for person, own in zip("abc", masks, strict=False):
        write_images(tmp_path / f"tree/{person}/nm/090", own, "{}.bmp")  # every file has the same size
    return tmp_path / "tree"


def run(source):
    return import_listing(list_walks(source), source.parent / "data")


def assert_holds(dataset, masks):
    np.testing.assert_array_equal([walk.silhouettes for walk in dataset], [align_silhouettes(own)[0] for own in masks])


def interrupt(source):
    def cancel(progress):
        if progress.done == 2 and not progress.finished:
            raise JobCancelled

    with on_progress(cancel), pytest.raises(JobCancelled):
        run(source)


def test_frames_that_changed_in_place_are_read_again(tree, masks):
    before, folder = run(tree), tree / "b/nm/090"
    times = {path: path.stat().st_mtime_ns for path in [folder, *folder.iterdir()]}
    write_images(folder, masks[3], "{}.bmp")
    for path, time in times.items():
        os.utime(path, ns=(time, time))
    after = run(tree)
    assert_holds(after, [masks[0], masks[3], masks[2]])
    assert_holds(before, masks[:3])  # whoever has it open goes on undisturbed
    assert after.header.fingerprint != before.header.fingerprint
    assert (after.path / "silhouettes.bin").stat().st_size == 36 * 64 * 44


def test_only_a_new_reader_reads_unchanged_files_again(tree, monkeypatch):
    first, read, read_entry = run(tree), [], sources.read_entry
    monkeypatch.setattr(sources, "read_entry", lambda *given: read.append(given) or read_entry(*given))
    assert run(tree).header == first.header and not read
    monkeypatch.setattr(sources, "READER_VERSION", sources.READER_VERSION + 1)
    run(tree)
    assert len(read) == 3


@pytest.mark.parametrize("error", [MemoryError(), GaitfuseError("cannot be read (Permission denied)")])
def test_a_walk_that_failed_for_a_passing_reason_is_tried_again(error, tree, masks, monkeypatch):
    read_entry = sources.read_entry

    def fail_for_b(entry, options):
        if entry.person == "b":
            raise error
        return read_entry(entry, options)

    with monkeypatch.context() as patch:
        patch.setattr(sources, "read_entry", fail_for_b)
        first = run(tree)
        assert (len(first), len(first.dropped)) == (2, 1)
        assert run(tree).header == first.header
    assert_holds(dataset := run(tree), masks[:3])
    assert not dataset.dropped


def test_a_source_that_is_gone_does_not_take_its_walks_along(tree, masks):
    manifest = write(tree.parent / "walks.csv", "person,silhouettes\na,tree/a/nm/090\nb,tree/b/nm/090")
    path = run(manifest).path
    shutil.rmtree(tree / "b")
    with pytest.raises(GaitfuseError, match=r"does not exist.*was left as it is"):
        run(manifest)
    assert_holds(Dataset(path), masks[:2])


def test_a_crash_while_files_are_replaced_is_mended(tree, masks, monkeypatch):
    run(tree)
    write_images(tree / "a/nm/090", masks[3], "{}.bmp")
    replace = Path.replace

    def crash_at_silhouettes(path, target):
        if path.name == "silhouettes.bin":
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", crash_at_silhouettes)
        run(tree)
    with pytest.raises(GaitfuseError, match="never finished"):
        Dataset(tree.parent / "data")
    assert_holds(run(tree), [masks[3], masks[1], masks[2]])


def test_another_source_does_not_wipe_an_interrupted_import(tree, masks):
    interrupt(tree)
    stored = {file: file.read_bytes() for file in (tree.parent / "data").iterdir()}
    with pytest.raises(GaitfuseError, match="unfinished data set from other files"):
        run(shutil.copytree(tree, tree.parent / "other"))
    assert {file: file.read_bytes() for file in stored} == stored
    assert_holds(run(tree), masks[:3])


def test_an_import_that_version_1_began_is_finished(tree, masks):
    interrupt(tree)
    facts = []
    for person in "abc":
        status = (folder := tree / person / "nm/090").stat()
        facts += [(person, "nm", "090", "", ""), (str(folder), status.st_mtime_ns, status.st_size)]

    class Options:
        def __repr__(self):
            return "ReadOptions(aligner='robust', joints=None, image_size=None, numbers_agree=False)"

    header = {"format_version": 1, "layout": "tree", "alignment": "robust"}
    write(tree.parent / "data/dataset.json", header | {"fingerprint": writer.fingerprint([Options(), *facts])})
    index = tree.parent / "data/index.jsonl"
    lines = [[[walk[:10] for walk in json.loads(line)[0]], None] for line in index.read_text().splitlines()]
    write(index, "".join(json.dumps(line) + "\n" for line in lines))
    assert_holds(run(tree), masks[:3])


def test_a_user_s_own_dataset_json_is_not_ours(tree, cli, tmp_path):
    mine = {"name": "my walks", "format_version": 1}
    for folder in (tree, tree / "a/nm/090", tmp_path / "mine"):
        write(folder / "dataset.json", mine)
    assert (len(read_walks(tree)), len(read_walks(tree / "a/nm/090"))) == (3, 1)
    assert cli("data", "import", tree, tmp_path / "data", "--json").json["walks"] == 3
    assert "already exists and is not a data set" in cli("data", "import", tree, tmp_path / "mine").error
    assert "is not a gaitfuse data set" in cli("data", "check", tmp_path / "mine").error
    assert [file.name for file in (tmp_path / "mine").iterdir()] == ["dataset.json"]


def test_other_video_models_are_another_job_and_a_video_without_walks_is_not_retried(walk, tmp_path):
    class Stub(FrontEnd):
        fingerprint = "one"

        def prepare(self):
            pass

        def tracks(self, path):
            seen.append(path.name)
            return [] if path.stem == "empty" else [SimpleNamespace(walks=[walk], reason=None)]

    seen, front_end = [], Stub()
    listing = Listing("video", [Entry(path=write(tmp_path / name, "footage")) for name in ("a.mp4", "empty.mp4")])
    for _ in range(2):
        import_listing(listing, tmp_path / "data", front_end)
    assert sorted(seen) == ["a.mp4", "empty.mp4"]
    front_end.fingerprint = "another"
    with pytest.raises(GaitfuseError, match="other files, options or models"):
        import_listing(listing, tmp_path / "data", front_end)


def test_another_simulator_is_another_job(dataset, monkeypatch):
    monkeypatch.setattr(simulated.Laboratory, "version", simulated.Laboratory.version + 1)
    with pytest.raises(GaitfuseError, match="other files, options or models"):
        simulated.simulate_dataset(dataset.path, people=8, test_people=3)
