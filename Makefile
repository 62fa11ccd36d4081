PYTHON ?= $(shell command -v python3.11 || echo python3)
SHARED ?= ../shared
BIN := .venv/bin

.PHONY: install demo test lint conformance bench chaos
install: .venv/installed

.venv/installed: pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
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
