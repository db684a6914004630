"""Where commands put what they make."""

import itertools
from pathlib import Path

import polars as pl

from longplay.errors import LongplayError
from longplay.tables.writing import PathLike, write_table


def written(table: pl.DataFrame, out: PathLike | None) -> pl.DataFrame:
    if out:
        write_table(table, out)
    return table


def new_folder(out: PathLike | None, parent: str) -> Path:
    """`out`, or a new numbered folder, so that a default never overwrites an earlier run."""
    numbered = (Path(parent, f"run-{number}") for number in itertools.count(1))
    folder = Path(out).expanduser() if out else next(path for path in numbered if not path.exists())
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LongplayError(f"Cannot make the folder {folder}: {error.strerror}.") from None
    return folder
