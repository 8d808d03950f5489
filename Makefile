PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow lint

demo: $(VENV)/.demo
	rm -rf results/demo
	$(BIN)/kbctl sweep --platforms cpu --responses examples/responses --out results/demo

test: $(VENV)/.test
	$(BIN)/pytest -n 2 --dist loadgroup -m 'not slow'

test-slow: $(VENV)/.test
	$(BIN)/pytest -n 2 --dist loadgroup -m slow

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy -p kbctl -p kbharness
	$(BIN)/mypy benchmarks scripts

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "kbctl needs Python 3.11 or later.")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint requirements.txt --editable .
	touch $@

$(VENV)/.test: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint requirements.txt --editable '.[dev]'
	touch $@ $(VENV)/.demo
