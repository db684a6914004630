"""What a study's cells are saved under: hashes of their settings, their files and users' code."""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

from longplay.naming import source_files
from longplay.studies.grid import DataSource, Source, Study


def code_digests(study: Study) -> dict[str, str]:
    """For each class of the user's own, so that a change in its code makes new cells."""
    names = [*study.worlds, *(model.strip().rpartition("=")[2] for model in study.models)]
    return {
        name: digest([_content(file, file.stat().st_mtime_ns) for file in source_files(name)])
        for name in names
        if name.partition(":")[2][:1].isidentifier()
    }


def source_identity(source: Source) -> Any:
    """The source, with its files by their content: a changed file makes new cells."""
    paths = (
        [source.path, source.items, source.tags]
        if isinstance(source, DataSource)
        else [source.world]
    )
    found = (
        file
        for path in paths
        if path
        for file in ([Path(path)] if Path(path).is_file() else sorted(Path(path).glob("*.*")))
    )
    contents = [_content(file, file.stat().st_mtime_ns) for file in found]
    return source.model_dump(exclude={"path", "items", "tags", "name"}), contents


@cache
def _content(path: Path, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]
