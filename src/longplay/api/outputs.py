"""Where commands put what they make."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from longplay.datasets.files.output import PathLike, check_target, write_table
from longplay.errors import LongplayError


def side_tables(reading: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the options for reading a log that name a further table, where they are given."""
    names = ("items", "tags", "tag_names", "users")
    return {name: reading[name] for name in names if reading.get(name) is not None}


def written(table: pl.DataFrame, out: PathLike | None) -> pl.DataFrame:
    if out:
        write_table(table, out)
    return table


def check_folder(out: PathLike, patterns: Iterable[str], *inputs: object) -> None:
    """Refuse a folder in which an input has the name of a file that is to be written."""
    for pattern in patterns:
        for file in Path(out).expanduser().glob(pattern):
            check_target(file, *inputs)


def new_folder(out: PathLike | None, parent: str) -> Path:
    """`out`, or a new numbered folder, so that a default never overwrites an earlier run."""
    numbered = (Path(parent, f"run-{number}") for number in itertools.count(1))
    folder = Path(out).expanduser() if out else next(path for path in numbered if not path.exists())
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LongplayError(f"Cannot make the folder {folder}: {error.strerror}.") from None
    return folder
