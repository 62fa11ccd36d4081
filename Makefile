PYTHON ?= $(shell command -v python3.11 || echo python3)
SHARED ?= ../shared
BIN := .venv/bin

.PHONY: install demo test lint conformance bench chaos lock test-oldest
install: .venv/installed

.venv/installed: pyproject.toml setup.py requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/probworks demo

# Many tests wait for SLURM, so more of them run at once than there are cores.
test: install
	$(BIN)/pytest --numprocesses 5 --dist worksteal $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

conformance: install
	$(BIN)/python $(SHARED)/probtest/run_cases.py $(SHARED)/probtest/cases -- $(BIN)/probworks
	$(BIN)/python tests/conformance/verification.py $(SHARED)/verification/cases

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

chaos: install
	$(BIN)/python -m tests.chaos $(ARGS)

# The newest versions that pyproject.toml allows become the locked ones.
lock:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip freeze --exclude-editable > requirements.lock
	touch .venv/installed

# The tests, on the oldest versions that pyproject.toml allows.
test-oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	sed -nE 's/.*"([A-Za-z0-9._-]+)>=([0-9.]+).*/\1==\2.*/p' pyproject.toml | grep -v setuptools > .venv-oldest/oldest.txt
	.venv-oldest/bin/pip install --quiet --constraint .venv-oldest/oldest.txt --editable '.[dev]'
	.venv-oldest/bin/pytest --numprocesses 5 --dist worksteal $(ARGS)
