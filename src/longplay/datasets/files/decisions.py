"""The log that `serve --log` writes: a JSON line for each decision, and for each feedback."""

import re

import polars as pl

from longplay.errors import logger

START = re.compile(rb'\{\s*"type"\s*:\s*"(decision|feedback)"')
#: The name that the joined feedback column gets, by its kind, so that it is read as that again.
FEEDBACK_NAMES = {"rating": "rating", "amount": "amount"}

_FIELDS = pl.Struct(
    {
        **dict.fromkeys(["type", "decision", "user", "episode", "item", "kind"], pl.String),
        **dict.fromkeys(["feedback", "propensity"], pl.Float64),
        "items": pl.List(pl.String),
        "propensities": pl.List(pl.Float64),
        "context": pl.List(pl.Struct({"name": pl.String, "value": pl.String})),
        "time": pl.Int64,
    }
)


def join_decisions(data: bytes, name: str) -> pl.DataFrame:
    """One event for each decision's first pick, and one for any other pick that got feedback.

    A first pick with no feedback was shown and ignored, and gets 0. The latest feedback counts.
    A decision with a propensity for each pick is a slate, and all its picks were shown.
    """
    lines = pl.Series(data.decode(errors="replace").split("\n")).str.strip_chars()
    whole = lines.filter(lines.str.json_path_match("$.type").is_not_null())
    rows = whole.str.json_decode(_FIELDS).struct.unnest()
    decisions = rows.filter(type="decision").drop("item", "feedback").with_row_index("order")
    answers = (
        rows.filter(type="feedback")
        .select("decision", "item", "feedback")
        .unique(["decision", "item"], keep="last")
    )
    first = pl.col("order").is_first_distinct()
    shown = (
        decisions.rename({"items": "item"})
        .explode("item")
        .drop_nulls("item")
        .with_columns(first=first, place=pl.int_range(pl.len()).over("order"))
    )
    events = shown.join(answers, ["decision", "item"], "left", maintain_order="left")
    broken = (lines != "").sum() - len(whole)
    stray = len(answers) - events["feedback"].count()
    if broken or stray:
        logger.warning(
            f"{name}: skipped {broken} cut-off lines, and {stray} feedbacks that match no pick."
        )
    column = FEEDBACK_NAMES.get(decisions["kind"][-1] if len(decisions) else "", "click")
    in_slate = pl.col("propensities").is_not_null()
    was_shown = pl.col("first") | in_slate
    slates = {"slate": pl.col("decision"), "position": pl.col("place") + 1}
    chance = pl.col("propensities").list.get("place", null_on_oob=True)
    events = events.filter(was_shown | pl.col("feedback").is_not_null())
    found = events.select(
        pl.coalesce("user", "episode", "decision").alias("user"),
        "item",
        pl.col("feedback").fill_null(0).alias(column),
        "time",
        "episode",
        pl.coalesce(chance, pl.when("first").then("propensity")).alias("propensity"),
        # Such a pick is in the log only because it was taken, so it counts as the user's own choice.
        **({} if events.select(was_shown.all()).item() else {"recommended": was_shown}),
        **(slates if events["propensities"].count() else {}),
    )
    names = (
        decisions["context"].explode().struct.field("name").drop_nulls().unique(maintain_order=True)
    )
    entry = pl.element().struct
    return found.with_columns(
        events["context"]
        .list.eval(entry.field("value").filter(entry.field("name") == name))
        .list.first()
        .alias(name)
        for name in names
        if name not in found
    )
