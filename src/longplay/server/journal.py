"""Append decisions and feedback to a log that `train` and `evaluate` read as it is."""

import json
import os
from collections import OrderedDict
from io import FileIO
from pathlib import Path
from threading import Lock
from typing import Any

from longplay.datasets.files.decisions import START
from longplay.datasets.files.output import PathLike
from longplay.errors import LongplayError

_REMEMBERED = 10_000  # feedbacks, so that a retry adds no line; the reader drops any that slip by


class Journal:
    """Each line is one write to a file opened for appending, so copies of the server can share it."""

    def __init__(self, path: PathLike) -> None:
        self.path, self.lock = Path(path).expanduser(), Lock()
        self.answers: OrderedDict[tuple[str, str], float] = OrderedDict()
        try:
            start = self._open()
        except OSError as error:
            raise LongplayError(f"Cannot write {path}: {error.strerror}.") from None
        if start and not START.match(start):
            raise LongplayError(f"{path} is not a log of decisions. Give --log a new file's name.")

    def decision(self, **fields: Any) -> None:
        self._append({"type": "decision", **fields})

    def feedback(self, decision: str, item: str, feedback: float) -> None:
        """Returns once the line is on the disk."""
        if self.answers.get((decision, item)) == feedback:
            return
        file = self._append(
            {"type": "feedback", "decision": decision, "item": item, "feedback": feedback}
        )
        os.fsync(file.fileno())
        with self.lock:
            self.answers[decision, item] = feedback
            if len(self.answers) > _REMEMBERED:
                self.answers.popitem(last=False)

    def _open(self) -> bytes:
        self.file = self.path.open("a+b", buffering=0)
        self.file.seek(0)
        self.cut = bool(start := self.file.read(64))  # a crash may have left half a line
        return start

    def _moved(self) -> bool:
        """As a log is when it is rotated."""
        try:
            return not os.path.samestat(self.path.stat(), os.fstat(self.file.fileno()))
        except FileNotFoundError:
            return True

    def _append(self, record: dict[str, Any]) -> FileIO:
        with self.lock:
            if self._moved():
                self._open()
            line = b"\n" * self.cut + json.dumps(record, separators=(",", ":")).encode() + b"\n"
            self.cut = True
            if self.file.write(line) != len(line):
                raise OSError("the disk is full")
            self.cut = False
            return self.file
