import numpy as np
import polars as pl
import pytest

from longplay import LongplayError
from longplay.evaluation.experiment import judge_experiment

MINUTE = 60 * 10**9


def decisions(frame, share=0.5, salt=""):
    usual = {
        "episode": pl.lit(None, pl.String),
        "time": pl.int_range(pl.len()),
        "model": pl.lit("m"),
    }
    frame = pl.DataFrame(frame, strict=False)
    return frame.with_columns(
        **{name: value for name, value in usual.items() if name not in frame},
        clicked=pl.col("feedback") > 0,
        share=pl.lit(share, pl.Float64),
        salt=pl.lit(salt),
    )


def planted(rate, share=0.5, users=4000, **test):
    rng = np.random.default_rng(0)
    challenger = rng.random(users) < share
    columns = {
        "user": np.arange(users),
        "arm": np.where(challenger, "challenger", "control"),
        "feedback": 1.0 * (rng.random(users) < np.where(challenger, rate, 0.2)),
    }
    return decisions(columns, **test)


def test_each_metric_by_hand():
    rows = [
        ("ann", "control", None, 0, 3),
        ("ann", "control", None, 5, 0),
        ("ann", "control", None, 60, 1),  # after a pause
        ("bob", "control", "x", 0, 0),
        ("bob", "control", "x", 90, 2),  # the same episode, whatever the pause
        ("cy", "challenger", "x", 0, 9),
        ("cy", "challenger", "y", 1, 0),
    ]
    frame = pl.DataFrame(rows, ["user", "arm", "episode", "time", "feedback"], orient="row")
    found = judge_experiment(decisions(frame.with_columns(pl.col("time") * MINUTE)), "log")
    control, challenger = ([e.value for e in arm.metrics.values()] for arm in found.arms.values())
    assert control == pytest.approx([6 / 2, 6 / 3, 3 / 5, 5 / 3, 1 / 2])
    assert challenger == pytest.approx([9, 9 / 2, 1 / 2, 1, 1])
    assert (found.lift.value, found.winner, found.arms["control"].users) == (2, None, 2)


@pytest.mark.parametrize(("rate", "winner"), [(0.3, "challenger"), (0.2, None), (0.1, "control")])
def test_the_winner_and_its_lift(rate, winner):
    found = judge_experiment(planted(rate), "log")
    assert found.winner == winner and found.lift.low < rate / 0.2 - 1 < found.lift.high
    assert found.conclusion.startswith(f"The {winner} wins" if winner else "No winner")
    assert found.progress[4000].value == pytest.approx(found.lift.value)


def test_a_broken_split_has_no_winner():
    lost = judge_experiment(planted(0.4, share=0.4), "log")
    assert not lost.winner and not lost.split.ok and "should have 50.0%" in lost.conclusion
    mixed = judge_experiment(planted(0.4).with_columns(pl.col("user") % 3000), "log")
    assert not mixed.winner and "in both arms" in mixed.conclusion


def test_only_the_latest_test_is_judged():
    latest = planted(0.1, salt="new").with_columns(pl.col("time") + 4000)
    found = judge_experiment(pl.concat([latest, planted(0.4)]), "log")
    assert found.winner == "control" and "4,000 lists are left out" in found.notes[0]


def test_a_test_that_has_only_begun_has_no_winner_and_a_log_with_none_is_refused():
    one = decisions({"user": ["ann"], "arm": ["control"], "feedback": [0.0]})
    assert (
        judge_experiment(one, "log").conclusion == "No winner yet. An arm has nothing to average."
    )
    with pytest.raises(LongplayError, match="--challenger"):
        judge_experiment(one.with_columns(arm=None), "log")
