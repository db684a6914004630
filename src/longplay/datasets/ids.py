"""Raw ids to indices and back."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import polars as pl

_SEARCH_COST = 8


class IdMap:
    """Distinct text ids, numbered from 0 in order of first appearance.

    >>> items = IdMap(["007", "7", "007"])
    >>> items.indices(["7", "8"]).tolist()
    [1, -1]
    """

    def __init__(self, ids: Iterable[str] = ()) -> None:
        self.ids = _series(ids).drop_nulls().unique(maintain_order=True)

    def __len__(self) -> int:
        return len(self.ids)

    def extended(self, ids: Iterable[str]) -> IdMap:
        """This map with the new ones among `ids` after its own."""
        return self.meet(ids)[0] if len(ids := _series(ids)) else self

    def meet(self, ids: Iterable[str]) -> tuple[IdMap, np.ndarray]:
        """`extended` by `ids`, and their `indices` there."""
        ids = _series(ids)
        if not len(self):
            return (fresh := IdMap(ids)), fresh.indices(ids)
        indices = self.indices(ids)
        if not len(new := ids.filter(unknown := indices < 0)):
            return self, indices
        whole = IdMap(pl.concat([self.ids, new]))
        indices[unknown] = whole.indices(new)
        return whole, indices

    def indices(self, ids: Iterable[str]) -> np.ndarray:
        """Each id's index, or -1."""
        ids = _series(ids)
        if len(ids) * _SEARCH_COST < len(self):  # a cast goes through the whole map each time
            order, ordered = self._sorted
            places = ordered.search_sorted(ids).to_numpy().clip(max=len(self) - 1)
            return np.where(ordered.gather(places).eq_missing(ids).to_numpy(), order[places], -1)
        codes = ids.cast(self._enum, strict=False).to_physical()
        return codes.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, pl.Series]:
        order = self.ids.arg_sort()
        return order.to_numpy().astype(np.int32), self.ids.gather(order)

    @cached_property
    def _enum(self) -> pl.Enum:
        return pl.Enum(self.ids)


def _series(ids: Iterable[str]) -> pl.Series:
    return pl.Series("id", ids if isinstance(ids, pl.Series) else list(ids), dtype=pl.String)
