"""Write files so that a failure never harms the one they replace."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl

from longplay.datasets.columns.cells import FORMULA
from longplay.datasets.files.parts import files_of
from longplay.errors import LongplayError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(target: PathLike) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `target` once it is whole and on disk.

    A file that is replaced hands on its permissions, and its owner where the system allows that.
    """
    path = Path(target).expanduser().resolve()
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            if path.exists():
                scratch.touch(0o600)  # the old file may be private, so this is until it is whole
            yield scratch
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
            copy_permissions(path, scratch)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise LongplayError(f"Cannot write {target}: {error.strerror or error}.") from None


def copy_permissions(source: Path, target: Path) -> None:
    """Give `target` the owner, mode and access list of `source`, if that exists."""
    if not source.is_file():
        return
    if hasattr(os, "chown"):
        owner = source.stat()
        for user, group in ((-1, owner.st_gid), (owner.st_uid, -1)):
            with suppress(OSError):  # only root may give a file away
                os.chown(target, user, group)
    with suppress(PermissionError):  # some file systems have no permissions
        shutil.copystat(source, target)
        os.utime(target)  # the old file's times came along, and a server looks for a newer one


def check_target(target: PathLike, *inputs: object) -> None:
    """Refuse, before any long work, an output that is no file, or is any part of an input."""
    path = Path(target).expanduser()
    if path.is_dir():
        raise LongplayError(f"{target} is a folder. Give --out a file's name.")
    if path.exists() and not path.is_file():
        raise LongplayError(f"{target} is a device or a pipe. Give --out a file's name.")
    for source in inputs if path.exists() else ():
        if isinstance(source, str | os.PathLike) and any(map(path.samefile, files_of(source))):
            raise LongplayError(
                f"--out would overwrite the input {source}, or a part of it. Give another name."
            )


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
