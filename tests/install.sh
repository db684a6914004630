#!/usr/bin/env bash
# Install longplay alone, outside the checkout, and use it as a new user would.
set -euo pipefail
python=$1 source=$2 checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
"$python" -m venv env
PATH=$scratch/env/bin:$PATH
if [ -z "$source" ]; then
    pip wheel --quiet --no-deps "$checkout"
    source=$(echo longplay-*.whl)
fi
pip install --quiet --no-compile --constraint "$checkout/constraints.txt" "$source"

ls env/lib/*/site-packages/longplay/py.typed
if pip list 2>/dev/null | grep -iE '^(fastapi|uvicorn|optuna|ray|onnx)'; then exit 1; fi
longplay demo --out demo
longplay simulate --world moody --out log.csv
longplay compare log.csv --budget 5 --out results
ls demo/report.html results/report.html
(longplay serve results/ease.longplay || true) 2>&1 | grep -F "pip install '.[serve]'"
