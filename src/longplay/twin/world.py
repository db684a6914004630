"""A twin as a world: to test policies in, to wrap for Gymnasium, and to save."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import torch

from longplay.compiled import uniforms
from longplay.datasets.files.output import PathLike
from longplay.errors import LongplayError
from longplay.mdp.fit import FitOptions
from longplay.mdp.histories import Histories
from longplay.mdp.items import ItemInfo
from longplay.mdp.policy import Domain
from longplay.mdp.rules import Rules
from longplay.mdp.trajectories import Trajectories
from longplay.storage.model_file import (
    nested,
    pack_text,
    read_file,
    section,
    unpack_text,
    write_file,
)
from longplay.twin.traces import Traces
from longplay.twin.twin import Twin, TwinConfig, Users
from longplay.worlds.protocol import Outcome

Visits = tuple[np.ndarray, ...]


@dataclass
class TwinWorld:
    """Each episode draws a hidden user from what one of the log's histories tells, and keeps it."""

    twin: Twin
    histories: Histories
    user_ids: pl.Series

    def __post_init__(self) -> None:
        self.n_users, self.n_items = len(self.histories), self.twin.domain.n_items
        self.item_ids = self.twin.domain.item_ids
        self.slate_size = len(self.twin.domain.rules.slate)

    def visit(self, users: np.ndarray, keys: np.ndarray) -> Visits:
        parts = self._users.draw(users, keys), *self.twin.fresh(len(users))
        return keys.copy(), np.zeros(len(keys), np.int64), *(part.numpy() for part in parts)

    def step(self, visits: Visits, rows: np.ndarray, items: np.ndarray) -> Outcome:
        keys, steps, *held = (part[rows] for part in visits)
        if not len(rows):
            return Outcome(np.zeros(items.shape), np.zeros(0, bool), np.zeros(0, bool))
        hidden, *traces = map(torch.from_numpy, held)
        draws = self.slate_size + 1  # one for each place, and one for leaving
        used = hidden.shape[1] + draws * steps[:, None]
        random_draws = uniforms(keys[:, None], used + np.arange(draws))
        slates = items.reshape(len(rows), self.slate_size)
        answer = self.twin.answer(hidden, Traces(*traces), slates, random_draws[:, :-1])
        visits[1][rows] += 1
        for old, new in zip(visits[3:], answer.traces, strict=True):
            old[rows] = new.numpy()
        left = random_draws[:, -1] < answer.hazard
        return Outcome(
            answer.feedback.reshape(items.shape), left, ~left & (steps + 1 >= self.twin.horizon)
        )

    def save(self, path: PathLike) -> None:
        domain = self.twin.domain
        record = {
            "task": "twin",
            "settings": self.twin.config.model_dump(mode="json"),
            "rules": domain.rules.model_dump(mode="json"),
            "n_users": domain.n_users,
        }
        held = {name: getattr(self.histories, name) for name in Histories.__dataclass_fields__}
        fields = {name: array for name, array in held.items() if array is not None}
        ids = {"item_ids": pack_text(self.item_ids), "user_ids": pack_text(self.user_ids)}
        parts = nested("twin", self.twin.to_arrays()) | nested("items", domain.items.to_arrays())
        write_file(path, record, ids | parts | nested("histories", fields))

    @classmethod
    def load(cls, path: PathLike, device: str = "auto") -> TwinWorld:
        record, arrays = read_file(path)
        if record.get("task") != "twin":
            raise LongplayError(
                f"{path} is a model, not a twin. `compare` saves one as twin.longplay."
            )
        items, info = (
            unpack_text(arrays["item_ids"]),
            ItemInfo.from_arrays(section("items", arrays)),
        )
        domain = Domain(len(items), record["n_users"], Rules(**record["rules"]), info, items)
        histories, settings = Histories(**section("histories", arrays)), record["settings"]
        if weights := section("twin", arrays):
            twin = Twin.from_arrays(weights, domain, TwinConfig.parse(settings), device)
        else:
            train = _as_ended(histories, domain.rules)
            twin = Twin.fit(domain, train, FitOptions(device=device), settings)
        return cls(twin, histories, unpack_text(arrays["user_ids"]))

    @cached_property
    def _users(self) -> Users:
        return self.twin.users(self.histories)


def _as_ended(histories: Histories, rules: Rules) -> Trajectories:
    """A file does not say which episodes were cut short, and few are."""
    ended = np.append(histories.starts[1:], True) & (rules.episode != "user")
    liked = rules.feedback.liked(histories.feedback)
    return Trajectories(histories, rules.feedback, liked, ended, own=histories.own)
