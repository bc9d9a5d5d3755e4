# Each target first installs what it needs into .venv. It takes only Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
PARALLEL := --numprocesses=logical --maxprocesses=4 --dist=loadfile

.PHONY: demo test test-oldest lint

demo: .venv/has-ranvier
	$(BIN)/python examples/digits.py

# Many tests start a process, which would compile the sources anew wherever bytecode is not written.
test: .venv/has-dev-tools
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m pytest $(PARALLEL)

# A short test of each use of another library, at the lowest versions that pyproject.toml allows.
# Those have wheels for Python 3.11 and 3.12 only.
test-oldest: .venv/has-dev-tools
	$(BIN)/uv venv --quiet --clear --python $(PYTHON) .venv/oldest
	$(BIN)/uv pip install --quiet --python .venv/oldest --resolution lowest-direct --editable ".[dev]"
	.venv/oldest/bin/python -m pytest $(PARALLEL) tests/test_docs.py tests/test_resources.py \
		tests/storage tests/features tests/cli/test_saved_models.py tests/export/test_ensembles.py \
		tests/report/test_page.py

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
