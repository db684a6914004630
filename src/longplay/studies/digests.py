"""What a study's cells are saved under: hashes of their settings, their logs and users' code."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel

from longplay.datasets.log import Log
from longplay.registry import source_files
from longplay.studies.grid import Study
from longplay.studies.user_code import is_users_class

_ROWS_AT_ONCE = 1 << 20
_NEWER_SETTINGS = {"hidden_ids"}  # than the first release's study folders


def keyed_settings(config: BaseModel) -> dict[str, Any]:
    """Newer settings count only where they are changed, so that older cells keep their keys."""
    return config.model_dump(exclude=_NEWER_SETTINGS - {*config.model_dump(exclude_defaults=True)})


def code_digests(study: Study) -> dict[str, str]:
    """For each class of the user's own, so that a change in its code makes new cells."""
    return {
        name: digest([file_digest(file) for file in source_files(name)])
        for name in filter(is_users_class, study.names())
    }


def log_digest(log: Log) -> str:
    """Of all that was read, so it holds for a file, a glob, a bucket and a query alike."""
    found = hashlib.sha256()
    for part in _as_bytes(dataclasses.replace(log, name="")):
        found.update(len(part).to_bytes(8) + part)
    return found.hexdigest()


def _as_bytes(value: Any) -> Iterator[bytes]:
    """Tables go as text, since polars' own hashes change from one of its versions to the next."""
    if isinstance(value, pl.DataFrame | pl.Series):
        for rows in pl.DataFrame(value).iter_slices(_ROWS_AT_ONCE):
            yield rows.write_ndjson().encode()
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            if (own := getattr(value, field.name)) is not None:
                yield field.name.encode()
                yield from _as_bytes(own)
    elif isinstance(value, BaseModel):
        yield value.model_dump_json(exclude_defaults=True).encode()
    else:
        yield json.dumps(value, sort_keys=True).encode()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]
