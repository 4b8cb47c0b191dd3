"""The parts of `calibrate_default.py`."""
