"""What a study's results come to: its scores, and the audits that they allow."""

import polars as pl

from longplay.studies.findings import Finding, as_finding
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
    place = pl.coalesce(pl.concat_str("world", "logger", "events", separator=" "), "source")
    rows = table.filter(pl.col("metric").is_in(metrics)).with_columns(
        log=place, model=(pl.col("model") + " " + pl.col("settings")).str.strip_chars()
    )
    means = rows.pivot("metric", index=["log", "model"], values="value", aggregate_function="mean")
    note = "Means over populations and seeds. The results table has each cell's interval."
    return as_finding(
        "Scores",
        means.select("log", "model", *(name for name in metrics if name in means.columns)),
        note,
    )
