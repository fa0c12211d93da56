IS_RECENT := -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
# macOS's own python3 is too old, and a newer one is often there under another name.
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name $(IS_RECENT) && echo $$name && exit; done; echo python3)
BIN := .venv/bin
# An editable install has no bytecode, and compiling would be a fifth of each command's start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-library test-kind test-etcd test-install lint bench

demo: .venv/.installed
	$(BIN)/devenv run duplicate-install taint-effect-orphan --helm-version 3 --helm-version 4

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses=auto --dist=loadscope --no-loadscope-reorder

# These mostly wait, so three fit on two cores.
test-library: .venv/.installed-dev
	$(BIN)/pytest -m library --numprocesses=3 --dist=loadscope

test-kind: .venv/.installed-dev
	$(BIN)/python -m tests.kind_equipment -- $(BIN)/pytest -m kind

# With the watch cache on, which conda-forge's etcd is too old for.
test-etcd: .venv/.installed-dev .venv/debian/etcd
	DEVENV_TOOLS=$(CURDIR)/.venv/debian $(BIN)/pytest tests/providers/embedded/test_stores.py \
		tests/providers/embedded/test_cluster.py \
		tests/scenario/test_rewinding.py

.venv/debian/etcd: | .venv/.made
	mkdir -p $(@D)
	mmdebstrap --quiet --variant=extract --include=etcd-server trixie $(@D)/all.tar
	tar -xf $(@D)/all.tar -C $(@D) --strip-components=3 ./usr/bin/etcd
	rm $(@D)/all.tar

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

$(BIN)/python: ;

# A venv of too old a Python, or of one that is gone, is replaced. A half-made one is finished.
.venv/.made: $(BIN)/python
	@$(BIN)/python $(IS_RECENT) || $(PYTHON) $(IS_RECENT) || { \
		echo "devenv needs Python 3.11 or later, and $(PYTHON) is not that."; \
		echo "Install one (on macOS: brew install python), or name it: make PYTHON=/path/to/python3"; \
		exit 1; } >&2
	@$(BIN)/python $(IS_RECENT) || $(PYTHON) -m venv --clear .venv
	@$(BIN)/python -c 'import pip' 2>/dev/null || $(BIN)/python -m ensurepip
	@touch $@

.venv/.installed: pyproject.toml .venv/.made
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml .venv/.made
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.installed
