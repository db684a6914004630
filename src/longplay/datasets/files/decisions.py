"""The log that `serve --log` writes: a JSON line for each decision, feedback, event and erasure."""

import re
from dataclasses import dataclass

import polars as pl

from longplay.datasets.durations import PAUSE
from longplay.errors import logger

START = re.compile(rb'\{\s*"type"\s*:\s*"(decision|feedback|event|forget|items)"')
#: The name that the joined feedback column gets, by its kind, so that it is read as that again.
FEEDBACK_NAMES = {"rating": "rating", "amount": "amount"}

_TIME = re.compile(rb'"time"\s*:\s*(\d+)')
_FIELDS = pl.Struct(
    {
        **dict.fromkeys(["type", "decision", "id", "user", "episode", "item", "event"], pl.String),
        **dict.fromkeys(["kind", "model", "arm", "salt"], pl.String),
        **dict.fromkeys(["feedback", "propensity", "share"], pl.Float64),
        **dict.fromkeys(["time", "shown_at", "happened_at"], pl.Int64),
        "items": pl.List(pl.String),
        "cells": pl.List(pl.List(pl.String)),
        "propensities": pl.List(pl.Float64),
        "context": pl.List(pl.Struct({"name": pl.String, "value": pl.String})),
    }
)
_ABOUT_A_DECISION = (
    "decision user anonymous episode time model arm share salt items propensity context request"
)
#: An anonymous episode "7" is not user 7.
_OWNER = pl.coalesce("user", "session " + pl.col("episode"), "decision")


@dataclass(frozen=True)
class Traffic:
    """What a server's log holds besides its events. Users are named as in the events."""

    #: The columns `_ABOUT_A_DECISION`, of which `request` is JSON that early logs lack; the sum of
    #: its `feedback`; and whether any pick was `clicked`.
    decisions: pl.DataFrame
    #: The `user`, `item`, `time` and `feedback` of all that was answered or done; whether that was
    #: `to_pick`; whether it `replaces` earlier feedback; and whether it came as a `number`. A late
    #: answer, whose decision is in an earlier log, has no user.
    answers: pl.DataFrame
    #: The users who were erased, and when.
    forgotten: dict[str, int]
    #: The `time` and the `cells` of each change to the item table: [item, column, text].
    item_changes: pl.DataFrame


def in_order(logs: list[bytes]) -> list[bytes]:
    """Oldest first, whatever their names. One with no time has only feedback, which came later."""
    return sorted(logs, key=lambda data: int(t[1]) if (t := _TIME.search(data)) else float("inf"))


def join_decisions(data: bytes, name: str) -> tuple[pl.DataFrame, Traffic]:
    """An event for each decision's first pick, any other pick that got feedback, and each own event.

    A first pick with no feedback was shown and ignored, and gets 0. A decision with a propensity for
    each pick is a slate, and all its picks were shown.
    """
    rows, broken = _lines(data)
    kind = rows["kind"].drop_nulls().last()
    erased = rows.filter(type="forget").group_by("user").agg(erased=pl.col("time").max())
    rows = rows.join(erased, "user", "left", maintain_order="left")
    rows = rows.with_columns(user=_OWNER, anonymous=pl.col("user").is_null())
    gone = rows.filter(pl.col("time") <= pl.col("erased"))
    rows = rows.filter(~pl.col("decision").is_in(gone["decision"].implode()).fill_null(False))
    rows = rows.filter((pl.col("time") > pl.col("erased")).fill_null(True))
    off_scale = (pl.col("feedback").abs() > 1).fill_null(False) & pl.lit(kind == "click")
    strange, rows = len(rows.filter(off_scale)), rows.filter(~off_scale)

    decisions, answers = rows.filter(type="decision"), _answers(rows, kind == "rating")
    picks = _picks(decisions, answers)
    unmatched = answers.join(picks, ["decision", "item"], "anti")
    late = unmatched.join(decisions, "decision", "anti").drop_nulls("shown_at")
    counts = {
        "cut-off lines": broken,
        "feedbacks that match no pick": len(unmatched) - len(late),
        "feedbacks that are neither a click nor none": strange,
    }
    if skipped := [f"{count:,} {what}" for what, count in counts.items() if count]:
        logger.warning(f"{name}: skipped {', '.join(skipped)}.")

    events = _with_own_events(picks, rows)
    sums = picks.group_by("decision").agg(pl.col("feedback", "click").sum())
    answered = [events.drop_nulls("feedback"), late.rename({"shown_at": "time"})]
    traffic = Traffic(
        decisions.select(_ABOUT_A_DECISION.split())
        .join(sums, "decision", "left", maintain_order="left")
        .with_columns(clicked=pl.col("click") > 0)
        .drop("click"),
        pl.concat(answered, how="diagonal").select(
            "user",
            "item",
            "time",
            "feedback",
            "replaces",
            "number",
            to_pick=pl.col("decision").is_not_null(),
        ),
        dict(erased.rows()),
        rows.filter(type="items")["time", "cells"],
    )
    events = events.filter(pl.col("recommended") | (pl.col("feedback") != 0))
    return _table(events, FEEDBACK_NAMES.get(str(kind), "click")), traffic


def _lines(data: bytes) -> tuple[pl.DataFrame, int]:
    """The whole lines in time order, and how many others there are."""
    lines = pl.Series(data.decode(errors="replace").split("\n")).str.strip_chars()
    whole = lines.filter(lines.str.json_path_match("$.type").is_not_null())
    rows = whole.str.json_decode(_FIELDS).struct.unnest()
    rows = rows.with_columns(request=whole.str.json_path_match("$.request"))
    # In early logs a feedback has no time.
    rows = rows.sort(pl.col("time").forward_fill(), maintain_order=True)
    return rows, int((lines != "").sum()) - len(whole)


def _answers(rows: pl.DataFrame, of_ratings: bool) -> pl.DataFrame:
    """One for each pick, by the rule of `server.feedback_scale.FeedbackScale.combined`."""
    feedback, number = pl.col("feedback"), pl.col("event").is_null()
    replaces = number | (feedback <= 0)
    run = replaces.cum_sum()
    latest = feedback.filter(run == run.max())
    total = pl.when(latest.max() > 0).then(latest.filter(latest > 0).unique().sum())
    rating = feedback.filter(number).last() if of_ratings else pl.lit(None, pl.Float64)
    return (
        rows.filter(type="feedback")
        .group_by("decision", "item")
        .agg(
            pl.coalesce(pl.when(rating != 0).then(rating), total, feedback.last()).alias(
                "feedback"
            ),
            pl.col("shown_at").max(),
            replaces=replaces.any(),
            number=(number & (feedback != 0)).any(),
        )
    )


def _picks(decisions: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """Those that were shown or answered."""
    place, in_slate = pl.col("place"), pl.col("propensities").is_not_null()
    chance = pl.col("propensities").list.get("place", null_on_oob=True)
    picks = (
        decisions.select("decision", "user", "episode", "time", "context", "^propensit.*$", "items")
        .with_columns(place=pl.int_ranges(pl.col("items").list.len()))
        .explode("items", "place")
        .rename({"items": "item"})
        .drop_nulls("item")
        .join(answers, ["decision", "item"], "left", maintain_order="left")
    )
    return picks.with_columns(
        # Any other pick is in the log only because it was taken, so it counts as an own choice.
        recommended=(place == 0) | in_slate,
        propensity=pl.coalesce(chance, pl.when(place == 0).then("propensity")),
        in_slate=in_slate,
        click=pl.col("feedback").fill_null(0).gt(0).cast(pl.Float64),
    ).filter(pl.col("recommended") | pl.col("feedback").is_not_null())


def _with_own_events(picks: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """One that names no episode is in that of its user's last event, unless a pause parts them."""
    own = rows.filter(type="event").unique(["user", "id"], keep="first", maintain_order=True)
    if own.is_empty():
        return picks
    own = own.select(
        *("user", "episode", "item", "feedback"),
        time="happened_at",
        recommended=False,
        replaces=True,
        number=pl.col("event").is_null(),
        click=pl.col("feedback").gt(0).cast(pl.Float64),
    )
    events = pl.concat([picks, own], how="diagonal").sort("time", maintain_order=True)
    opens = (pl.col("time").diff() >= PAUSE) | pl.any_horizontal(
        pl.col("episode", "decision").is_not_null()
    )
    events = events.with_columns(run=opens.fill_null(True).cum_sum().over("user"))
    return events.with_columns(pl.col("episode").first().over("user", "run"))


def _table(events: pl.DataFrame, column: str) -> pl.DataFrame:
    """With the columns of a log. Beside ratings, `click` says which picks were taken at all."""
    slates = {"slate": pl.col("decision"), "position": pl.col("place") + 1}
    found = events.select(
        "user",
        "item",
        pl.col("feedback").fill_null(0).alias(column),
        "time",
        "episode",
        "propensity",
        *["click"] * (column == "rating"),
        *["recommended"] * (not events["recommended"].all()),
        **(slates if events["in_slate"].any() else {}),
    )
    names = events["context"].explode().struct.field("name").drop_nulls()
    entry = pl.element().struct
    return found.with_columns(
        events["context"]
        .list.eval(entry.field("value").filter(entry.field("name") == name))
        .list.first()
        .alias(name)
        for name in names.unique(maintain_order=True)
        if name not in found
    )
