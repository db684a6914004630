"""AdamW, which for a large embedding table updates only the rows that have a gradient."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from longplay.learning.embeddings import EmbeddingTable

_BETAS, _EPS = (0.9, 0.99), 1e-8
_adamw = partial(
    adamw, fused=True, beta1=_BETAS[0], beta2=_BETAS[1], eps=_EPS, amsgrad=False, maximize=False
)


class Optimiser:
    """Calls PyTorch's AdamW as a function: its class takes a second to import the compiler."""

    def __init__(self, module: nn.Module, rate: float, decay: float) -> None:
        self.rate, self.decay = rate, decay
        self.weights = [p for p in module.parameters() if p.requires_grad]
        self.moments = [(torch.zeros_like(p), torch.zeros_like(p)) for p in self.weights]
        self.count = torch.zeros((), device=self.weights[0].device)
        tables = (each for each in module.modules() if isinstance(each, EmbeddingTable))
        self.large = {table.weight for table in tables if table.is_large}

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients, and drop them."""
        self.count += 1
        dense: dict[float, list[tuple[Tensor, ...]]] = {}
        for weight, moments in zip(self.weights, self.moments, strict=True):
            grad, weight.grad = weight.grad, None
            decay = self.decay if weight.ndim > 1 else 0.0
            if grad is not None and grad.is_sparse:
                rows, values = (grad := grad.coalesce()).indices()[0], grad.values()
                parts = [whole.index_select(0, rows) for whole in (weight, *moments)]
                self._step_used_rows(parts, values, decay)
                for whole, part in zip((weight, *moments), parts, strict=True):
                    whole.index_copy_(0, rows, part)
            elif grad is not None and weight in self.large:
                self._step_used_rows([weight, *moments], grad, decay)
            elif grad is not None:
                dense.setdefault(decay, []).append((weight, grad, *moments))
        for decay, group in dense.items():
            weights, grads, means, squares = map(list, zip(*group, strict=True))
            counts = list((self.count - 1).repeat(len(group)))  # it adds this step to each
            _adamw(weights, grads, means, squares, [], counts, lr=self.rate, weight_decay=decay)

    def _step_used_rows(self, state: list[Tensor], grad: Tensor, decay: float) -> None:
        """Adam, in place, for the rows whose gradient is not zero, as that of padding is."""
        (weight, mean, square), (b1, b2) = state, _BETAS
        used = grad.any(1, keepdim=True).float()
        mean.lerp_(grad, (1 - b1) * used)
        square.lerp_(grad.square(), (1 - b2) * used)
        size = self.rate * (1 - b2**self.count).sqrt() / (1 - b1**self.count)
        weight.mul_(1 - self.rate * decay * used)
        weight.addcdiv_(mean * (-size * used), square.sqrt().add_(_EPS))
