"""A log: one row per event, in time order, with raw ids."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, cast

import polars as pl

from longplay.datasets.catalogue import Catalogue
from longplay.datasets.columns.roles import last_name
from longplay.datasets.files.decisions import Traffic
from longplay.datasets.files.options import Reading
from longplay.datasets.ids import Ids, id_series
from longplay.errors import LongplayError

UserKind = Literal["user", "session", "row"]


@dataclass(frozen=True)
class Log:
    """Events with a `user` and an `item`, any other roles, and any `context:` columns.

    Ids are text and times are nanoseconds since 1970. Events with equal times keep their order.
    A slate's rows are adjacent, and positions count from 0. Rows with one `basket` were chosen
    together, in no order. `goal` is a struct, with a field for each part of a compound goal.
    In a server's log, `passed_over` marks the picks that were not taken.
    """

    events: pl.DataFrame
    #: The source column of each role.
    columns: dict[str, str] = field(default_factory=dict)
    #: How many rows were left out, by reason.
    skipped: dict[str, int] = field(default_factory=dict)
    #: How many rows were folded into another of the same slate and item.
    folded: int = 0
    ignored: tuple[str, ...] = ()
    name: str = "The log"
    reading: Reading = field(default_factory=Reading)
    #: What stands for a user: in a log that names none, each session, or each row.
    user_is: UserKind = "user"
    zero_is_ignored: bool = False
    #: Whether the feedback is the weights of named events, such as `view` and `purchase`.
    named_events: bool = False
    #: Until the log is `complete`: which rows repeat an earlier one exactly.
    copies: pl.Series | None = None
    catalogue: Catalogue | None = None
    #: `user`, `item`, `tag`, `weight`, `time`.
    tags: pl.DataFrame | None = None
    #: `user`, and a `user:` column for each attribute.
    attributes: pl.DataFrame | None = None
    #: What else a server's log holds.
    traffic: Traffic | None = None
    #: Users whose events, up to a time, a model that goes on with this log is to drop.
    forgotten: dict[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.events)

    def has(self, role: str) -> bool:
        return role in self.events.columns

    @property
    def goal(self) -> tuple[str, ...]:
        """The names of its parts."""
        return tuple(self.events["goal"].struct.fields) if self.has("goal") else ()

    @property
    def feedback_name(self) -> str | None:
        """A name that tells what kind of feedback this is, whatever the file calls its column."""
        if not self.has("feedback"):
            return None
        return "event" if self.named_events else last_name(self.columns.get("feedback", "feedback"))

    @property
    def last_time(self) -> int | None:
        return cast(int, self.events["time"].max()) if self.has("time") else None

    def in_time_order(self) -> Log:
        if not self.has("time") or self.events["time"].is_sorted():
            return self
        return replace(self, events=self.events.rechunk().sort("time", maintain_order=True))


def forgetting(log: Log, users: Ids) -> Log:
    """Without these users, whom a model that goes on with it is to drop as well."""
    ids = id_series(users)

    def others(table: pl.DataFrame | None) -> Any:
        is_named = pl.col("user").is_in(ids.implode()).fill_null(False)
        return None if table is None else table.filter(~is_named)

    tables = {name: others(getattr(log, name)) for name in ("events", "tags", "attributes")}
    traffic = log.traffic and replace(log.traffic, answers=others(log.traffic.answers))
    forgotten = log.forgotten | dict.fromkeys(ids, 2**63 - 1)
    return replace(log, **tables, traffic=traffic, forgotten=forgotten)


def k_core(log: Log, least: int) -> Log:
    """Drop users and items with fewer than `least` events, until none is left to drop."""
    events = log.events
    enough = (pl.len().over("user") >= least) & (pl.len().over("item") >= least)
    while len(kept := events.filter(enough)) < len(events):
        events = kept
    if events.is_empty():
        raise LongplayError(f"No events are left by --min-events {least}. Lower it.")
    dropped = {f"fewer than {least} events": len(log) - len(events)}
    return replace(log, events=events, skipped=log.skipped | dropped)
