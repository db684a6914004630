"""How well offline metrics follow the online return, over the logs of a study."""

import numpy as np
import polars as pl

from longplay.evaluation.estimators.names import ESTIMATORS
from longplay.studies.findings import Finding, as_finding

_AUDITED = [
    "ndcg@10",
    "ndcg_liked@10",
    "preference_correlation",
    "i_hit_rate",
    "i_hit_rate_static",
    *(name for name, each in ESTIMATORS.items() if not each.weighted),
]
_PAPERS_WORLDS = ["moody", "drifting", "steady"]
_LOG = ["source", "settings", "seed"]


def audit_metrics(table: pl.DataFrame) -> list[Finding]:
    """Nothing, unless the results have the return and the papers' metrics."""
    models = table.filter(~pl.col("model").str.starts_with("("), pl.col("world").is_not_null())
    if not {"return", *_AUDITED[:4], "coverage@10"} <= set(models["metric"]):
        return []
    wide = models.pivot("metric", index=[*_LOG, "world", "logger", "model"], values="value")
    audited = [name for name in _AUDITED if name in wide.columns]
    low = pl.col("coverage@10") < pl.col("coverage@10").median().over(_LOG)
    wide = wide.with_columns(coverage=pl.when(low).then(pl.lit("low")).otherwise(pl.lit("high")))

    def correlations(*by: str) -> pl.DataFrame:
        per_log = wide.group_by(*_LOG, *by).agg(_spearman(name).alias(name) for name in audited)
        return per_log.group_by(by).agg(pl.col(audited).mean()).sort(by)

    note = "Spearman's correlation with the online return, across the models on each log."
    main = as_finding("Offline metrics against return", correlations("world", "logger"), note)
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
    title = "The same, within the models of low and of high coverage"
    by_coverage = as_finding(title, correlations("logger", "coverage"))
    return [main, by_coverage, *_claims(wide.filter(pl.col("world").is_in(_PAPERS_WORLDS)))]


def _claims(papers: pl.DataFrame) -> list[Finding]:
    def mean_over(logger: str, measure: pl.Expr) -> float:
        means = papers.filter(logger=logger).group_by(_LOG).agg(measure.alias("x"))["x"].mean()
        return float("nan") if means is None else float(means)  # type: ignore[arg-type]

    lead = mean_over("mixed", _spearman("preference_correlation")) - max(
        mean_over("mixed", _spearman(name)) for name in ("ndcg@10", "i_hit_rate")
    )
    places_gained = pl.col("preference_correlation").rank() - pl.col("return").rank()
    excess = places_gained.filter(pl.col("coverage") == "low").mean()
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
            mean_over("expert", _spearman("i_hit_rate")),
            0.5,
        ),
        (
            "I-HitRate is sensitive to coverage",
            "the size of its correlation with coverage, expert logs",
            abs(mean_over("expert", _spearman("i_hit_rate", "coverage@10"))),
            0.5,
        ),
    ]
    rows = [
        (*claim, "held" if claim[2] > claim[3] else "not held")
        for claim in claims
        if np.isfinite(claim[2])
    ]
    frame = pl.DataFrame(rows, ["claim", "measure", "value", "needed", "outcome"], orient="row")
    title = "The claims of Volovikova et al., in their three worlds"
    return [as_finding(title, frame)] if rows else []


def _spearman(metric: str, other: str = "return") -> pl.Expr:
    both = pl.col(metric).is_not_null()
    ranks = pl.col(metric).filter(both).rank(), pl.col(other).filter(both).rank()
    return pl.corr(*ranks).fill_nan(None)
