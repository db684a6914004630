"""Read the users that an option names."""

import os
from pathlib import PurePath

from longplay.datasets.columns.cells import read_ids
from longplay.datasets.columns.roles import LOG_ROLES, find_roles
from longplay.datasets.files.addresses import scheme_of
from longplay.datasets.files.options import Reading, open_table
from longplay.datasets.files.output import PathLike
from longplay.datasets.ids import Ids

_ROLES = {"user": LOG_ROLES["user"]}


def user_list(users: Ids | PathLike | None, encoding: str | None = None) -> Ids | None:
    """Ids as they are; or from a file's user column or first, or from text that joins them by commas."""
    if not isinstance(users, str | os.PathLike):
        return users
    text = os.fspath(users)
    looks_like_file = PurePath(text).suffix in (".csv", ".txt", ".parquet") or scheme_of(text)
    if not (looks_like_file or os.path.exists(text)):  # noqa: PTH110 (it takes a name of any length)
        return [part.strip() for part in text.split(",")]
    table = open_table(text, _ROLES, Reading(encoding=encoding))
    return read_ids(table, find_roles(table, _ROLES, {}).get("user", table.columns[0]))
