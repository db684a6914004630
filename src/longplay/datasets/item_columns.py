"""An item table's columns: kept as text, updated row by row, and typed when a rule reads them."""

from collections.abc import Sequence
from io import BytesIO

import numpy as np
import polars as pl

from longplay.datasets.columns.cells import as_attribute, as_text, loose_numbers

#: Between the values of a many-valued cell.
SEPARATOR = "|"
#: An item, a column and its text.
Cell = tuple[str, str, str | None]

_FLAGS = {"true": True, "yes": True, "t": True, "y": True, "1": True, "1.0": True}
_FLAGS |= {"false": False, "no": False, "f": False, "n": False, "0": False, "0.0": False}


def no_columns() -> pl.DataFrame:
    return pl.DataFrame(schema={"item": pl.String})


def as_cells(column: pl.Series) -> pl.Series:
    """A column of any type as text, with lists joined by `|`."""
    if not isinstance(column.dtype, pl.List | pl.Array):
        return as_text(column).str.strip_chars()
    if column.dtype.inner.is_nested():  # each object or inner list is one value, as JSON
        whole = pl.element() if column.dtype.inner == pl.Struct else pl.struct(pl.element())
        column = column.cast(pl.List(column.dtype.inner)).list.eval(whole.struct.json_encode())
    return column.cast(pl.List(pl.String)).list.join(SEPARATOR)


def typed(cells: pl.Series) -> pl.Series:
    """Flags or numbers if every cell is one, or else text. A blank cell is null.

    >>> [typed(pl.Series(each)).to_list() for each in (["Yes", "no"], ["$1,200", ""], ["007"])]
    [[True, False], [1200.0, None], ['007']]
    """
    text = as_attribute(cells.set(cells == "", None))
    if not text.count():
        return pl.repeat(None, len(text), eager=True).alias(cells.name)
    flags = text.str.to_lowercase().replace_strict(_FLAGS, default=None)
    if flags.count() == text.count():
        return flags
    numbers = loose_numbers(text)
    return numbers if numbers.count() == text.count() and not _has_codes(text) else text


def with_rows(older: pl.DataFrame, newer: pl.DataFrame) -> pl.DataFrame:
    """Both tables' items and columns. A cell of the newer replaces the older's, even a blank one.

    >>> older = pl.DataFrame({"item": ["a", "b"], "price": ["1", "2"], "kind": ["x", "y"]})
    >>> with_rows(older, pl.DataFrame({"item": ["c", "a"], "price": ["3", None]})).rows()
    [('a', None, 'x'), ('b', '2', 'y'), ('c', '3', None)]
    """
    added = (pl.lit(None, each.dtype).alias(each.name) for each in newer if each.name not in older)
    is_new = ~newer["item"].is_in(older["item"].implode())
    whole = pl.concat([older.with_columns(added), newer.filter(is_new)[["item"]]], how="diagonal")
    return whole.update(newer, on="item", include_nulls=True)


def with_cells(table: pl.DataFrame, cells: Sequence[Cell]) -> pl.DataFrame:
    """With these cells set, the later over the earlier."""
    schema = dict.fromkeys(["item", "column", "text"], pl.String)
    given = pl.DataFrame(cells, schema, orient="row")
    for (name,), rows in given.group_by("column", maintain_order=True):
        rows = rows.unique("item", keep="last", maintain_order=True)
        table = with_rows(table, pl.DataFrame({str(name): rows["text"], "item": rows["item"]}))
    return table


def pack_columns(table: pl.DataFrame) -> np.ndarray:
    """As the bytes of a Parquet file."""
    table.write_parquet(buffer := BytesIO())
    return np.frombuffer(buffer.getvalue(), np.uint8)


def unpack_columns(packed: np.ndarray | None) -> pl.DataFrame:
    return no_columns() if packed is None else pl.read_parquet(packed.tobytes())


def _has_codes(text: pl.Series) -> bool:
    """Such as postcodes, whose leading zeros matter."""
    return bool(text.str.contains(r"^0\d").any())
