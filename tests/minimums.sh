#!/usr/bin/env bash
# Install each dependency at the least version that pyproject.toml allows, and run a test of each.
# What they depend on in turn is the newest that they allow, as a user would get it.
set -euo pipefail
python=$1 env=.venv/minimums
"$python" -m venv $env
"$python" - > $env/pins.txt <<'END'
import pathlib, tomllib

project = tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]
extras = {name: each for name, each in project["optional-dependencies"].items() if name != "dev"}
for requirement in sum(extras.values(), project["dependencies"]):
    assert ">=" in requirement.partition(";")[0], f"{requirement} states no minimum."
    if not requirement.startswith("torch>"):
        print(requirement.replace(">=", "==", 1))
END
# Another PyTorch is gigabytes to download, so it stays at the version of the other tests.
grep -E '^(torch|pytest|hypothesis|httpx|xlsxwriter)==' constraints.txt >> $env/pins.txt
$env/bin/pip install --quiet --no-compile --requirement $env/pins.txt pandas --editable .

# Compiled kernels are kept apart from those of the newer numba.
export NUMBA_CACHE_DIR=$PWD/$env/kernels OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
$env/bin/pytest -q -p no:cacheprovider tests/released tests/cli tests/datasets tests/report \
    tests/model/test_onnx_export.py tests/server/test_app.py tests/worlds/test_environments.py \
    tests/studies/test_inputs.py \
    tests/studies/test_study.py::test_ray_gives_the_same_results_and_outlives_a_worker
