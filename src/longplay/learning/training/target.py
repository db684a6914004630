"""Target networks."""

from copy import deepcopy

import torch
from torch import nn

from longplay.learning.embeddings import EmbeddingTable


class Target[ModuleT: nn.Module]:
    """A frozen copy of a module that trails it. It serves training only, and is never saved."""

    def __init__(self, source: ModuleT) -> None:
        self.copy = deepcopy(source).requires_grad_(False).eval()
        for module in self.copy.modules():
            if isinstance(module, EmbeddingTable):
                module.hold(False)  # its weights move, so it must cache nothing made from them
        self._from: list[torch.Tensor] = list(source.parameters())
        self._to: list[torch.Tensor] = list(self.copy.parameters())

    @torch.no_grad()
    def follow(self, rate: float = 1.0) -> None:
        """Move this share of the way to the source."""
        torch._foreach_lerp_(self._to, self._from, rate)
