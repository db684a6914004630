"""Ray across two nodes that share no working folder."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "--mount-proc",
    "--pid",
    "--fork",
    "--kill-child",
]

OWN = """
from longplay.policies.popular import Popular
from beside import SIGN

class Mine(Popular):
    budgeted = True  # so that its fits are kept

    def scores(self, state):
        return SIGN * super().scores(state)
"""
STUDY = """
data = ["log.csv"]
worlds = ["world.toml"]
events = [1000]
episodes = 20
models = ["own:Mine", "popular"]
metrics = ["ndcg@10"]
"""
ON_THE_HEAD = """
from pathlib import Path
import numpy as np, polars as pl, pytest, longplay
from longplay.studies.executor import run_tasks

RAY, log = "10.77.0.1:6379", Path("log.csv").resolve()

def study(out):
    result = longplay.study("study.toml", out=out, cache="fits", ray=RAY)
    assert result.failures == [] and result.resumed == 0, result.failures
    table = pl.read_parquet(result.results).filter(metric="ndcg@10").sort("source")
    return [table.filter(model=name)["value", "seconds"] for name in ("own:Mine", "popular")]

own, popular = study("first")
assert len(own) == 2 and own["value"].equals(popular["value"])
assert len(list(Path("fits").glob("*.longplay"))) == 2
assert study("second")[0].equals(own)  # to the last digit of each fit's time: none was made again

model = longplay.train(log, "own:Mine")
model.policy.ballast = np.zeros(110 << 20, np.uint8)
assert longplay.recommend(model, ray=RAY).equals(model.recommend())
assert list(run_tasks(Path.exists, [log], RAY, ["own:Mine"])) == [False]
with pytest.raises(longplay.LongplayError, match="^k must be at least 1"):
    longplay.recommend(model, k=0, ray=RAY)
with pytest.raises(longplay.LongplayError, match="has GPUs"):
    longplay.study("study.toml", out="gpu", ray=RAY, device="cuda")

Path("beside.py").write_text("SIGN = -1.0")
assert list(run_tasks(lambda name: __import__(name).SIGN, ["beside"], RAY, ["own:Mine"])) == [-1]
"""


def test_another_node_gets_the_logs_the_classes_the_fits_and_a_large_model(chains, write, tmp_path):
    veth = [*ISOLATED, "ip", "link", "add", "type", "veth"]
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))) or subprocess.run(veth).returncode:
        pytest.skip("Two nodes need network namespaces and iproute2, which are not available here")
    chains.write_csv(tmp_path / "log.csv")
    write(OWN, "own.py")
    write("SIGN = 1", "beside.py")
    write('base = "steady"', "world.toml")
    write(STUDY, "study.toml")
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    script = Path(__file__).with_name("two_nodes.sh")
    with tempfile.TemporaryDirectory() as short:  # the path of a socket has at most 107 bytes
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        subprocess.run(
            [*ISOLATED, "bash", script, sys.executable, "-c", ON_THE_HEAD],
            cwd=tmp_path,
            env=os.environ | {"RAY_TMPDIR": short, "PATH": path} | token,
            check=True,
            timeout=400,
        )
