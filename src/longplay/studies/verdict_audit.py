"""How often the verdict is right, over the logs of a study."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from longplay.evaluation.comparison.verdict import decide
from longplay.evaluation.metrics.intervals import Draws
from longplay.evaluation.results import LogFacts, Scores
from longplay.studies.findings import Finding, as_finding
from longplay.studies.grid import Source, WorldSource


@dataclass
class Judged:
    """One log, and all the models on it."""

    source: Source
    facts: LogFacts
    references: dict[str, Draws]
    field: dict[str, Scores]


def audit_verdicts(logs: list[Judged]) -> list[Finding]:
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
    near_best = (pl.col(pickers).fill_nan(None) >= 0.95).mean()
    summary = each.select(
        near_best.name.prefix("pick within 5% of the best: "),
        pl.col("correlation").mean().alias("mean rank correlation with true return"),
        pl.col("correlation").mean().over("world").min().alias("the same, in the worst world"),
        claimed.sum().alias("confident claims of a gain"),
        (claimed & (pl.col("true gain") <= 0)).sum().alias("of which wrong"),
        claimed.filter(large).mean().alias("share claimed, of true gains over 20%"),
    )
    measures = summary.cast(pl.Float64).unpivot(variable_name="measure")
    note = "Each way of picking, as its pick's share of the best model's true return."
    return [
        as_finding(f"The verdict on {len(logs)} logs", measures),
        as_finding("Each log", each, note),
    ]
