"""What every benchmark shares: real data, peers in their own environments, and result rows."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("LONGPLAY_TEST_DATA", ROOT.parent / "shared" / "data"))
LONGPLAY = Path(sys.executable).with_name("longplay")
MOVIELENS = DATA / "ml-latest-small" / "ratings.csv"
MOVIETWEETINGS = DATA / "movietweetings-100k" / "ratings.dat"

NEAR = 0.5  # the target against a floor: within twice its time
# A child's peak memory starts at its parent's, so a small process starts it and does the measuring.
_MEASURED = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass
class Row:
    """One figure beside its peer, floor or limit."""

    what: str
    ours: float
    other: float
    against: str
    target: float
    lower_is_better: bool = False

    @property
    def ratio(self):
        return self.other / self.ours if self.lower_is_better else self.ours / self.other

    @property
    def met(self):
        return self.ratio >= self.target

    def __str__(self):
        met = "met" if self.met else "SHORT"
        cells = [self.what, _short(self.ours), f"{_short(self.other)} ({self.against})"]
        return "| " + " | ".join([*cells, f"{self.ratio:.2f}x", f"{self.target:.3g}x", met]) + " |"


def at_most(what, ours, other, against, target=1):
    """A row for a time, a size or an error."""
    return Row(what, ours, other, against, target, lower_is_better=True)


def worst_first(rows):
    return sorted(rows, key=lambda row: row.ratio / row.target)


def _short(value):
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def timed(function, *args, **kwargs):
    began = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - began, result


def least_time(function, *args, repeats=5, **kwargs):
    runs = [timed(function, *args, **kwargs) for _ in range(repeats)]
    return min(seconds for seconds, _ in runs), runs[0][1]


def run_command(*args, env=None):
    """Run longplay in a new process. Returns seconds, peak GiB and what it printed."""
    command = [sys.executable, "-c", _MEASURED, LONGPLAY, *map(str, args)]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=env, check=True).stdout
    printed, _, last = output.rstrip().rpartition("\n")
    seconds, kibibytes = map(float, last.split())
    return seconds, kibibytes / 2**20, printed


@contextmanager
def serving(*args, program=(LONGPLAY,)):
    """`longplay serve` on a free loopback port: its process and its address."""
    command = [*program, "serve", *args, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            lines = (re.search(r"http://\S+", line) for line in process.stderr)
            yield process, next(filter(None, lines))[0]
        finally:
            process.kill()


def run_peer(name, job=None, without_pins=None, **arrays):
    """Run `peers/run_<name>.py` in an environment built from `peers/<name>.txt`.

    `without_pins` is a package whose own pins, of Python too, are too old to install.
    """
    here, environment = Path(__file__).parent / "peers", ROOT / ".peers" / name
    python, ready = environment / "bin" / "python", environment / "ready"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qr", here / f"{name}.txt"], check=True)
        if without_pins:
            flags = ["-q", "--no-deps", "--ignore-requires-python"]
            subprocess.run([python, "-m", "pip", "install", *flags, without_pins], check=True)
        ready.touch()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "job.json").write_text(json.dumps(job or {}))
        np.savez(folder / "input.npz", **arrays)
        command = [python, here / f"run_{name}.py", folder]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{name} failed:\n{done.stderr[-3000:]}")
        output = folder / "output.npz"
        result = json.loads((folder / "result.json").read_text())
        return result, dict(np.load(output)) if output.exists() else {}
