"""Keep a long fit's progress on disk, so that it can be taken up again."""

import time
from pathlib import Path

import torch
from torch import Tensor

from longplay.errors import LongplayError, logger
from longplay.storage.model_file import read_file, write_file

EVERY = 60.0  # seconds


class Checkpoint:
    """`identity` names the log and the settings. A file of any other is passed over."""

    def __init__(self, path: Path, identity: str, tensors: list[Tensor]) -> None:
        self.path, self.identity, self.tensors = path, identity, tensors
        self.saved_at = time.perf_counter()

    def resume(self) -> int:
        """Load the tensors in place. Returns the updates already made."""
        try:
            record, arrays = read_file(self.path)
        except LongplayError:
            return 0
        if record.get("identity") != self.identity:
            return 0
        for index, tensor in enumerate(self.tensors):
            tensor.copy_(torch.from_numpy(arrays[str(index)]))
        logger.info(f"Resuming from update {record['step']:,}, in {self.path}.")
        return record["step"]

    def keep(self, step: int, now: bool = False) -> None:
        if now or time.perf_counter() - self.saved_at >= EVERY:
            arrays = {str(index): tensor.cpu().numpy() for index, tensor in enumerate(self.tensors)}
            write_file(self.path, {"identity": self.identity, "step": step}, arrays)
            self.saved_at = time.perf_counter()
