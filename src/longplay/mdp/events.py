"""A log in integers: grouped by user, with the maps back to raw ids."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from longplay.datasets.columns.slates import leads
from longplay.datasets.columns.threads import per_column
from longplay.datasets.ids import IdMap
from longplay.mdp.histories import changes, offsets_of, ranges
from longplay.storage.model_file import Arrays, pack_text, unpack_text

_ID_MAPS = ("users", "items", "sessions")
#: Each field that has an entry for each event, and its value where a log does not say.
_BLANKS = {
    **{"item": -1, "feedback": 1, "part": 0, "time": 0, "session": -1, "propensity": np.nan},
    **{"leads": True, "position": -1, "own": False, "contexts": 0, "outcomes": 0, "list_ids": -1},
    "passed_over": False,
}


@dataclass(frozen=True)
class Events:
    """User `u` has the events `offsets[u]:offsets[u + 1]`, in the log's order."""

    users: IdMap
    items: IdMap
    sessions: IdMap
    offsets: np.ndarray
    item: np.ndarray
    feedback: np.ndarray  # 1 where the log has none
    part: np.ndarray  # TRAIN, VALID or TEST
    time: np.ndarray | None = None
    session: np.ndarray | None = None  # -1 where the log names none
    propensity: np.ndarray | None = None
    leads: np.ndarray | None = None  # whether the event is its slate's first, or in none
    position: np.ndarray | None = None  # from 0; -1 where the log gives none
    own: np.ndarray | None = None  # whether the user chose it themselves
    contexts: np.ndarray | None = None  # (N, features)
    outcomes: np.ndarray | None = None  # (N, the goal's parts)
    list_ids: np.ndarray | None = None  # its list of candidates, or -1
    passed_over: np.ndarray | None = None  # whether our own server showed it, in vain

    @classmethod
    def encode(
        cls,
        frame: pl.DataFrame,
        part: np.ndarray,
        items: IdMap | None = None,
        users: IdMap | None = None,
    ) -> Events:
        """Number ids by first appearance, so that those of the training part come first."""
        maps, size = (users or IdMap(), items or IdMap()), len(frame)
        (users, user), (items, item) = per_column(IdMap.meet, size, maps, frame["user", "item"])
        found, sessions = _plain_columns(frame) | {"item": item, "part": part}, IdMap()
        if "episode" in frame:
            sessions, found["session"] = sessions.meet(frame["episode"])
        rows = pl.DataFrame({"user": user}).with_row_index()
        index = rows.sort("user", maintain_order=True)["index"].to_numpy()
        taken = per_column(lambda values: values.take(index, 0), size, found.values())
        columns = dict(zip(found, taken, strict=True))
        if "slate" in frame:
            keys = frame.select(pl.selectors.by_name("user", "episode", "slate", require_all=False))
            first = keys[index].select(leads(keys)).to_series().to_numpy()
            columns |= {} if first.all() else {"leads": first}
        offsets = offsets_of(np.bincount(user, minlength=len(users)))
        return cls(users, items, sessions, offsets, **columns)

    def decode(self, users: np.ndarray, goal: Iterable[str] = ()) -> pl.DataFrame:
        """The events of these users, with raw ids again. `goal` names the outcomes' columns."""
        index = ranges(self.offsets[users], self.offsets[users + 1])
        columns = {
            "user": self.users.ids.gather(np.repeat(users, self.lengths[users])),
            "item": self.items.ids.gather(self.item[index]),
            "feedback": pl.Series(self.feedback[index], dtype=pl.Float64),
            "part": pl.Series(self.part[index]),
        }
        if self.time is not None:
            columns["time"] = pl.Series(self.time[index])
        if self.session is not None:
            sessions = pl.Series(self.session[index]).replace(-1, None)
            columns["episode"] = self.sessions.ids.gather(sessions)
        if self.leads is not None:
            columns["slate"] = pl.Series(self.leads[index].cumsum())
        if self.position is not None:
            columns["position"] = pl.Series(self.position[index]).replace(-1, None)
        if self.own is not None:
            columns["recommended"] = pl.Series(~self.own[index])
        if self.passed_over is not None:
            columns["passed_over"] = pl.Series(self.passed_over[index])
        if self.propensity is not None:
            columns["propensity"] = pl.Series(self.propensity[index], dtype=pl.Float64)
        if self.contexts is not None:
            columns["codes"] = pl.Series(self.contexts[index])
        if self.outcomes is not None and goal:
            parts = pl.DataFrame(self.outcomes[index], list(goal), orient="row")
            columns["goal"] = parts.cast(pl.Float64).to_struct()
        return pl.DataFrame(columns)

    def __len__(self) -> int:
        return len(self.item)

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def user(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.users), dtype=np.int32), self.lengths)

    def keep(self, mask: np.ndarray) -> Events:
        if mask.all():
            return self
        kept = self._at(mask, offsets_of(mask)[self.offsets])
        leads = None if self.leads is None else changes(self.leads.cumsum()[mask])
        return replace(kept, leads=leads)

    def of_users(self, users: IdMap, index: np.ndarray) -> Events:
        """Those of `users`, who have this `index` here, or -1."""
        begin, end = (self.offsets[index + side] * (index >= 0) for side in (0, 1))
        return replace(self._at(ranges(begin, end), offsets_of(end - begin)), users=users)

    def followed_by(self, new: Events) -> Events:
        """Each user's events, and then their `new` ones. Both must number all ids alike."""
        order = np.argsort(np.concatenate([self.user, new.user]), kind="stable")
        older, newer, columns = self._columns(), new._columns(), dict[str, Any]()
        for name, like in (newer | older).items():
            both = np.full((len(order), *like.shape[1:]), _BLANKS[name], like.dtype)
            both[: len(self)] = older.get(name, _BLANKS[name])
            both[len(self) :] = newer.get(name, _BLANKS[name])
            columns[name] = both[order]
        return replace(self, offsets=self.offsets + new.offsets, **columns)

    def some_users(self, most: int) -> Events:
        """About `most` events, of users that are evenly spread. All of them, if they are fewer."""
        if (stride := len(self) // most) <= 1:
            return self
        begin, end = self.offsets[:-1], self.offsets[1:]
        end = np.where(np.arange(len(begin)) % stride, begin, end)
        return self._at(ranges(begin, end), offsets_of(end - begin))

    def to_arrays(self) -> Arrays:
        maps = {name: pack_text(getattr(self, name).ids) for name in _ID_MAPS}
        return {"offsets": self.offsets, **maps, **self._columns()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Events:
        maps = {name: IdMap(unpack_text(arrays[name])) for name in _ID_MAPS}
        return cls(**(arrays | maps))  # type: ignore[arg-type]

    def _at(self, index: np.ndarray, offsets: np.ndarray) -> Events:
        columns = {name: array[index] for name, array in self._columns().items()}
        return replace(self, offsets=offsets, **columns)

    def _columns(self) -> Arrays:
        return {name: value for name in _BLANKS if (value := getattr(self, name)) is not None}


def _plain_columns(frame: pl.DataFrame) -> Arrays:
    """The fields of `Events` that are a frame's own numbers, in its order."""

    def column(name: str, dtype: type, blank: int | None = None) -> np.ndarray:
        values = frame[name] if blank is None else frame[name].fill_null(blank)
        return values.to_numpy().astype(dtype, copy=False)

    found = {
        field: column(name, dtype, blank)
        for field, name, dtype, blank in (
            ("feedback", "feedback", np.float32, None),
            ("time", "time", np.int64, None),
            ("propensity", "propensity", np.float32, None),
            ("position", "position", np.int16, -1),
            ("list_ids", "list_id", np.int32, -1),
            ("passed_over", "passed_over", np.bool, False),
        )
        if name in frame
    }
    if "codes" in frame:
        found["contexts"] = column("codes", np.int16)
    if "goal" in frame:
        found["outcomes"] = frame["goal"].struct.unnest().fill_null(0).cast(pl.Float32).to_numpy()
    if "recommended" in frame:
        found["own"] = ~column("recommended", bool, True)
    if "feedback" not in found:
        found["feedback"] = np.ones(len(frame), np.float32)
    return found
