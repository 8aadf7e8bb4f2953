# `make demo` is `python3 run.py demo`, and so on.
PYTHON ?= python3
.PHONY: demo test lint bench bench-more clean

demo test lint bench bench-more:
	@$(PYTHON) run.py $@

clean:
	rm -rf .venv .venv-* build dist output *.egg-info
