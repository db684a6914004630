PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: setup browser servers network demo test checks wheel minimums bench

setup: .venv/ready

.venv/ready: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/longplay demo

# The browser tests skip without Chromium. On Debian, as root, it is installed for them.
browser:
	@command -v chromium >/dev/null || [ "$$(id -u)" != 0 ] || ! command -v apt-get >/dev/null || \
		(apt-get update -qq && apt-get install -y -qq chromium >/dev/null)

# The tests start these servers themselves, and skip without them. PostgreSQL comes from Debian, as
# root. The others come from conda-forge, where there is micromamba: rclone serves S3.
servers: setup
	@command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || \
		[ "$$(id -u)" != 0 ] || ! command -v apt-get >/dev/null || \
		(apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq postgresql >/dev/null)
	@ls .venv/servers/bin/rclone .venv/servers/bin/redis-server >/dev/null 2>&1 || \
		! command -v micromamba >/dev/null || \
		micromamba create --yes --quiet --prefix "$(CURDIR)/.venv/servers" --channel conda-forge \
			'rclone>=1.65' nginx caddy redis-server

# The test of two Ray nodes skips without iproute2.
network:
	@command -v ip >/dev/null || [ "$$(id -u)" != 0 ] || ! command -v apt-get >/dev/null || \
		(apt-get update -qq && apt-get install -y -qq iproute2 >/dev/null)

# An install keeps only one core busy, so it runs beside the other checks.
test: setup browser servers network
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(MAKE) --jobs=2 checks wheel

checks: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

# `make wheel FROM=git+URL` checks that install instead.
wheel: setup
	bash tests/install.sh "$(PYTHON)" "$(FROM)"

minimums: servers
	bash tests/minimums.sh "$(PYTHON)"

# `make bench ONLY="cql_throughput world_speed"` runs some of them.
bench: setup
	$(BIN)/python -m benchmarks $(ONLY)
