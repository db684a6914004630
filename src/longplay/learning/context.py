"""Bring a user's attributes and a request's context into a state."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from longplay.learning.layers import Residual
from longplay.mdp.context import ContextFeature

_UNKNOWN = 0.1  # the share of values hidden in training, so that a missing or a new one is fine


class ContextEmbedding(nn.Module):
    """Adds an embedding of each feature's value to the state, then lets the two interact."""

    first: Tensor

    def __init__(self, features: Sequence[ContextFeature], width: int) -> None:
        super().__init__()
        sizes = np.array([feature.size for feature in features])
        self.register_buffer("first", torch.from_numpy(sizes.cumsum() - sizes), persistent=False)
        self.values = nn.Parameter(torch.randn(int(sizes.sum()), width) * 0.01)
        self.scale, self.mix = 8 / len(features) ** 0.5, Residual(width)

    def forward(self, hidden: Tensor, codes: Tensor) -> Tensor:
        if self.training:
            codes = codes * (torch.rand(codes.shape, device=codes.device) > _UNKNOWN)
        described = nn.functional.embedding(codes + self.first, self.values).sum(-2)
        return self.mix(hidden + self.scale * described)
