"""Append decisions, feedback and events to a log that `train` and `evaluate` read as it is."""

import os
import time
from collections.abc import Iterable
from io import FileIO
from pathlib import Path
from threading import Lock
from typing import Any

from pydantic_core import to_json

from longplay.datasets.files.decisions import START
from longplay.datasets.files.output import PathLike
from longplay.datasets.item_columns import Cell
from longplay.errors import LongplayError


class Journal:
    """Each line is one write to a file opened for appending, so copies of the server can share it.

    All but `decision` return once their lines are on the disk.
    """

    def __init__(self, path: PathLike) -> None:
        self.path, self.lock = Path(path).expanduser(), Lock()
        try:
            start = self._open()
        except OSError as error:
            raise LongplayError(f"Cannot write {path}: {error.strerror}.") from None
        if start and not START.match(start):
            raise LongplayError(f"{path} is not a log of decisions. Give --log a new file's name.")

    def decision(self, **fields: Any) -> None:
        self._append([{"type": "decision", **fields}])

    def feedback(
        self,
        decision: str,
        item: str,
        feedback: float,
        event: str | None = None,
        shown_at: int | None = None,
    ) -> None:
        """With `shown_at`, its decision's time, it finds its pick among a model's stored events."""
        line = {"type": "feedback", "decision": decision, "item": item, "feedback": feedback}
        self._commit([line | {"event": event, "time": time.time_ns(), "shown_at": shown_at}])

    def events(self, events: Iterable[dict[str, Any]], kind: str) -> None:
        self._commit({"type": "event", **event, "kind": kind} for event in events)

    def items(self, cells: list[Cell]) -> None:
        self._commit([{"type": "items", "time": time.time_ns(), "cells": cells}])

    def forget(self, user: str) -> None:
        self._commit([{"type": "forget", "user": user, "time": time.time_ns()}])

    def close(self) -> None:
        with self.lock, self.file:
            os.fsync(self.file.fileno())

    def _open(self) -> bytes:
        self.file = self.path.open("a+b", buffering=0)
        self.file.seek(0)
        return self.file.read(64)

    def _moved(self) -> bool:
        """As a log is when it is rotated."""
        try:
            return not os.path.samestat(self.path.stat(), os.fstat(self.file.fileno()))
        except FileNotFoundError:
            return True

    def _is_cut(self) -> bool:
        """Whether a crash, of this copy or another, has left half a line."""
        size = self.file.seek(0, os.SEEK_END)
        self.file.seek(max(size - 1, 0))
        return self.file.read(1) not in (b"", b"\n")

    def _commit(self, records: Iterable[dict[str, Any]]) -> None:
        file = self._append(records)
        os.fsync(file.fileno())

    def _append(self, records: Iterable[dict[str, Any]]) -> FileIO:
        lines = b"".join(to_json(record) + b"\n" for record in records)
        with self.lock:
            if self._moved():
                self._open()
            lines = b"\n" * self._is_cut() + lines
            if self.file.write(lines) != len(lines):
                raise OSError("the disk is full")
            return self.file
