"""Read the lists that an earlier stage hands to a re-ranker."""

from dataclasses import dataclass

import polars as pl

from longplay.datasets.columns.cells import read_ids, read_numbers
from longplay.datasets.columns.roles import LOG_ROLES, Spellings, find_roles, require
from longplay.datasets.files.options import Reading, open_table
from longplay.datasets.files.sources import Source
from longplay.datasets.ids import IdMap
from longplay.errors import LongplayError

_ROLES: Spellings = {
    **{role: LOG_ROLES[role] for role in ("user", "item", "slate", "episode")},
    "score": ("score", "prediction relevance rankerscore modelscore currentscore"),
    "rank": LOG_ROLES["position"],
}


@dataclass(frozen=True)
class CandidateTable:
    name: str
    #: One row for each list: its `user`, its `slate`, or both.
    lists: pl.DataFrame
    #: One row for each candidate: its `list`'s number, its `item`, and any `score`.
    rows: pl.DataFrame

    @property
    def by_slate(self) -> bool:
        return "slate" in self.lists

    def lists_of(self, events: pl.DataFrame) -> pl.Series:
        """The number of each event's list, or -1."""
        keys = [key for key in self.lists.columns if key in events]
        if self.by_slate and "slate" not in keys:
            raise LongplayError(
                f"{self.name} has a list for each slate, and the log has no slate column. "
                "Name it with --columns slate=NAME, or give a list for each user."
            )
        numbered = self.lists.with_row_index("list_id")
        list_id = events.select(keys).join(numbered, keys, "left", maintain_order="left")["list_id"]
        if not list_id.count():
            raise self.unmatched(events[keys[-1]].drop_nulls()[0], keys[-1])
        return list_id.cast(pl.Int32).fill_null(-1)

    def unmatched(self, known: str, key: str) -> LongplayError:
        return LongplayError(
            f"The candidates match no {key}: {self.name} has {self.lists[key][0]!r}, and the log "
            f"has {known!r}. Ids are text, so they must be written alike."
        )


def read_candidates(source: Source | CandidateTable, columns: dict[str, str]) -> CandidateTable:
    """`columns` are the log's, whose names the table may share. A rank stands in for a score."""
    if isinstance(source, CandidateTable):
        return source
    table = open_table(source, _ROLES, Reading(), columns.values())
    if table.has_header:
        roles = find_roles(table, _ROLES, {}, {r: c for r, c in columns.items() if r in _ROLES})
    else:
        roles = dict(zip(("user", "item", "score"), table.columns, strict=False))
    if "episode" in roles:  # where sessions stand for users
        roles.setdefault("user", roles["episode"])
    keys = [key for key in ("user", "slate") if key in roles]
    require(table, roles, "item", *([] if keys else ["user"]), remedy="Rename it to that.")
    found = {role: read_ids(table, roles[role]) for role in (*keys, "item")}
    if "score" in roles:
        found["score"] = read_numbers(table, roles["score"])
    elif "rank" in roles:
        found["score"] = -read_numbers(table, roles["rank"])
    rows = pl.DataFrame(found).drop_nulls([*keys, "item"])
    if rows.is_empty():
        raise LongplayError(f"{table.name} has no candidates.")
    key = rows.select(pl.concat_str(keys, separator="\0")).to_series()
    rows = rows.with_columns(list=IdMap(key).indices(key))
    lists = rows.filter(pl.col("list").is_first_distinct()).select(keys)
    return CandidateTable(table.name, lists, rows.drop(keys))
