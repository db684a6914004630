"""Rows that hold a list of items, as event trackers write them: one row for each item.

A tracker keeps the item in one field for a view and in a list for an order, so all the fields that
name the same thing become one column. A list that was only shown stays a list, in the role `shown`.
"""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from longplay.datasets.columns.cells import as_lists, as_text, as_words, read_ids
from longplay.datasets.columns.event_names import EVENTS, LIST_EVENTS
from longplay.datasets.columns.missing import blanked
from longplay.datasets.columns.roles import (
    EVENT_NAMES,
    LOG_ROLES,
    QUANTITY_NAMES,
    Columns,
    fold,
    last_name,
    nested_names,
)
from longplay.datasets.files.table import Table

#: The name of the column that holds the lists which were shown, where no column of the file does.
SHOWN_ITEMS = "shown items"

_ITEM_NAMES = " ".join(LOG_ROLES["item"]).split()


def with_a_row_for_each_item(
    table: Table, given: Columns, remembered: Columns
) -> tuple[Table, str | None]:
    """The table, and its item column if that was nested.

    `given` are the columns that the user has named, and `remembered` those of an earlier file.
    """
    table = _with_text_lists_read(table)
    frame, stated = table.frame, {**remembered, **given}
    lists = [column for column in table.columns if _is_list(frame[column])]
    if not lists and not any("." in column for column in table.columns):
        return table, None
    shown = {fold(str(stated.get("shown", ""))), *" ".join(LOG_ROLES["shown"]).split()}
    owners = {column: column for column in table.columns if fold(column) not in shown}
    cells = {column: frame[column] for column in owners if column not in lists}
    for column in [column for column in lists if column in owners]:
        fields = _fields(frame[column])
        cells, owners = cells | fields, owners | dict.fromkeys(fields, column)
    if not (sources := _item_sources(cells, owners, str(stated.get("item", "")), "item" in given)):
        return table, None
    name = sources[0]
    single = [as_text(cells[source]) for source in sources if not _is_list(cells[source])]
    nothing = pl.repeat(None, len(frame), dtype=pl.String)
    items = pl.select(pl.coalesce(*single, nothing)).to_series()
    if not (listed := [source for source in sources if _is_list(cells[source])]):
        merged = frame.with_columns(items.alias(name)).drop(sources[1:])
        return (replace(table, frame=merged), name) if "." in sources[-1] else (table, None)

    def from_lists(columns: list[pl.Series]) -> pl.Series:
        filled = (
            pl.when(each.list.len() > 0).then(each.cast(pl.List(pl.String))) for each in columns
        )
        return pl.select(pl.when(items.is_null()).then(pl.coalesce(filled))).to_series()

    many, was_shown = from_lists([cells[source] for source in listed]), _shows_a_list(table, items)
    added = {name: pl.when(~was_shown).then(many).otherwise(None)}
    wanted = {*map(fold, map(str, stated.values()))}
    for field, values in cells.items():  # such as each item's quantity
        beside = owners[field] == owners[listed[0]] and field not in sources
        if beside and (fold(field) in wanted or last_name(field) in QUANTITY_NAMES.split()):
            aligned = pl.lit(values).list.len() == added[name].list.len()
            blanks = added[name].list.eval(pl.when(False).then(pl.element()))
            added[field] = pl.when(aligned).then(values.cast(pl.List(pl.String))).otherwise(blanks)
    frame = frame.drop({owners[source] for source in sources}).with_columns(**added, __item__=items)
    if (was_shown & many.is_not_null()).any():
        frame = frame.with_columns(pl.when(was_shown).then(many).alias(SHOWN_ITEMS))
    frame = frame.explode(list(added), empty_as_null=True, keep_nulls=True)
    frame = frame.with_columns(pl.coalesce("__item__", name).alias(name)).drop("__item__")
    return replace(table, frame=frame), name


def ids_in_lists(lists: pl.Series) -> pl.Series | None:
    """Lists of ids, from lists of ids or of objects that have one."""
    fields = _fields(lists)
    named = (name for name in fields if _thing(name, listed=True) or last_name(name) == "id")
    name = next(named, lists.name)
    return fields[name].cast(pl.List(pl.String)) if name in fields else None


def _is_list(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.List | pl.Array)


def _fields(lists: pl.Series) -> dict[str, pl.Series]:
    """A list of objects as one list for each field, named like `items.item_id`."""
    lists = lists.arr.to_list() if isinstance(lists.dtype, pl.Array) else lists
    inner = lists.dtype.inner  # type: ignore[attr-defined]
    if not isinstance(inner, pl.Struct):
        return {} if inner.is_nested() else {lists.name: lists}
    fields = (
        lists.list.eval(pl.element().struct.field(field.name)).alias(f"{lists.name}.{field.name}")
        for field in inner.fields
    )
    return {name: values for each in fields for name, values in _fields(each).items()}


def _thing(column: str, listed: bool) -> str | None:
    """The usual item name that a column goes by. A list's name is in the plural."""
    names = [fold(column), *nested_names(column)]
    if listed:
        singular = ".".join(part.removesuffix("s") for part in column.split("."))
        names += [fold(singular), *nested_names(singular)]
    return next((name for name in names if name in _ITEM_NAMES), None)


def _item_sources(
    cells: Mapping[str, pl.Series], owners: Mapping[str, str], stated: str, required: bool
) -> list[str]:
    """The item's own column, and then the nested ones that name the same thing."""
    things = {name: thing for name in cells if (thing := _thing(name, _is_list(cells[name])))}

    def preference(name: str) -> tuple[bool, int, bool]:
        nested = "." in name or _is_list(cells[name])
        return nested, _ITEM_NAMES.index(things[name]), _is_list(cells[name])

    ranked = sorted((name for name in things if cells[name].count()), key=preference)
    named = [name for name in cells if fold(name) == fold(stated)]
    named += [name for name in ranked if fold(owners[name]) == fold(stated)]
    if required and not named:
        return []
    if not (ranked := list(dict.fromkeys(named + ranked))):
        return []
    first = ranked[0]
    noun = things.get(first, "").removesuffix("id")
    alike = [name for name in ranked[1:] if things[name].removesuffix("id") == noun]
    return [first, *(name for name in alike if "." in name or _is_list(cells[name]))]


def _with_text_lists_read(table: Table) -> Table:
    """Delimited files hold a column such as `items` as text."""
    plural = (c for c in table.columns if _thing(c, listed=True) and not _thing(c, listed=False))
    texts = (blanked(read_ids(table, c)) for c in plural if table.frame[c].dtype == pl.String)
    lists = [as_lists(text) for text in texts if text.str.contains(r"^\[|\|").any()]
    return replace(table, frame=table.frame.with_columns(lists)) if lists else table


def _shows_a_list(table: Table, items: pl.Series) -> pl.Series:
    """Whether each row's list was only shown.

    Its event's name says so. Without a known name, it was if rows with one item answer such lists
    by their slate ids.
    """
    shows = known = pl.repeat(False, len(table.frame), eager=True)
    plain = [column for column in table.columns if not table.frame[column].dtype.is_nested()]
    for column in plain:
        if last_name(column) in [*EVENT_NAMES.split(), "name"]:
            words = as_words(table.frame[column]).fill_null("")
            shows, known = shows | words.is_in(list(LIST_EVENTS)), known | words.is_in(list(EVENTS))
    columns, single = {fold(column): column for column in plain}, items.is_not_null()
    for name in columns.keys() & {"ranking", *" ".join(LOG_ROLES["slate"]).split()}:
        slates = read_ids(table, columns[name])
        answered = slates.filter(single).drop_nulls().implode()
        if "id" in columns:  # the list's own row may hold it as its id
            slates = slates.fill_null(read_ids(table, columns["id"]))
        if slates.filter(~single).is_in(answered).any():
            shows |= slates.is_not_null() & ~known
    return shows
