PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup browser demo test bench

setup: .venv/ready

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/longplay demo

# The browser tests skip without Chromium. On Debian, as root, it is installed for them.
browser:
	@command -v chromium >/dev/null || [ "$$(id -u)" != 0 ] || ! command -v apt-get >/dev/null || \
		(apt-get update -qq && apt-get install -y -qq chromium >/dev/null)

test: setup browser
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q

# `make bench ONLY="cql_throughput world_speed"` runs some of them.
bench: setup
	$(BIN)/python -m benchmarks $(ONLY)
