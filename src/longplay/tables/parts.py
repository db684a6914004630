"""The files that a path stands for: itself, a folder's, a glob's, or an archive's."""

import glob
import gzip
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath

from longplay.errors import LongplayError

MOST_BYTES = 16 << 30
# An archive may unpack to this many times its size, or to this many bytes.
_MOST_GROWTH, _ALWAYS_FINE = 200, 64 << 20
_MEMORY_PER_BYTE = 5
_NOT_DATA = re.compile(r"[._]|readme|licen[cs]e", re.IGNORECASE)


def parts_of(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each part's name and content, in natural order: `part-2` comes before `part-10`."""
    if path.is_dir():
        files = [
            file for file in path.rglob("*") if file.is_file() and _is_data(file.relative_to(path))
        ]
    else:
        files = [path] if path.exists() else [Path(name) for name in glob.glob(str(path))]  # noqa: PTH207
    if not files:
        raise LongplayError(f"There is no file {'in ' * path.is_dir()}{path}. Check the path.")
    _check_size(path, sum(file.stat().st_size for file in files), MOST_BYTES)
    for file in sorted(files, key=_natural):
        try:
            yield from _unpacked(file)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise LongplayError(f"Cannot unpack {file}: {error}") from None


def _unpacked(file: Path) -> Iterator[tuple[str, bytes]]:
    limit = min(max(_MOST_GROWTH * file.stat().st_size, _ALWAYS_FINE), MOST_BYTES)
    if file.suffix.lower() == ".gz":
        with gzip.open(file) as stream:
            data = bytearray()
            while block := stream.read(1 << 24):
                data += block
                _check_size(file, len(data), limit)
        yield str(file.with_suffix("")), bytes(data)
    elif file.suffix.lower() == ".zip":
        with zipfile.ZipFile(file) as archive:
            members = [
                each
                for each in archive.infolist()
                if not each.is_dir() and _is_data(PurePath(each.filename))
            ]
            if not members:
                raise LongplayError(f"{file} holds no table.")
            _check_size(file, sum(member.file_size for member in members), limit)
            for member in sorted(members, key=lambda member: _natural(member.filename)):
                yield f"{file}/{member.filename}", archive.read(member)
    else:
        yield str(file), file.read_bytes()


def _check_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise LongplayError(
            f"{path} comes to over {limit:,} bytes, its limit. Unpack or split it first."
        )
    if hasattr(os, "sysconf") and size * _MEMORY_PER_BYTE > os.sysconf(
        "SC_PHYS_PAGES"
    ) * os.sysconf("SC_PAGE_SIZE"):
        raise LongplayError(
            f"{path} ({size:,} bytes) will not fit in this machine's memory. Use part of it."
        )


def _is_data(path: PurePath) -> bool:
    return not any(_NOT_DATA.match(part) for part in path.parts)


def _natural(name: object) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(name))]
