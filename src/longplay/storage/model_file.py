"""The one file format: named arrays and a JSON record in a safetensors file."""

import json
import zlib
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import safetensors.numpy

from longplay.datasets.files.output import PathLike, replacing
from longplay.errors import LongplayError
from longplay.storage.migrations import FORMAT_VERSION, migrate

Arrays = dict[str, np.ndarray]


def write_file(path: PathLike, record: Mapping[str, Any], arrays: Arrays) -> None:
    arrays = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    text = json.dumps(record)
    metadata = {
        "format": "longplay",
        "format_version": str(FORMAT_VERSION),
        "longplay_version": version("longplay"),
        "record": text,
        "checksum": _checksum(text, arrays),
    }
    with replacing(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(arrays, metadata))


def read_file(path: PathLike) -> tuple[dict[str, Any], Arrays]:
    if not Path(path).expanduser().is_file():
        raise LongplayError(f"There is no model file {path}. Make one with `longplay train`.")
    damaged = LongplayError(
        f"{path} is damaged, or is not a longplay model file. Copy it again, or train a new one."
    )
    try:
        with safetensors.safe_open(Path(path).expanduser(), framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != "longplay":
                raise damaged
            written = metadata.get("format_version")
            if written not in [str(number) for number in range(1, FORMAT_VERSION + 1)]:
                raise LongplayError(
                    f"{path} has format version {written}, and this longplay reads versions up to "
                    f"{FORMAT_VERSION}. Upgrade longplay."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError, OSError, TypeError:
        raise damaged from None
    text = metadata.get("record", "")
    if metadata.get("checksum") != _checksum(text, arrays):
        raise damaged
    record = json.loads(text)
    migrate(record, arrays, int(str(written)))
    return record, arrays


def pack_text(text: pl.Series) -> np.ndarray:
    """Text as the bytes of a JSON list, since the format holds only numbers."""
    return np.frombuffer(json.dumps(text.to_list()).encode(), np.uint8)


def unpack_text(packed: np.ndarray) -> pl.Series:
    return pl.Series(json.loads(packed.tobytes()), dtype=pl.String)


def pack_frame(frame: pl.DataFrame) -> Arrays:
    return {
        f"{c.name}:text" if c.dtype == pl.String else c.name: pack_text(c)
        if c.dtype == pl.String
        else c.to_numpy()
        for c in frame
    }


def unpack_frame(arrays: Arrays) -> pl.DataFrame:
    return pl.DataFrame(
        {
            name.removesuffix(":text"): unpack_text(array) if name.endswith(":text") else array
            for name, array in arrays.items()
        }
    )


def nested(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def section(prefix: str, arrays: Arrays) -> Arrays:
    """The inverse of `nested`."""
    start = f"{prefix}."
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}


def _checksum(text: str, arrays: Arrays) -> str:
    checksum = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.reshape(-1).view(np.uint8).data, checksum)
    return f"{checksum:08x}"
