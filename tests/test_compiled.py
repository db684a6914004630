import os
import shutil
import subprocess
import sys
from pathlib import Path

import longplay

TOP = """
import logging, sys, numpy as np
from longplay.selection.choices import Choices
from longplay.selection.selector import Selector
logging.basicConfig(level="INFO")
for rows in (1, 5000):
    scores = np.tile(np.arange(90) % 7, (rows, 1))
    selector = Selector(90, "never", sampled=True)
    print(selector.top(scores, Choices(scores == 5), 20, np.arange(rows))[0], "numba" in sys.modules)
"""


def test_kernels_run_uncompiled_when_brief_and_compile_where_nothing_can_be_written(tmp_path):
    """A file in a folder's place stops even root from writing there."""
    package = shutil.copytree(
        Path(longplay.__file__).parent,
        tmp_path / "longplay",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    for folder in (package, package / "selection"):
        (folder / "__pycache__").touch()
    blocked = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(package / "py.typed")
    )
    done = subprocess.run(
        [sys.executable, "-c", TOP],
        cwd=tmp_path,
        env=os.environ | blocked,
        capture_output=True,
        text=True,
    )
    brief, compiled = done.stdout.splitlines()
    assert brief.endswith("False") and compiled == brief.replace("False", "True")
    assert done.stderr.count("Compiling") == 1


FIRST_FIT = """
import logging, longplay, numpy as np
logging.basicConfig(level="INFO")
log = {"user": np.arange(900) % 30, "item": np.arange(900) % 41, "rating": np.arange(900) % 5 + 1}
print(longplay.train(log, task="ratings", budget=2, settings={"steps": 3}).card.fit.updates)
"""


def test_compiling_does_not_spend_the_budget(tmp_path):
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", FIRST_FIT], env=env, capture_output=True, text=True
    )
    assert "Compiling" in done.stderr and done.stdout.split() == ["3"]
