"""What a study's results come to: its scores, and the audits that they allow."""

from collections import defaultdict
from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtrit

from longplay.evaluation.estimators.names import DECIDING, SIMULATED
from longplay.evaluation.metrics.intervals import Estimate
from longplay.studies.findings import Finding
from longplay.studies.grid import Study, WorldSource
from longplay.studies.metric_audit import audit_metrics
from longplay.studies.verdict_audit import Judged, audit_verdicts

Bounds = tuple[float, float]

_SHOWN = [
    "return",
    DECIDING,
    SIMULATED,
    "ndcg@10",
    "ndcg_liked@10",
    "i_hit_rate",
    "preference_correlation",
    "coverage@10",
]
_RATING_SHOWN = [
    f"{protocol}/{name}"
    for protocol in ("frozen", "stream")
    for name in ("all/rmse", "all/mae", "new users/rmse", "window/min", "window/mean")
]
_NOTE = (
    "Means over populations and seeds, with 95% intervals from their spread and from resampling "
    "users. (logged) is the log's own return, and (logger) and (oracle) are the world's."
)


def findings(study: Study, table: pl.DataFrame, judged: list[Judged]) -> list[Finding]:
    if table.is_empty():
        return []
    found = []
    simulated = [
        log for log in judged if isinstance(log.source, WorldSource) and len(log.field) > 2
    ]
    if simulated and study.verdict:
        found += audit_verdicts(simulated)
    found += audit_metrics(table) if simulated else []
    if table["metric"].is_in(_RATING_SHOWN).any():  # the protocols never share a table
        errors = dict.fromkeys(_RATING_SHOWN, (0.0, np.inf))
        return [
            _scores(table, [name for name in _RATING_SHOWN if name.startswith(protocol)], errors)
            for protocol in ("frozen", "stream")
        ]
    return [*found, _scores(table, study.metrics or _SHOWN, _bounds(judged))]


def _bounds(judged: list[Judged]) -> dict[str, Bounds]:
    """The widest range that each metric has on any of the logs."""
    found: dict[str, Bounds] = defaultdict(lambda: (-np.inf, np.inf))
    for log in judged:
        for scores in log.field.values():
            for name, draws in scores.test.items():
                if not draws.reason:
                    least, most = found.get(name, draws.bounds)
                    found[name] = min(least, draws.bounds[0]), max(most, draws.bounds[1])
    return found


def _scores(table: pl.DataFrame, metrics: list[str], bounds: dict[str, Bounds]) -> Finding:
    """A row for each log and model, which names only the settings that bear on that model."""
    setting = pl.col("settings").str.extract_all(r"\S+")
    rows = table.filter(pl.col("metric").is_in(metrics)).with_columns(
        log=pl.coalesce(pl.concat_str("world", "logger", "events", separator=" "), "source"),
        model=pl.struct("model", setting).map_elements(_label, pl.String),
    )
    cells = rows.unique(["source", "model", "seed", "metric"], maintain_order=True)
    groups = cells.group_by("log", "model", "metric", maintain_order=True).agg(
        pl.struct("value", "low", "high"), pl.col("source").n_unique()
    )
    estimates = {
        (log, model, metric): over_runs([Estimate(**run) for run in runs], n_logs, bounds[metric])
        for log, model, metric, runs, n_logs in groups.rows()
    }
    shown = [name for name in metrics if name in groups["metric"]]
    owners = list(dict.fromkeys(key[:2] for key in estimates))
    found = [[estimates.get((*owner, name), Estimate()) for name in shown] for owner in owners]
    return Finding(
        title="Scores",
        note=_NOTE,
        header=["log", "model", *shown],
        rows=[
            [*owner, *(each.value for each in row)]
            for owner, row in zip(owners, found, strict=True)
        ],
        intervals=[[None, None, *row] for row in found],
    )


def _label(row: dict[str, Any]) -> str:
    owners = ((each, each.partition("=")[0].rpartition(".")[0]) for each in row["settings"])
    return " ".join(
        [row["model"], *(each for each, owner in owners if owner in ("", row["model"]))]
    )


def over_runs(runs: list[Estimate], n_logs: int, bounds: Bounds) -> Estimate:
    """The mean of runs on `n_logs` logs. Its interval has two errors, added in quadrature.

    One is Student's, for the spread of the runs. The other is a run's own, from resampling users:
    seeds share their log, so only more logs reduce it, and it remains when all the seeds agree.

    By hand: the spread of 1 and 3 is sqrt(2), so the mean's is 1, and t is 12.71. Each run reaches
    5 above its value, so the interval ends at 2 + sqrt(12.71^2 + 5^2).

    >>> runs = [Estimate(value=1, low=0, high=6), Estimate(value=3, low=2, high=8)]
    >>> found = over_runs(runs, 1, (0, np.inf))
    >>> found.low, round(found.high, 2)
    (0.0, 15.65)
    """
    defined = [run for run in runs if run.value is not None]
    if len(defined) < 2:
        return (defined or runs)[0]
    values, lows, highs = np.array([[run.value, run.low, run.high] for run in defined], float).T
    between = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    within = np.nan_to_num([values - lows, highs - values]).mean(1) / np.sqrt(n_logs)
    mean, (below, above) = values.mean(), np.hypot(between, within)
    low, high = np.clip([mean - below, mean + above], *bounds)
    if np.isclose(low, high, rtol=1e-9, atol=0):  # nothing measured its error
        return Estimate(value=mean)
    return Estimate(value=mean, low=min(low, mean), high=max(high, mean))
