"""Whom a request is about, and all that is known of them: history, attributes and context."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import polars as pl

from longplay.datasets.attributes import read_attributes
from longplay.datasets.columns.cells import text_of
from longplay.datasets.columns.completion import complete
from longplay.datasets.columns.roles import fold, parse_pairs
from longplay.datasets.files.sources import Source
from longplay.datasets.log import Log
from longplay.errors import LongplayError, unknown
from longplay.mdp.context import ContextFeature, coded
from longplay.mdp.histories import Histories
from longplay.mdp.trajectories import histories_of
from longplay.model import fitted
from longplay.model.event_merge import join_history, stored_events
from longplay.model.fitted import Ids

if TYPE_CHECKING:
    from longplay.model.recommender import Recommender

logger = logging.getLogger("longplay")

#: One value for each of some columns, as a mapping or as `a=b,c=d`.
Values = Mapping[str, Any] | str


@dataclass(frozen=True)
class Request:
    users: Ids | None = None
    history: Source | None = None
    #: A table of users' attributes, or values for all those asked about. They replace stored ones.
    attributes: Source | Mapping[str, Any] | None = None
    context: Values | None = None

    def resolve(self, model: Recommender) -> tuple[pl.Series, Histories]:
        log = None if self.history is None else model.read(self.history)
        table = None
        if self.attributes is not None and not isinstance(self.attributes, Mapping):
            table = read_attributes(self.attributes, model.card.origin.columns.get("user"))
        if log:
            rows, histories = _after_history(model, log, self.users)
        else:
            users = "anonymous" if self.users is None and log is not None else self.users
            ids = everyone(model, table) if users is None else fitted.id_series(users)
            rows = ids.to_frame("user")
            histories = model.stored(ids).with_open(model.card.rules.repeats == "never")
            cold = ids.filter(histories.lengths == 0)
            for described in (model.attributes, table) if len(cold) else ():
                cold = (
                    cold
                    if described is None
                    else cold.filter(~cold.is_in(described["user"].implode()))
                )
            fitted.note_unknown_users(cold)
        return rows["user"], replace(histories, context=self._codes(model, rows, table))

    def _codes(self, model: Recommender, rows: pl.DataFrame, table: pl.DataFrame | None) -> Any:
        features = model.card.rules.context_features
        if table is not None:
            names = {
                fold(feature.column): feature.column for feature in features if feature.of_user
            }
            kept = {
                column: names[fold(column)] for column in table.columns if fold(column) in names
            }
            if not kept:
                raise _unread("attribute", table.columns[1].partition(":")[2], features)
            table = table.select("user", *kept).rename(kept)
            rows = rows.join(table, "user", "left", maintain_order="left")
        stated = self.attributes if isinstance(self.attributes, Mapping) else {}
        for kind, values in (
            ("attribute", stated),
            ("context", parse_pairs(self.context, "--context")),
        ):
            for name, value in values.items():
                column = next((f.column for f in features if fold(f.name) == fold(name)), None)
                if column is None:
                    raise _unread(kind, name, features)
                rows = rows.with_columns(pl.lit(text_of(value), pl.String).alias(column))
        return coded(features, rows, model.attributes) if features else None


def _unread(kind: str, name: str, features: tuple[ContextFeature, ...]) -> LongplayError:
    if features:
        return unknown(kind, name, [feature.name for feature in features])
    return LongplayError(f"This model reads no {kind}. Train one with --users or --context.")


def everyone(model: Recommender, given: pl.DataFrame | None) -> pl.Series:
    users = model.events.users
    for table in (model.attributes, given):
        users = users if table is None else users.extended(table["user"])
    return users.ids


def _after_history(
    model: Recommender, given: Log, users: Ids | None
) -> tuple[pl.DataFrame, Histories]:
    """Each user with the context of their last event, and their stored and given events."""
    card, feedback = model.card, model.card.rules.feedback
    frame = fitted.with_history_user(given, users)
    usual = feedback.top if feedback.kind == "click" else feedback.mean
    answers = pl.col("feedback") if given.has("feedback") else pl.lit(None, pl.Float64)
    if given.has("slate") and given.has("feedback"):  # no answer to a shown row is no click
        usual = pl.when(pl.col("slate").is_null()).then(usual).otherwise(0)  # type: ignore[assignment]
    frame = frame.with_columns(
        feedback=answers.fill_null(usual),
        time=pl.col("time").forward_fill().backward_fill() if given.has("time") else None,
    )
    log = complete(replace(given, events=frame))
    named = given.has("user") or given.has("episode")
    shared = users is not None or (named and model.shares_users_with(log))
    stored = stored_events(model.events, log.events.head(len(log) * shared))
    events = join_history(stored, log.events, model.events.items)
    index = model.events.items.indices(log.events["item"])
    if strange := int(((index < 0) | (index >= card.n_items)).sum()):
        logger.warning(f"{strange:,} events of the history have items unknown to the model.")
    rows = events.users.ids.to_frame("user")
    if context := [name for name in log.events.columns if name.startswith("context:")]:
        last = log.events.select("user", *context).unique("user", keep="last")
        rows = rows.join(last, "user", "left", maintain_order="left")
    return rows, histories_of(events, card.rules.episode, model.user_indices(rows["user"], shared))
