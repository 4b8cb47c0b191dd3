"""Fit a model's thresholds to real and simulated walks, add them to the package, and print the docs' tables.

The model's file does not change. Thresholds are kept by its fingerprint, so those of earlier models stay.
"""

import argparse
from importlib.resources import files
from itertools import islice
from pathlib import Path

from calibration import tables
from calibration.fitting import fit_thresholds
from calibration.sites import Site, load_sites

from gaitfuse import Recognizer
from gaitfuse.scoring.thresholds import SHIPPED_FILE, THRESHOLDS_BY_MODEL


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("psymo", type=Path, help="PsyMo, imported from its manifest")
    parser.add_argument("kth", type=Path, help="what `gaitfuse extract` makes of KTH's walking videos")
    parser.add_argument("passes", type=Path, help="a list of each KTH video's four frame ranges")
    parser.add_argument("--model", default="default")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the embeddings for the next run")
    parser.add_argument("--ranks", action="store_true", help="print only the tables for choosing a model; fit nothing")
    arguments = parser.parse_args()

    recognizer = Recognizer.load(arguments.model)
    sites = load_sites(recognizer, arguments.psymo, arguments.kth, arguments.passes, arguments.cache)
    psymo, kth, subtracted = islice(sites, 3)
    tables.print_psymo_ranks(psymo)
    tables.print_kth_ranks([kth, subtracted])
    tables.print_pooled([psymo, kth])
    if not arguments.ranks:
        calibrate([psymo, kth, subtracted, *sites], recognizer.fingerprint)


def calibrate(sites: list[Site], fingerprint: str) -> None:
    psymo, kth, subtracted, simulated = sites
    thresholds, file = fit_thresholds(sites), Path(str(files("gaitfuse.scoring") / SHIPPED_FILE))
    shipped = THRESHOLDS_BY_MODEL.validate_json(file.read_bytes()) | {fingerprint: thresholds}
    file.write_bytes(THRESHOLDS_BY_MODEL.dump_json(shipped, indent=1) + b"\n")
    print(f"\nwrote {file}")

    tables.print_naming(psymo, kth, subtracted, simulated, thresholds)
    tables.print_promise(sites, thresholds)
    tables.print_calibrating(sites, thresholds)
    tables.print_three_people(psymo, thresholds)
    tables.print_few_people([psymo, kth], thresholds)


if __name__ == "__main__":
    main()
