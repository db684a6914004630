import numpy as np
import pytest

import longplay
from longplay.evaluation.estimators.names import ESTIMATORS, Estimator
from longplay.evaluation.evaluator import Evaluator
from longplay.evaluation.metrics.intervals import Draws
from longplay.report.terminal import show_comparison


def matched_mean(steps, resampler):
    """The mean feedback of the rows that the policy would have shown too."""
    matched = steps.weight > 0
    return resampler.ratio(steps.unit, steps.feedback * matched, matched)


class EventsSeen:
    """How many events it was given."""

    built = 0

    def __init__(self, data):
        EventsSeen.built += 1
        self.size = len(data.held.trajectories)

    def estimate(self, target):
        return [Draws(self.size, np.full(200, self.size))], None


@pytest.fixture
def log(monkeypatch):
    """The logger draws evenly from four items, and only item 0 is clicked."""
    monkeypatch.setitem(ESTIMATORS, "matched", Estimator(matched_mean, "step", needs_twin=False))
    monkeypatch.setitem(ESTIMATORS, "seen", Estimator(EventsSeen, "return", needs_twin=False))
    monkeypatch.setattr(EventsSeen, "built", 0)
    item, row = np.random.default_rng(0).integers(4, size=1000), np.arange(1000)
    return {
        "item": item,
        "click": item == 0,
        "propensity": np.full(1000, 0.25),
        "session": row // 2,
    }


def test_a_line_in_the_table_reaches_the_result_the_terminal_and_the_report(
    log, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(Evaluator, "fit_twin", lambda *_: None)  # slow, and neither needs it
    log["time"] = 10**9 + 60 * np.arange(1000)
    result = longplay.compare(
        log, "popular,random", metrics="matched,seen", settings={"repeats": "allowed"}, out=tmp_path
    )
    found = result.models["popular"].metrics
    assert (found["matched"].value, found["seen"].value) == (1, 800)  # none of the 200 test events
    assert EventsSeen.built == 1
    show_comparison(result)
    terminal, report = capsys.readouterr().out, (tmp_path / "report.html").read_text()
    assert "matched" in terminal and "800 (800 to 800)" in terminal
    assert matched_mean.__doc__ in report and EventsSeen.__doc__ in report


def test_a_new_estimator_per_step_is_also_used_for_a_table_of_chances(log):
    found = longplay.estimate(log, {"item": [0], "probability": [1.0]}).metrics
    assert found["matched"].value == 1
