"""Lists of the items that were shown: read them, and turn each into a slate with its clicks."""

from dataclasses import replace

import polars as pl

from longplay.datasets.columns.cells import as_lists, read_ids
from longplay.datasets.columns.item_lists import ids_in_lists
from longplay.datasets.columns.missing import blanked
from longplay.datasets.columns.roles import fold
from longplay.datasets.columns.slates import MOST_POSITIONS
from longplay.datasets.columns.times import SECOND
from longplay.datasets.files.table import Table
from longplay.errors import LongplayError

#: How long after a list was shown an event may still be an answer to it, if no id joins the two.
_ANSWER_WITHIN = 20 * 60 * SECOND


def read_shown(table: Table, column: str) -> pl.Series:
    """Lists of ids, from real lists or from text such as `a|b` or `["a", "b"]`. None is empty."""
    cells = table.frame[column]
    cells = cells if cells.dtype.is_nested() else as_lists(blanked(read_ids(table, column)))
    if (lists := ids_in_lists(cells)) is None:
        raise LongplayError(
            f"{table.name}: the lists in column {column!r} hold no item ids. Name another column "
            "with --columns shown=NAME, or give --columns shown=none."
        )
    lists = lists.list.eval(pl.element().filter(pl.element() != ""))
    table.refuse(column, lists.list.len() > MOST_POSITIONS, f"has over {MOST_POSITIONS:,} items.")
    return pl.select(pl.when(lists.list.len() > 0).then(lists)).to_series()


def holds_lists(table: Table, column: str, item: str) -> bool:
    """Whether it lists items, since a column named `impressions` may as well count them."""
    if table.frame[column].dtype.is_nested():
        return ids_in_lists(table.frame[column]) is not None
    sample = replace(table, frame=table.frame.drop_nulls(column).head(1000))
    if read_ids(sample, column).str.contains(r"\||^\[").any():
        return True
    rows = pl.DataFrame({"shown": read_shown(sample, column), "item": read_ids(sample, item)})
    among = pl.col("shown").list.contains(pl.col("item")) & (pl.col("shown").list.len() > 1)
    return bool(rows.select(among.sum() > pl.len() / 2).item())


def with_ranking_ids(table: Table, roles: dict[str, str]) -> tuple[Table, dict[str, str]]:
    """Where a click names its ranking by that row's `id`, give the ranking the same slate id."""
    columns = {fold(column): column for column in table.columns}
    slate = roles.get("slate", columns.get("ranking"))
    if slate is None or "id" not in columns or columns["id"] == slate:
        return table, roles
    is_ranking = read_shown(table, roles["shown"]).is_not_null()
    own = pl.when(is_ranking).then(read_ids(table, columns["id"]))
    named = blanked(read_ids(table, slate))
    if "slate" not in roles and not named.is_in(pl.select(own).to_series().implode()).any():
        return table, roles
    frame = table.frame.with_columns(pl.coalesce(named, own).alias(slate))
    return replace(table, frame=frame), roles | {"slate": slate}


def with_shown_rows(events: pl.DataFrame) -> pl.DataFrame:
    """Add a row with no feedback for each item that was shown, in the slate of its list's events."""
    owner = [name for name in ("user", "episode") if name in events]
    listed, named = pl.col("shown").is_not_null(), "slate" in events
    events = events.drop("position", strict=False).with_row_index("row")
    if "feedback" not in events:
        events = events.with_columns(feedback=1.0)
    numbers = pl.when(listed).then(pl.format("list {}", _list_numbers(events, owner)))
    events = events.with_columns(slate=pl.coalesce("slate", numbers) if named else numbers)
    if named:  # a click may leave it to its ranking to say whose it is
        alone = pl.col("slate").is_not_null() & (listed.sum().over("slate") == 1)
        for name in owner:
            of_ranking = pl.col(name).filter(listed).first().over("slate")
            events = events.with_columns(pl.col(name).fill_null(pl.when(alone).then(of_ranking)))
    lists = events.filter(listed).unique(
        [*owner, "slate", "shown"], keep="first", maintain_order=True
    )
    # A list that leaves out the row's own item does not say which positions the others had.
    whole = pl.col("item").is_null() | pl.col("shown").list.contains(pl.col("item"))
    shown = (
        lists.with_columns(
            whole=whole, item="shown", position=pl.int_ranges(pl.col("shown").list.len())
        )
        .drop("shown", "propensity", "basket", strict=False)
        .explode("item", "position")
        .with_columns(
            pl.col("^feedback$").fill_null(0) * 0,
            pl.col("^goal$") * 0,
            position=pl.when("whole").then("position").cast(pl.Int16),
        )
        .drop("whole")
    )
    own = events.filter(~listed | pl.col("item").is_not_null()).drop("shown")
    if not named and owner and "time" in events:
        own = _with_latest_list(own, shown, owner[0])
    return pl.concat([shown, own], how="diagonal").sort("row", maintain_order=True).drop("row")


def _list_numbers(events: pl.DataFrame, owner: list[str]) -> pl.Series:
    """A number for each showing. A click and a purchase that carry the same list share one."""
    if not owner:
        return events["row"]
    # With no times, only rows that follow one another do.
    time = (
        pl.col("time") if "time" in events else pl.col("row").cast(pl.Int64) * (_ANSWER_WITHIN // 2)
    )
    keys = events.select(
        *owner, time.alias("time"), "row", "item", shown=pl.col("shown").list.join("\0")
    )
    keys = keys.sort(*owner, "shown", "time", "row")
    same = pl.all_horizontal(
        *(pl.col(name).eq_missing(pl.col(name).shift()) for name in (*owner, "shown")),
        pl.any_horizontal(pl.col(owner).is_not_null()),
        pl.col("time").diff() < _ANSWER_WITHIN,
        pl.col("item").is_not_null(),
    )
    first = pl.when(~same.fill_null(False)).then("row").forward_fill()
    return keys.select("row", number=first).sort("row")["number"]


def _with_latest_list(own: pl.DataFrame, shown: pl.DataFrame, owner: str) -> pl.DataFrame:
    """Put each event that has no list in the last one that had just shown its item to its user."""
    keys = [owner, "item", "time"]
    answers = own.select("row", *keys).drop_nulls().sort("time")
    showings = shown.select(*keys, latest="slate").drop_nulls().sort("time", maintain_order=True)
    latest = answers.join_asof(
        showings, on="time", by=[owner, "item"], tolerance=_ANSWER_WITHIN, check_sortedness=False
    )
    joined = own.join(latest.select("row", "latest"), "row", "left", maintain_order="left")
    return joined.with_columns(slate=pl.coalesce("slate", "latest")).drop("latest")
