PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test bench

setup: .venv/ready

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/longplay demo

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q

# `make bench ONLY="cql_throughput world"` runs some of them.
bench: setup
	$(BIN)/python -m benchmarks $(ONLY)
