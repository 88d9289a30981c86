PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench constraints release-fixtures

demo: .venv/installed-run
	$(BIN)/measurefit demo

test: .venv/installed-test
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed-test .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# ARGS names sections of docs/benchmarks.md; without it, all of them are measured again.
bench: .venv/installed-test .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

# Writes tests/releases/VERSION, for the version in pyproject.toml: what it stores, which every later one has to open.
release-fixtures: .venv/installed-test
	$(BIN)/python -m tests.releases.write
	$(BIN)/pytest tests/releases

# Moves every pin to the newest release that pyproject.toml allows.
constraints:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable '.[test,lint,bench]'
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.$(if $(filter run,$*),,[$*])'
	@touch $@
