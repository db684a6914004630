"""What a study's results come to: its scores, and the audits that they allow."""

from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtrit

from longplay.metrics.intervals import Estimate
from longplay.studies.findings import Finding
from longplay.studies.grid import Study, WorldSource
from longplay.studies.metric_audit import audit_metrics
from longplay.studies.verdict_audit import Judged, audit_verdicts

_SHOWN = [
    "return",
    "twin",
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
    "Means over populations and seeds, with 95% intervals from their spread; for one run, from "
    "resampling users. (logged) is the log's own return, and (logger) and (oracle) are the world's."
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
    if study.task == "ratings":  # the protocols never share a table
        return [
            _scores(table, [name for name in _RATING_SHOWN if name.startswith(protocol)])
            for protocol in ("frozen", "stream")
        ]
    return [*found, _scores(table, study.metrics or _SHOWN)]


def _scores(table: pl.DataFrame, metrics: list[str]) -> Finding:
    """A row for each log and model, which names only the settings that bear on that model."""
    setting = pl.col("settings").str.extract_all(r"\S+")
    rows = table.filter(pl.col("metric").is_in(metrics)).with_columns(
        log=pl.coalesce(pl.concat_str("world", "logger", "events", separator=" "), "source"),
        model=pl.struct("model", setting).map_elements(_label, pl.String),
    )
    cells = rows.unique(["source", "model", "seed", "metric"], maintain_order=True)
    groups = cells.group_by("log", "model", "metric", maintain_order=True).agg(
        "value", "low", "high"
    )
    estimates = {row[:3]: _over_runs(*row[3:]) for row in groups.rows()}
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


def _over_runs(values: list[float | None], lows: list[float], highs: list[float]) -> Estimate:
    """Student's interval for the mean of several runs, and one run's own.

    By hand: the spread of 1 and 3 is sqrt(2), so the mean's is 1, and t is 12.71.

    >>> round(_over_runs([1, 3], [], []).high, 2)
    14.71
    """
    if len(values) == 1:
        return Estimate(value=values[0], low=lows[0], high=highs[0])
    defined = np.array([value for value in values if value is not None])
    if len(defined) < 2:
        return Estimate(value=defined[0] if len(defined) else None)
    mean, reach = defined.mean(), stdtrit(len(defined) - 1, 0.975) * defined.std(ddof=1)
    reach /= np.sqrt(len(defined))
    return Estimate(value=mean, low=mean - reach, high=mean + reach)
