"""Write files so that a failure never harms the one they replace."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from longplay.errors import LongplayError
from longplay.tables.cells import FORMULA

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(target: PathLike) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `target` once it is whole and on disk."""
    path = Path(target).expanduser().resolve()
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise LongplayError(f"Cannot write {target}: {error.strerror or error}.") from None


def check_target(target: PathLike, *inputs: object) -> None:
    """Refuse, before any long work, an output that is a folder or one of the inputs."""
    path = Path(target).expanduser().resolve()
    if path.is_dir():
        raise LongplayError(f"{target} is a folder. Give --out a file's name.")
    for source in inputs:
        if isinstance(source, str | os.PathLike) and Path(source).expanduser().resolve() == path:
            raise LongplayError(f"--out would overwrite the input {source}. Give another name.")


def as_csv(frame: pl.DataFrame) -> str:
    """CSV in which no text runs as a formula.

    >>> print(as_csv(pl.DataFrame({"item": ["=1+1"], "score": [-1]})), end="")
    item,score
    '=1+1,-1
    """
    return _guarded(frame).write_csv()


def write_table(frame: pl.DataFrame, target: PathLike) -> None:
    """Write `.csv` or `.parquet`, by the name's ending."""
    suffix = Path(target).suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise LongplayError(f"Cannot write {target}: its name must end in .csv or .parquet.")
    with replacing(target) as scratch:
        if suffix == ".csv":
            _guarded(frame).write_csv(scratch)
        else:
            frame.write_parquet(scratch)


def _guarded(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.col(pl.String).str.replace(f"^({FORMULA})", "'${1}"))
