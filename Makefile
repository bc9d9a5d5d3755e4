# Each target first installs what it needs into .venv. It takes only Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/has-ranvier
	$(BIN)/python examples/digits.py

test: .venv/has-dev-tools
	$(BIN)/python -m pytest

lint: .venv/has-dev-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-ranvier: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-dev-tools: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/has-ranvier
