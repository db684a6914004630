"""What a study's results come to: scores, an audit of the metrics, and the verdict's record."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from pydantic import BaseModel

from longplay.metrics.intervals import Draws
from longplay.studies.grid import Source, Study, WorldSource
from longplay.studies.results import LogFacts, Scores
from longplay.studies.verdict import decide

_AUDITED = [
    "ndcg@10",
    "ndcg_liked@10",
    "preference_correlation",
    "i_hit_rate",
    "i_hit_rate_static",
    "dm",
    "fqe",
    "twin",
]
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
_PAPERS_WORLDS = ["moody", "drifting", "steady"]
_LOG = ["source", "settings", "seed"]


class Finding(BaseModel):
    title: str
    note: str = ""
    header: list[str]
    rows: list[list[str | float | None]]
    #: By metric and then by world: (the metric, the return), both standardised within each log.
    scatter: dict[str, dict[str, tuple[list[float], list[float]]]] = {}


@dataclass
class Judged:
    """One log, and all the models on it."""

    source: Source
    facts: LogFacts
    references: dict[str, Draws]
    field: dict[str, Scores]


def findings(study: Study, table: pl.DataFrame, judged: list[Judged]) -> list[Finding]:
    if table.is_empty():
        return []
    found = []
    simulated = [
        log for log in judged if isinstance(log.source, WorldSource) and len(log.field) > 2
    ]
    if simulated and study.verdict:
        found += _verdicts(simulated)
    models = table.filter(~pl.col("model").str.starts_with("("), pl.col("world").is_not_null())
    if simulated and {"return", *_AUDITED[:4], "coverage@10"} <= set(models["metric"]):
        found += _audit(
            models.pivot("metric", index=[*_LOG, "world", "logger", "model"], values="value")
        )
    if study.task == "ratings":  # the protocols never share a table
        return [
            _scores(table, [name for name in _RATING_SHOWN if name.startswith(protocol)])
            for protocol in ("frozen", "stream")
        ]
    return [*found, _scores(table, study.metrics or _SHOWN)]


def _finding(title: str, frame: pl.DataFrame, note: str = "") -> Finding:
    return Finding(
        title=title,
        note=note,
        header=frame.columns,
        rows=[list(row) for row in frame.fill_nan(None).rows()],
    )


def _scores(table: pl.DataFrame, metrics: list[str]) -> Finding:
    place = pl.coalesce(pl.concat_str("world", "logger", "events", separator=" "), "source")
    rows = table.filter(pl.col("metric").is_in(metrics)).with_columns(
        log=place, model=(pl.col("model") + " " + pl.col("settings")).str.strip_chars()
    )
    means = rows.pivot("metric", index=["log", "model"], values="value", aggregate_function="mean")
    note = "Means over populations and seeds. The results table has each cell's interval."
    return _finding(
        "Scores",
        means.select("log", "model", *(name for name in metrics if name in means.columns)),
        note,
    )


def _audit(wide: pl.DataFrame) -> list[Finding]:
    audited = [name for name in _AUDITED if name in wide.columns]
    low = pl.col("coverage@10") < pl.col("coverage@10").median().over(_LOG)
    wide = wide.with_columns(coverage=pl.when(low).then(pl.lit("low")).otherwise(pl.lit("high")))

    def spearman(metric: str, other: str = "return") -> pl.Expr:
        both = pl.col(metric).is_not_null()
        return pl.corr(
            pl.col(metric).filter(both).rank(), pl.col(other).filter(both).rank()
        ).fill_nan(None)

    def correlations(*by: str) -> pl.DataFrame:
        per_log = wide.group_by(*_LOG, *by).agg(spearman(name).alias(name) for name in audited)
        return per_log.group_by(by).agg(pl.col(audited).mean()).sort(by)

    note = "Spearman's correlation with the online return, across the models on each log."
    main = _finding("Offline metrics against return", correlations("world", "logger"), note)
    standard = wide.with_columns(
        ((pl.col(n) - pl.col(n).mean()) / pl.col(n).std()).fill_nan(None).over(_LOG)
        for n in [*audited, "return"]
    )
    for name in audited:
        groups = standard.drop_nulls([name, "return"]).group_by("world", maintain_order=True)
        main.scatter[name] = {
            str(world): (part[name].to_list(), part["return"].to_list())
            for (world,), part in groups
        }
    found = [
        main,
        _finding(
            "The same, within the models of low and of high coverage",
            correlations("logger", "coverage"),
        ),
    ]
    papers = wide.filter(pl.col("world").is_in(_PAPERS_WORLDS))

    def mean_over(logger: str, measure: pl.Expr) -> float:
        means = papers.filter(logger=logger).group_by(_LOG).agg(measure.alias("x"))["x"].mean()
        return float("nan") if means is None else float(means)  # type: ignore[arg-type]

    lead = mean_over("mixed", spearman("preference_correlation")) - max(
        mean_over("mixed", spearman(name)) for name in ("ndcg@10", "i_hit_rate")
    )
    excess = (
        (pl.col("preference_correlation").rank() - pl.col("return").rank())
        .filter(pl.col("coverage") == "low")
        .mean()
    )
    claims = [
        (
            "Preference Correlation is the best guide on poor logs",
            "its lead over NDCG and I-HitRate, mixed logs",
            lead,
            0,
        ),
        (
            "It is inflated by positive ratings and low coverage",
            "places that low-coverage models gain by it, expert logs",
            mean_over("expert", excess),
            0.5,
        ),
        (
            "I-HitRate follows the return on good logs",
            "its correlation with return, expert logs",
            mean_over("expert", spearman("i_hit_rate")),
            0.5,
        ),
        (
            "I-HitRate is sensitive to coverage",
            "the size of its correlation with coverage, expert logs",
            abs(mean_over("expert", spearman("i_hit_rate", "coverage@10"))),
            0.5,
        ),
    ]
    rows = [
        (*claim, "held" if claim[2] > claim[3] else "not held")
        for claim in claims
        if np.isfinite(claim[2])
    ]
    frame = pl.DataFrame(rows, ["claim", "measure", "value", "needed", "outcome"], orient="row")
    return (
        [*found, _finding("The claims of Volovikova et al., in their three worlds", frame)]
        if rows
        else found
    )


def _verdicts(logs: list[Judged]) -> list[Finding]:
    rows = []
    for log in logs:
        assert isinstance(log.source, WorldSource)
        true = {label: scores.test["return"].value for label, scores in log.field.items()}
        others = {label: scores for label, scores in log.field.items() if label != "auto"}
        verdict, without = (
            decide(field, log.facts, log.references["logged"], False)
            for field in (log.field, others)
        )
        by_ndcg = max(
            log.field, key=lambda label: log.field[label].validation["ndcg_liked@10"].value
        )
        ranks = np.argsort(np.argsort([-true[label] for label in verdict.ordering]))
        best = max(true.values())
        rows.append(
            {
                "world": log.source.world,
                "logger": log.source.logger,
                "pick": verdict.pick,
                "verdict": true[verdict.pick] / best,
                "without auto": true[without.pick] / max(true[label] for label in others),
                "by NDCG": true[by_ndcg] / best,
                "always auto": true.get("auto", np.nan) / best,
                "correlation": np.corrcoef(ranks, np.arange(len(ranks)))[0, 1],
                "true gain": true[verdict.pick] / log.references["logger"].value - 1,
                "confident": "yes" if verdict.confident else "no",
            }
        )
    each = pl.DataFrame(rows)
    pickers = ["verdict", "without auto", "by NDCG", "always auto"]
    claimed, large = pl.col("confident") == "yes", pl.col("true gain") > 0.2
    summary = each.select(
        *(
            (pl.col(name).fill_nan(None) >= 0.95)
            .mean()
            .alias(f"pick within 5% of the best: {name}")
            for name in pickers
        ),
        pl.col("correlation").mean().alias("mean rank correlation with true return"),
        pl.col("correlation").mean().over("world").min().alias("the same, in the worst world"),
        claimed.sum().alias("confident claims of a gain"),
        (claimed & (pl.col("true gain") <= 0)).sum().alias("of which wrong"),
        claimed.filter(large).mean().alias("share claimed, of true gains over 20%"),
    )
    return [
        _finding(
            f"The verdict on {len(logs)} logs",
            summary.cast(pl.Float64).unpivot(variable_name="measure"),
        ),
        _finding(
            "Each log",
            each,
            "Each way of picking, as its pick's share of the best model's true return.",
        ),
    ]
