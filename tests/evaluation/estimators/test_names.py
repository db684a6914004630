import sys

import numpy as np
import pytest

import longplay
from longplay.evaluation import estimators
from longplay.evaluation.estimators.names import ESTIMATORS, Estimator
from longplay.evaluation.evaluator import Evaluator
from longplay.report.terminal import show_comparison

NEW_FILE = """
import numpy as np
from longplay.evaluation.metrics.intervals import Draws

def matched(steps, resampler):
    "The mean feedback of the rows that the policy would have shown too."
    rows = steps.weight > 0
    return resampler.ratio(steps.unit, steps.feedback * rows, rows)

class Seen:
    "How many events it was given."
    built = 0

    def __init__(self, data):
        Seen.built += 1
        self.size = len(data.held.trajectories)

    def estimate(self, target):
        return [Draws(self.size, np.full(200, self.size))], None
"""


@pytest.fixture(autouse=True)
def registered(write, monkeypatch):
    folder = write(NEW_FILE, "new.py").parent
    monkeypatch.setattr(estimators, "__path__", [*estimators.__path__, str(folder)])
    monkeypatch.setitem(ESTIMATORS, "matched", Estimator("new:matched", "step", needs_twin=False))
    monkeypatch.setitem(ESTIMATORS, "seen", Estimator("new:Seen", "return", needs_twin=False))
    yield
    sys.modules.pop(f"{estimators.__name__}.new", None)


@pytest.fixture
def log():
    """The logger draws evenly from four items, and only item 0 is clicked."""
    item, row = np.random.default_rng(0).integers(4, size=1000), np.arange(1000)
    return {
        "item": item,
        "click": item == 0,
        "propensity": np.full(1000, 0.25),
        "session": row // 2,
    }


def test_a_file_and_a_row_reach_the_result_the_terminal_and_the_report(
    log, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(Evaluator, "fit_twin", lambda *_: None)  # slow, and neither needs it
    log["time"] = 10**9 + 60 * np.arange(1000)
    result = longplay.compare(
        log, "popular,random", metrics="matched,seen", settings={"repeats": "allowed"}, out=tmp_path
    )
    found = result.models["popular"].metrics
    assert (found["matched"].value, found["seen"].value) == (1, 800)  # none of the 200 test events
    assert ESTIMATORS["seen"].method.built == 1
    show_comparison(result)
    terminal, report = capsys.readouterr().out, (tmp_path / "report.html").read_text()
    assert "matched" in terminal and "800 (800 to 800)" in terminal
    assert "would have shown too" in report and "How many events it was given" in report


def test_a_new_estimator_per_step_is_also_used_for_a_table_of_chances(log):
    found = longplay.estimate(log, {"item": [0], "probability": [1.0]}).metrics
    assert found["matched"].value == 1
