"""Work on a table's columns side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_LEAST_ROWS = 50_000  # below this, starting threads takes longer than the work


def per_column[T](function: Callable[..., T], rows: int, *columns: Iterable[Any]) -> list[T]:
    """`map`, in threads if the columns have many `rows`."""
    if rows < _LEAST_ROWS:
        return list(map(function, *columns, strict=False))
    with ThreadPoolExecutor() as pool:
        return list(pool.map(function, *columns))
