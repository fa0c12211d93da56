PYTHON ?= python3
BIN := .venv/bin
# An editable install has no bytecode, and compiling would be a fifth of each command's start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-library test-kind test-install lint bench

demo: .venv/.installed
	$(BIN)/devenv run duplicate-install taint-effect-orphan --helm-version 3 --helm-version 4

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses=auto --dist=loadscope --no-loadscope-reorder

test-library: .venv/.installed-dev
	$(BIN)/pytest -m library

test-kind: .venv/.installed-dev
	$(BIN)/python -m tests.kind_equipment -- $(BIN)/pytest -m kind

test-install: .venv/.installed-dev
	$(BIN)/pytest -m install

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench ARGS="--crds FOLDER up down"
bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.installed
