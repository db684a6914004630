"""The files that a path or URL stands for: itself, a folder's, a glob's, or an archive's."""

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

from longplay.datasets.files import remote
from longplay.datasets.files.addresses import check_login, local_path, scheme_of, shown
from longplay.datasets.files.memory import usable_memory
from longplay.errors import LongplayError

MOST_BYTES = 16 << 30
# An archive may unpack to this many times its size, or to this many bytes.
_MOST_GROWTH, _ALWAYS_FINE = 200, 64 << 20
_MEMORY_PER_BYTE = 5
_NOT_DATA = re.compile(r"([._]|readme|licen[cs]e)[^=]*", re.IGNORECASE)
_GLOB = re.compile(r"[*?[]")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
#: How each kind of compressed stream starts. Many tools write them with no suffix.
_COMPRESSIONS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2,
    rb"\xfd7zXZ\0": lzma,
    rb"\x28\xb5\x2f\xfd|[P-_]\x2a\x4d\x18": zstd,
}
_COMPRESSED_SUFFIX = re.compile(r"\.(gz|gzip|bz2|xz|zst|zstd)$", re.IGNORECASE)
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError, EOFError, RuntimeError)


@dataclass(frozen=True)
class Part:
    name: str
    data: bytes
    #: The columns that its folders name, as in `event=view/`.
    partition: dict[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class _File:
    name: str
    #: Its path below the folder that the user named, or below a glob's fixed start.
    place: PurePath
    size: int
    open: Callable[[], AbstractContextManager[IO[bytes]]]


def files_of(source: str | os.PathLike[str]) -> list[Path]:
    """Every local file that is read for a path, in order. A remote or missing source has none."""
    path = local_path(os.fspath(source))
    return [Path(file.name) for file in _data_files(_local_files(path))] if path else []


def parts_of(source: str) -> Iterator[Part]:
    """Each part, unpacked, in natural order: `part-2` comes before `part-10`."""
    found, name = _all_files(source), shown(source)
    if any("_delta_log" in file.place.parts for file in found):
        raise LongplayError(
            f"{name} is a Delta table, whose folder also holds deleted rows. Export it as Parquet, "
            "or in Python pass polars.read_delta(...) as the log."
        )
    if not (files := _data_files(found)):
        inside = "in " * (bool(found) or Path(source).is_dir())
        raise LongplayError(f"There is no file {inside}{name}. Check the path.")
    check_size(name, sum(file.size for file in files), MOST_BYTES)
    for file in files:
        with file.open() as stream:
            data = stream.read() if file.size else _read_within(file.name, stream, MOST_BYTES)
        try:
            yield from _unpacked(Part(file.name, data, _partition(file.place)))
        except (*_DAMAGE, OSError) as error:
            raise LongplayError(f"Cannot unpack {file.name}: {error}") from None


def check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise LongplayError(
            f"{name} comes to over {limit:,} bytes, its limit. Unpack or split it first."
        )
    if size * _MEMORY_PER_BYTE > (memory := usable_memory()):
        raise LongplayError(
            f"{name} ({size:,} bytes) will not fit in the {memory:,} bytes of memory that this "
            "machine or container allows. Use part of it."
        )


def _all_files(source: str) -> list[_File]:
    if path := local_path(source):
        return _local_files(path)
    if (scheme := scheme_of(source)) in remote.WEB:
        return [_File(shown(source), PurePath(), 0, partial(remote.download, source))]
    if scheme in remote.STORES:
        check_login(source)
        return _stored_files(remote.Bucket(source))
    raise LongplayError(
        f"Cannot read {shown(source)}. A URL must start with one of: postgresql, sqlite, duckdb, "
        f"{', '.join(remote.STORES + remote.WEB)}. In Python, any data frame will do."
    )


def _local_files(path: Path) -> list[_File]:
    if os.path.exists(path):  # noqa: PTH110 (unlike pathlib, it takes a name of any length)
        root, named = path, [path]
    else:
        root = Path(*_fixed_start(path.parts))
        named = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    files = {file for each in named for file in (each.rglob("*") if each.is_dir() else [each])}
    return [
        _File(str(file), file.relative_to(root), file.stat().st_size, partial(_opened, file))
        for file in files
        if file.is_file() or (file in named and not file.is_dir())  # a pipe counts only if named
    ]


def _opened(file: Path) -> IO[bytes]:
    return file.open("rb")


def _stored_files(bucket: remote.Bucket) -> list[_File]:
    root = "/".join(_fixed_start(PurePosixPath(bucket.path).parts))
    one = bucket.size_of(root) if root and root == bucket.path else None
    sizes, files = {root: one} if one else bucket.sizes_under(root), []
    for key, size in sizes.items():
        path = PurePosixPath(key)
        # An empty key may be a folder. A glob may match a key, or one of its folders.
        if size and any(each.full_match(bucket.path) for each in (path, *path.parents)):
            name, place = f"{bucket.url}/{key}", path.relative_to(root)
            files.append(_File(name, place, size, partial(bucket.open, key)))
    return files


def _archived_files(name: str, archive: zipfile.ZipFile) -> list[_File]:
    places = {
        each: PurePosixPath(each.filename) for each in archive.infolist() if not each.is_dir()
    }
    return [
        _File(f"{name}/{each.filename}", place, each.file_size, partial(archive.open, each))
        for each, place in places.items()
    ]


def _fixed_start(pattern: tuple[str, ...]) -> list[str]:
    return list(takewhile(lambda name: not _GLOB.search(name), pattern))


def _data_files(files: list[_File]) -> list[_File]:
    data = (file for file in files if not any(map(_NOT_DATA.fullmatch, file.place.parts)))
    return sorted(data, key=lambda file: _natural(file.name))


def _partition(place: PurePath) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in place.parent.parts if "=" in folder[1:])
    return {
        unquote(name): None if value in ("", _HIVE_NULL) else unquote(value)
        for name, value in pairs
    }


def _unpacked(part: Part) -> Iterator[Part]:
    limit = min(max(_MOST_GROWTH * len(part.data), _ALWAYS_FINE), MOST_BYTES)
    if not part.name.lower().endswith(".zip"):
        yield _decompressed(part, limit)
        return
    with zipfile.ZipFile(io.BytesIO(part.data)) as archive:
        members = _data_files(_archived_files(part.name, archive))
        if not members:
            raise LongplayError(f"{part.name} holds no table.")
        check_size(part.name, sum(member.size for member in members), limit)
        unpacked = 0
        for member in members:
            with member.open() as stream:
                inner = Part(member.name, stream.read(), part.partition | _partition(member.place))
            inner = _decompressed(inner, limit)
            check_size(part.name, unpacked := unpacked + len(inner.data), limit)
            yield inner


def _decompressed(part: Part, limit: int) -> Part:
    for start, module in _COMPRESSIONS.items():
        if re.match(start, part.data):
            with module.open(io.BytesIO(part.data)) as stream:
                data = _read_within(part.name, stream, limit)
            return replace(part, name=_COMPRESSED_SUFFIX.sub("", part.name), data=data)
    return part


def _read_within(name: str, stream: IO[bytes], limit: int) -> bytes:
    data = io.BytesIO()
    while block := stream.read(1 << 24):
        data.write(block)
        check_size(name, data.tell(), limit)
    return data.getvalue()


def _natural(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
