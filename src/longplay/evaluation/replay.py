"""Ask a model the requests that a server logged, each with its own history and rules."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import from_json

from longplay.datasets.item_columns import with_cells
from longplay.errors import logger
from longplay.evaluation.metrics.intervals import Draws
from longplay.mdp.histories import Histories
from longplay.mdp.policy import Policy, batches
from longplay.model.recommender import Recommender
from longplay.model.requests import Request
from longplay.selection.choices import Choices
from longplay.selection.rules import build_rules
from longplay.selection.rules.item_table import ItemTable
from longplay.selection.selector import Selector

#: Events, the scores and the choices just before each, and the selector that picks among those.
Batch = tuple[np.ndarray, np.ndarray, Choices, Selector]

_EARLY = (
    "The server that wrote this log did not record its requests' histories, candidates or rules"
)
_TOGETHER = 256  # requests
_MOST_CHANCE = 1.5  # 1, and room for a server that was restarted with another --explore


@dataclass(frozen=True)
class Replay:
    """What a model was told at a decision is not its user's logged past: the server knew less than
    that, or was told more."""

    model: Recommender
    decisions: pl.DataFrame
    #: For each event of the trajectories, its row of `decisions`, or -1.
    decision: np.ndarray
    #: `Traffic.item_changes`.
    item_changes: pl.DataFrame

    def along(self, policy: Policy, selector: Selector, events: np.ndarray) -> Iterator[Batch]:
        """As `Selector.along`, for events that each have a decision."""
        numbers, row = np.unique(self.decision[events], return_inverse=True)
        changed_at, table_after = self.item_changes["time"].to_numpy(), lru_cache(8)(self._table)
        for batch in batches(len(numbers), selector.n_items, _TOGETHER):
            asked = list(map(self._request, self.decisions[numbers[batch]].iter_rows(named=True)))
            each = [self.model.users.of_request(request) for request, _ in asked]
            histories = Histories.joined(each, own=not self.model.card.rules.recommended)
            scores = policy.scores(policy.start(self.model.as_seen(histories)))
            inside = np.flatnonzero((row >= batch.start) & (row < batch.stop))
            changes = np.searchsorted(changed_at, self.decisions["time"].gather(numbers[batch]))
            names = [
                repr(rules and (rules, n)) for (_, rules), n in zip(asked, changes, strict=True)
            ]
            _, firsts, group = np.unique(names, return_index=True, return_inverse=True)
            for number, first in enumerate(firsts):
                values = asked[first][1]
                own = build_rules(values, table_after(changes[first])) if values else ()
                ruled = replace(selector, rules=self.model.selector().rules + own)
                alike = inside[group[row[inside] - batch.start] == number]
                rows = row[alike] - batch.start
                yield events[alike], scores[rows], ruled.choices(histories[rows]), ruled

    def checked(self, estimates: dict[str, Draws]) -> dict[str, Draws]:
        """An early log lacks part of each request. Withhold what that spoils, or else say so."""
        if not self.decisions["request"].has_nulls():
            return estimates
        if _hides_state(self.decisions):
            reason = f"{_EARLY}, and its picks show that they had some. Test on newer traffic."
            return dict.fromkeys(estimates, Draws(reason=reason))
        logger.warning(f"{_EARLY}. Its estimates hold only if they had none.")
        return {
            name: replace(d, reason=f"{d.reason} {_EARLY}, which may be why.") if d.reason else d
            for name, d in estimates.items()
        }

    def _table(self, changes: int) -> ItemTable:
        """The model's, after the first few changes that the server was sent."""
        table, cells = self.model.item_table, self.item_changes["cells"].head(changes)
        if not changes:
            return table
        return ItemTable(table.ids, table.size, with_cells(table.cells, cells.explode().to_list()))

    def _request(self, decision: dict[str, Any]) -> tuple[Request, dict[str, Any]]:
        if decision["request"] is None:  # an early log, which has only the context, as text
            record = {"context": {c["name"]: c["value"] for c in decision["context"] or ()}}
        else:
            record = from_json(decision["request"])
        user = None if decision["anonymous"] else decision["user"]
        request = Request.replayed(record, decision["time"], user=user, episode=decision["episode"])
        return self.model.users.readable(request), record.get("rules", {})


def along(
    policy: Policy,
    selector: Selector,
    seen: Histories,
    histories: Histories,
    events: np.ndarray,
    replay: Replay | None,
) -> Iterator[Batch]:
    """Events of a logged decision are replayed. Any other follows its user's logged past."""
    logged = replay.decision[events] >= 0 if replay else np.zeros(len(events), bool)
    if replay and logged.any():
        yield from replay.along(policy, selector, events[logged])
    if not logged.all():
        for batch in selector.along(policy, seen, histories, events[~logged]):
            yield *batch, selector


def _hides_state(decisions: pl.DataFrame) -> bool:
    """Whether requests that an early log shows as alike must have differed.

    The chances of the first picks that one model makes for one request cannot add up to over 1.
    """
    early, user = decisions.filter(pl.col("request").is_null()), pl.when(~pl.col("anonymous"))
    request = pl.struct("model", user.then("user"), "context").hash()
    firsts = early.group_by(request=request, item=pl.col("items").list.first())
    chances = firsts.agg(pl.max("propensity")).group_by("request").agg(pl.sum("propensity"))
    return bool((chances["propensity"] > _MOST_CHANCE).any())
