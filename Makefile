PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# Two test processes with one thread each: threads only slow the small matrices of the tests.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

.PHONY: demo test test-slow lint docs bench faults

demo: .venv/package
	$(BIN)/boldfold demo demo

test: lint
	$(PYTEST) -m "not slow"

test-slow: .venv/installed
	$(PYTEST) -m slow

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/mkdocs build --strict

bench: .venv/installed
	$(BIN)/python -m benchmarks $(ONLY)

faults: .venv/installed
	$(BIN)/python scripts/plant_faults.py

.venv/package: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/installed: .venv/package
	$(INSTALL) --editable ".[dev]"
	$(INSTALL) --no-deps brainspace==0.3.0  # only for its real surface run
	touch $@
