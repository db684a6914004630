PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup browser demo test wheel bench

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
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal
	$(MAKE) wheel

# `make wheel FROM=git+URL` checks that install instead.
wheel: setup
	bash tests/install.sh "$(PYTHON)" "$(FROM)"

# `make bench ONLY="cql_throughput world_speed"` runs some of them.
bench: setup
	$(BIN)/python -m benchmarks $(ONLY)
