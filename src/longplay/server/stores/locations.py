"""Open the store that `--store` names, or the default one."""

import os
from pathlib import Path

from longplay.datasets.files.addresses import shown
from longplay.datasets.files.output import PathLike
from longplay.errors import LongplayError
from longplay.server.stores.protocol import Store
from longplay.server.stores.redis import RedisStore
from longplay.server.stores.sqlite import SQLiteStore


def open_store(location: PathLike | None, log: Path | None = None) -> Store:
    """By default a file beside the log, hidden so that the log's folder can be read as a log."""
    if not location:
        return SQLiteStore(log.with_name(f".{log.name}.sqlite") if log else "")
    text = os.fspath(location)
    if text.startswith(("redis://", "rediss://")):
        return RedisStore(text)
    if "://" in text:
        raise LongplayError(f"--store takes a file's name or a redis:// URL, not {shown(text)}.")
    return SQLiteStore(Path(text).expanduser())
