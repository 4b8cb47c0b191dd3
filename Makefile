PYTHON ?= python3
BIN := .venv/bin
# One release of torch for development, so that figures and tests repeat.
TORCH := torch==2.13.0

.PHONY: setup demo test bench

setup: .venv/installed

.venv/installed: pyproject.toml Makefile
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(TORCH) --editable ".[video,web,onnx,bench,dev]"
	touch $@

demo: setup
	$(BIN)/gaitfuse demo

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

bench: setup
	$(BIN)/python -m benchmarks
