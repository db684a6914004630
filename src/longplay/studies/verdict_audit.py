"""How often the verdict is right, over logs for which the truth is known."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.stats import rankdata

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
        true["logger"] = log.references["logger"].value
        names = {"world": log.source.world, "logger": log.source.logger}
        rows += [names | row for row in audit(log.field, log.facts, log.references["logged"], true)]
    note = "`of the best` is the pick's true return over the best model's."
    return [
        as_finding(f"The verdict on {len(logs)} logs", summarise(rows)),
        as_finding("Each log", pl.DataFrame(rows, infer_schema_length=None), note),
    ]


def audit(
    field: Mapping[str, Scores], facts: LogFacts, logged: Draws, true: Mapping[str, float]
) -> list[dict[str, Any]]:
    """The verdict on all the models, and on all but `auto`. `true` has their returns and `logger`'s."""
    fields = {"all models": field}
    if "auto" in field and len(field) > 1:
        fields["without auto"] = {label: field[label] for label in field if label != "auto"}
    rows = []
    for name, models in fields.items():
        verdict = decide(models, facts, logged, in_world=False)
        returns = np.array([true[label] for label in verdict.ordering])
        by_ndcg = max(models, key=lambda m: models[m].validation["ndcg_liked@10"].value)
        gain, true_gain = verdict.gain, true[verdict.pick] - true["logger"]
        held = None
        if gain and gain.low is not None and gain.high is not None:
            held = "yes" if gain.low <= true_gain <= gain.high else "no"
        order = np.arange(len(returns)), rankdata(-returns)
        rows.append(
            {
                "field": name,
                "action": verdict.action,
                "pick": verdict.pick,
                "of the best": float(returns[0] / returns.max()),
                "by NDCG": float(true[by_ndcg] / returns.max()),
                "correlation": float(np.corrcoef(order)[0, 1]) if np.ptp(returns) else None,
                "expected gain": gain.value / logged.value if gain and gain.value else None,
                "true gain": true_gain / abs(true["logger"]),
                "interval holds it": held,
            }
        )
    return rows


def summarise(rows: list[dict[str, Any]]) -> pl.DataFrame:
    """`audit`'s rows as one column of measures for each field."""
    tested, kept = (pl.col("action") == action for action in ("test", "keep"))
    gain, held = pl.col("true gain"), pl.col("interval holds it").cast(pl.String)
    measures = {
        "logs": pl.len(),
        "pick within 5% of the best": (pl.col("of the best") >= 0.95).mean(),
        "the same, if NDCG picked": (pl.col("by NDCG") >= 0.95).mean(),
        "mean rank correlation with the true return": pl.col("correlation").cast(float).mean(),
        "an interval for the gain is given": held.is_not_null().mean(),
        "it holds the true gain": (held == "yes").mean(),
        "times it says test": tested.sum(),
        "of which there is no true gain": (tested & (gain <= 0)).sum(),
        "logs with a true gain over 20%": (gain > 0.2).sum(),
        "share of those where it says test": tested.filter(gain > 0.2).mean(),
        "times it says keep": kept.sum(),
        "of which there is a true gain": (kept & (gain > 0)).sum(),
    }
    by_field = pl.DataFrame(rows, infer_schema_length=None).group_by("field", maintain_order=True)
    found = by_field.agg(**{name: each.cast(float) for name, each in measures.items()})
    return found.transpose(include_header=True, header_name="measure", column_names="field")
