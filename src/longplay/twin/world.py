"""A twin as a world: to test policies in, to wrap for Gymnasium, and to save."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import torch

from longplay.compiled import uniforms
from longplay.datasets.files.output import PathLike
from longplay.errors import LongplayError
from longplay.learning.network import NetworkState
from longplay.learning.trunk import States
from longplay.mdp.histories import Histories
from longplay.mdp.items import ItemInfo
from longplay.mdp.policy import Domain
from longplay.mdp.rules import Rules
from longplay.storage.model_file import (
    nested,
    pack_text,
    read_file,
    section,
    unpack_text,
    write_file,
)
from longplay.twin.ensemble import MEMBERS, Twin
from longplay.twin.member import MemberConfig
from longplay.worlds.protocol import Outcome

Visits = tuple[np.ndarray, ...]


@dataclass
class TwinWorld:
    """Each episode starts from one of a sample of the log's users, after their history."""

    twin: Twin
    histories: Histories
    user_ids: pl.Series

    def __post_init__(self) -> None:
        self.n_users, self.n_items = len(self.histories), self.twin.domain.n_items
        self.item_ids = self.twin.domain.item_ids
        self.slate_size = len(self.twin.domain.rules.slate)
        self._first: Visits | None = None

    def visit(self, users: np.ndarray, keys: np.ndarray) -> Visits:
        self._first = self._first or _flattened(self.twin.start(self.histories))
        return keys.copy(), np.zeros(len(keys), np.int64), *(part[users] for part in self._first)

    def step(self, visits: Visits, rows: np.ndarray, items: np.ndarray) -> Outcome:
        keys, steps, *held = (part[rows] for part in visits)
        if not len(rows):
            return Outcome(np.zeros(items.shape), np.zeros(0, bool), np.zeros(0, bool))
        state = _rebuilt(held, self.twin.members[0].device)
        slates = items.reshape(len(rows), self.slate_size)
        draws = self.slate_size + 1  # one for each row, and one for leaving
        random_draws = uniforms(keys[:, None], draws * steps[:, None] + np.arange(draws))
        answer = self.twin.answer(
            [own.states for own in state], slates, keys % MEMBERS, random_draws[:, :-1]
        )
        after = steps + 1, *_flattened(self.twin.observe(state, slates, answer.feedback))
        for old, new in zip(visits[1:], after, strict=True):
            old[rows] = new
        left = random_draws[:, -1] < answer.hazard
        return Outcome(
            answer.feedback.reshape(items.shape), left, ~left & (steps + 1 >= self.twin.horizon)
        )

    def save(self, path: PathLike) -> None:
        domain = self.twin.domain
        record = {
            "task": "twin",
            "settings": self.twin.members[0].config.model_dump(mode="json"),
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
        twin = Twin.from_arrays(
            section("twin", arrays), domain, MemberConfig.parse(record["settings"]), device
        )
        return cls(twin, Histories(**section("histories", arrays)), unpack_text(arrays["user_ids"]))


def _flattened(state: list[NetworkState]) -> Visits:
    return tuple(
        part.cpu().numpy()
        for own in state
        for part in (*own.states.parts, own.user, own.context, *own.carry)
    )


def _rebuilt(arrays: list[np.ndarray], device: torch.device) -> list[NetworkState]:
    tensors = [torch.from_numpy(array).to(device) for array in arrays]
    size = len(arrays) // MEMBERS
    groups = (tensors[begin : begin + size] for begin in range(0, len(tensors), size))
    return [NetworkState(States(*group[:4]), group[6:], *group[4:6]) for group in groups]
