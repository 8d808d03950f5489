PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# Tests often wait for a time limit or a server, so a third worker keeps two cores busy.
WORKERS ?= 3
PYTEST := $(BIN)/pytest -n $(WORKERS) --dist loadgroup

.PHONY: demo test test-slow test-containers lint

demo: $(VENV)/.demo
	rm -rf results/demo
	$(BIN)/kbctl sweep --platforms cpu --responses examples/responses --out results/demo

test: $(VENV)/.test
	$(PYTEST) -m 'not slow'

test-slow: $(VENV)/.test
	$(PYTEST) -m slow

test-containers: $(VENV)/.test
	bash .ci/tools/cluster.sh
	scripts/containers/check.sh $(STAGES)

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

# pip would compile the bytecode of every package, on one core. Python does that on first use, except
# in the sandbox, which cannot write. So only what an answer may import there is compiled ahead.
$(VENV)/.test: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --constraint requirements.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q -j 0 -x '/(tests|testing/_internal|onnx)/' \
		$(foreach name,torch triton jax numpy sympy,$(VENV)/lib/python*/site-packages/$(name))
	touch $@ $(VENV)/.demo
