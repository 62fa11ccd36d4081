PYTHON ?= python3.11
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

test: install
	$(BIN)/pytest $(ARGS)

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
