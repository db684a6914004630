"""Change what a model stores, by a newer log: feedback that came late, and users to forget."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from longplay.datasets.ids import IdMap
from longplay.datasets.log import Log
from longplay.errors import LongplayError, logger
from longplay.model.event_merge import matches
from longplay.model.recommender import Recommender
from longplay.ratings.encoder import RatingLog


def with_later_feedback(stored: pl.DataFrame, model: Recommender, log: Log) -> pl.DataFrame:
    """`stored` are all the model's events, decoded in their order."""
    if "time" not in stored or not log.has("time"):
        return stored
    if log.traffic:
        answers = log.traffic.answers.filter("to_pick")
        return _with_answers(stored, answers, model.card.rules.feedback.kind == "rating")
    # Outside a slate, a view and a purchase at one time are two events, and not a correction.
    is_correctable = log.has("slate") or not log.named_events
    if not (is_correctable and log.has("feedback") and model.users.shared_with(log)):
        return stored
    rows = model.users.rows_of(log)
    columns = [name for name in ("feedback", "goal") if name in stored and log.has(name)]
    later = log.events.select(*columns, row=pl.Series(rows)).filter(rows >= 0)
    numbered = stored.with_columns(row=pl.Series(np.arange(len(stored))))
    return numbered.update(later, on="row").drop("row")


def _with_answers(stored: pl.DataFrame, answers: pl.DataFrame, of_ratings: bool) -> pl.DataFrame:
    """A decision's time, in nanoseconds, tells it from all others."""
    keys, known, answer = ["time", "item"], pl.col("feedback"), pl.col("answer")
    answers = answers.rename({"feedback": "answer"}).unique(keys, keep="last", maintain_order=True)
    raised = pl.when(known == 0).then(answer) if of_ratings else pl.max_horizontal(known, answer)
    found = stored.join(answers.drop("user"), keys, "left", maintain_order="left").with_columns(
        feedback=pl.coalesce(pl.when("replaces").then(answer).otherwise(raised), known)
    )
    if "passed_over" in stored:
        found = found.with_columns(pl.col("passed_over") & (known == 0))
        found = found.with_columns(passed_over=pl.col("passed_over") | answer.eq_missing(0))
    if "recommended" in stored:  # a pick that counted as an own choice, and was taken back
        found = found.filter(pl.col("recommended") | answer.ne_missing(0))
    late = answers.filter(pl.col("user").is_null() & (answer != 0)).join(stored, keys, "anti")
    about = [name for name in ("user", "time", "episode", "part", "codes") if name in stored]
    firsts = stored.join(late, "time", "semi").select(about).unique("time")
    others = late.select(*keys, feedback=answer).join(firsts, "time", maintain_order="left")
    _note_lost(len(late) - len(others))
    if others.is_empty():
        return found.select(stored.columns)
    frames = [found.select(stored.columns), others.with_columns(recommended=False)]
    return pl.concat(frames, how="diagonal").with_columns(pl.col("recommended").fill_null(True))


def real_ratings(log: Log) -> Log:
    """Of a server's log, only what was rated: no click, and no pick that was passed over."""
    if not log.traffic:
        return log
    rated = log.traffic.answers.filter("number").sort("time", maintain_order=True)
    _note_lost(rated["user"].null_count())
    events = rated.drop_nulls("user").select("user", "item", "feedback", "time")
    return replace(log, events=events, zero_is_ignored=False)


def without_corrected(held: RatingLog, log: Log) -> RatingLog:
    """Without the ratings that a server's log gives again, perhaps with another value."""
    if not (log.traffic and held.timed):
        return held
    stored, given = held.events, log.events
    rows = matches(
        (stored.user, held.users.indices(given["user"])),
        (stored.item, held.items.indices(given["item"])),
        (stored.time, given["time"].to_numpy()),
    )
    return replace(held, events=stored[~np.isin(np.arange(len(stored)), rows)])


def recommender_without(model: Recommender, forgotten: Mapping[str, int]) -> Recommender:
    """Without these users' events and attributes, to be fitted again."""
    if not forgotten:
        return model
    events, attributes = model.events, model.attributes
    gone = _erased(events.users, events.user, events.time, forgotten)
    if attributes is not None:
        attributes = attributes.filter(~pl.col("user").is_in(list(forgotten)))
    return replace(model, events=events.keep(~gone[events.user]), attributes=attributes)


def ratings_without(held: RatingLog, forgotten: Mapping[str, int]) -> RatingLog:
    if not forgotten:
        return held
    gone = _erased(held.users, held.events.user, held.events.time, forgotten)
    events, renumbered = held.events[~gone[held.events.user]], (~gone).cumsum(dtype=np.int32) - 1
    tags = held.labels.rows.filter(~pl.col("user").is_in(list(forgotten)).fill_null(False))
    return replace(
        held,
        users=IdMap(held.users.ids.filter(~gone)),
        events=replace(events, user=renumbered[events.user]),
        labels=replace(held.labels, rows=tags),
    )


def _erased(
    users: IdMap, user: np.ndarray, time: np.ndarray | None, forgotten: Mapping[str, int]
) -> np.ndarray:
    """(users,) who goes. One who was erased before all their stored events has come back since."""
    index, until = users.indices(forgotten), np.full(len(users) + 1, np.iinfo(np.int64).min)
    until[index] = list(forgotten.values())
    gone = np.bincount(user, (0 if time is None else time) <= until[user], len(users)) > 0
    if gone[user].all():
        raise LongplayError("That would forget every user of the model. Train a new one instead.")
    logger.info(f"Forgetting {gone.sum():,} of the model's users, of {len(forgotten):,} named.")
    return gone


def _note_lost(count: int) -> None:
    if count:
        logger.warning(
            f"{count:,} feedbacks are for decisions in an earlier log, which the model does not "
            "hold. To keep them, give both logs, as a folder or a glob."
        )
