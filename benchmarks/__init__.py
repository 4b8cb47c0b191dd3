"""Each job beside its baselines, in one run: `make bench`, or `python -m benchmarks JOB...`."""
