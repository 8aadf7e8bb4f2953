# Each target makes .venv if it is missing, and installs what it needs there.
PYTHON ?= python3
BIN := .venv/bin
PEERS := torch==2.13.0 jax autograd mygrad

.PHONY: demo test lint bench bench-more clean

demo: .venv/has-demo
	$(BIN)/python examples/demo.py

test: .venv/has-dev
	$(BIN)/python -m pytest -q -n auto --dist loadfile

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	bash .ci/check-types $(BIN)

bench: .venv/has-peers
	$(BIN)/python benchmarks/steps/run.py
	$(BIN)/python -m benchmarks.science.run

bench-more: .venv/has-peers
	status=0; for name in starting row_loops classical checkpointing large_data; do \
		$(BIN)/python benchmarks/$$name.py || status=1; \
	done; $(BIN)/python -m benchmarks.science.kernels.run || status=1; exit $$status

clean:
	rm -rf .venv build dist output *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[viz,fast]"
	@touch $@

.venv/has-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]"
	@touch $@

.venv/has-peers: .venv/has-dev
	$(BIN)/python -m pip install -q $(PEERS)
	@touch $@
