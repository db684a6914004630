"""An item table's columns of vectors."""

import polars as pl

from longplay.datasets.item_columns import with_rows
from longplay.errors import LongplayError

_SHORTEST = 8  # a shorter list of numbers is a list of values, such as sizes
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_GAPS = r"[\s,;|]+"
_WRITTEN = rf"^[\[({{\s]*{_NUMBER}(?:{_GAPS}{_NUMBER})+[\])}}\s]*$"


def as_vectors(column: pl.Series) -> pl.Series | None:
    """The column as arrays, if its cells are lists of 8 or more numbers, not all of them whole.

    >>> as_vectors(pl.Series(["[0.5, 1, 0, 0, 0, 0, 0, -1e-2]", ""])).dtype
    Array(Float32, shape=(8,))
    >>> as_vectors(pl.Series(["36|38|40|42|44|46|48|50"]))
    """
    if column.dtype == pl.String:
        written = column.set(column == "", None)
        if not written.drop_nulls().head(100).str.contains(_WRITTEN).all():
            return None
        column = written.str.extract_all(_NUMBER)
    elif not (isinstance(column.dtype, pl.List | pl.Array) and column.dtype.inner.is_float()):
        return None
    lists = column.cast(pl.List(pl.Float32))
    lists = pl.select(pl.when(lists.list.len() > 0).then(lists)).to_series().alias(column.name)
    sizes, numbers = lists.list.len().drop_nulls(), lists.drop_nulls().explode()
    if not len(sizes) or sizes.sort()[0] < _SHORTEST or (numbers == numbers.round()).all():
        return None
    if sizes.n_unique() > 1:
        raise LongplayError(
            f"The vectors in {column.name!r} have from {sizes.min()!r} to {sizes.max()!r} numbers. "
            "Give all of them the same length."
        )
    if not numbers.is_finite().all(ignore_nulls=False):
        raise LongplayError(
            f"A vector in {column.name!r} has a missing or infinite number. Leave its cell blank."
        )
    return lists.list.to_array(sizes[0])


def with_vectors(older: pl.DataFrame, newer: pl.DataFrame) -> pl.DataFrame:
    """Both tables' items and columns, with the older's columns first."""
    for name in set(older.columns) & set(newer.columns):
        if (old := older.schema[name]) != (new := newer.schema[name]):
            assert isinstance(old, pl.Array) and isinstance(new, pl.Array)
            raise LongplayError(
                f"The vectors in {name!r} have {new.size} numbers, and the model's have "
                f"{old.size}. To change them, train afresh."
            )
    return with_rows(older, newer)
