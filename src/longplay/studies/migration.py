"""Take over the cells that release 0.1.0 saved under a listing of a log's files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from longplay.studies.cells import Cell
from longplay.studies.digests import file_digest
from longplay.studies.grid import DataSource, Source

_FIELDS = {"path", "name", "items", "tags", "columns", "min_events", "rule"}
_NOT_READ = re.compile(r"[._]|readme|licen[cs]e", re.IGNORECASE)  # by that release, in a folder


def adopt_released_cells(cells: Sequence[Cell], out: Path) -> int:
    """Rename them to today's keys, and say how many there were."""
    unclaimed = set(out.glob("cells/*.longplay")) - {cell.saved_in(out) for cell in cells}
    identities, adopted = cache(_released_identity), 0
    for cell in cells:
        if unclaimed and not cell.saved_in(out).exists() and (old := identities(cell.source)):
            earlier = replace(cell, identity=old).saved_in(out)
            if earlier in unclaimed:
                unclaimed.remove(earlier)
                earlier.rename(cell.saved_in(out))
                adopted += 1
    return adopted


def _released_identity(source: Source) -> Any:
    """None if the listing missed any of the log, as such a cell may hold another log's results."""
    if not isinstance(source, DataSource):
        paths, settings = [source.world], source.model_dump()
    elif source.model_dump(exclude=_FIELDS, exclude_none=True):
        return None
    else:
        paths = [path for path in (source.path, source.items, source.tags) if path]
        if source.rule != "lastfm" and not all(_fully_listed(Path(path)) for path in paths):
            return None
        settings = source.model_dump(include={"columns", "min_events", "rule"})
    return settings, [file_digest(file) for path in paths for file in _listing(Path(path))]


def _listing(path: Path) -> list[Path]:
    return [path] if path.is_file() else sorted(filter(Path.is_file, path.glob("*.*")))


def _fully_listed(path: Path) -> bool:
    read = (
        file
        for file in path.rglob("*")
        if file.is_file() and not any(map(_NOT_READ.match, file.relative_to(path).parts))
    )
    listed = set(_listing(path))
    return bool(listed) and listed.issuperset(read)
