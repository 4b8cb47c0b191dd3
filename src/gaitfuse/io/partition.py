"""OpenGait's partition files, which say who trains, who tests, and sometimes which walks are probes."""

import json
from dataclasses import replace
from pathlib import Path

from gaitfuse.errors import GaitfuseError, format_list, wrap_errors
from gaitfuse.io.entries import Entry, Listing, Split


def apply_partition(listing: Listing, path: Path) -> Listing:
    shape = "is not a partition: JSON with lists named TRAIN_SET and TEST_SET"
    with (
        wrap_errors(path, "cannot be read", OSError),
        wrap_errors(path, shape, ValueError, KeyError, TypeError, RecursionError),
    ):
        content = json.loads(path.read_bytes())
        lists = [content["TRAIN_SET"], content["TEST_SET"], content.get("PROBE_SET", [])]
    if not all(isinstance(names, list) and all(isinstance(name, str) for name in names) for names in lists):
        raise GaitfuseError(f'{path}: its lists must hold names in quotes, such as "007"')
    train, test, probes = map(set, lists)
    if both := train & test:
        raise GaitfuseError(f"{path}: lists {format_list(sorted(both))} for both training and testing")
    splits: dict[str, Split] = dict.fromkeys(train, "train") | dict.fromkeys(test, "test")  # type: ignore[assignment]
    present = {entry.person for entry in listing.entries} - {""}  # GREW's probes have no person, and always test
    if not present & splits.keys():
        raise GaitfuseError(f"{path}: lists none of the people found ({format_list(sorted(present))})")

    def placed(entry: Entry) -> Entry:
        entry = replace(entry, split=splits.get(entry.person, "test"))
        if probes and entry.split == "test":
            entry = replace(
                entry, role="probe" if f"{entry.person}-{entry.condition}-{entry.view}" in probes else "gallery"
            )
        return entry

    notes = []
    if unlisted := present - splits.keys():
        notes.append(
            f"{len(unlisted)} people are not in {path.name} and were left out: {format_list(sorted(unlisted))}"
        )
    if absent := splits.keys() - present - {"probe"}:
        notes.append(
            f"{len(absent)} of the {len(splits)} people in {path.name} are missing: {format_list(sorted(absent))}"
        )
    entries = [placed(entry) for entry in listing.entries if entry.person not in unlisted]
    return replace(listing, entries=entries, notes=(*listing.notes, *notes))
