"""AdamW, which for a large embedding table updates only the rows that have a gradient."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from longplay.compiled import kernel
from longplay.learning.embeddings import EmbeddingTable

_BETAS, _EPS = (0.9, 0.99), 1e-8


class Optimiser:
    """Calls PyTorch's AdamW as a function: its class takes a second to import the compiler."""

    def __init__(self, module: nn.Module, rate: float, decay: float) -> None:
        self.rate, self.decay = rate, decay
        self.weights = [p for p in module.parameters() if p.requires_grad]
        self.moments = [(torch.zeros_like(p), torch.zeros_like(p)) for p in self.weights]
        self.count = torch.zeros((), device=self.weights[0].device)
        self.large = {
            each.weight
            for each in module.modules()
            if isinstance(each, EmbeddingTable) and each.is_large
        }

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients, and drop them."""
        self.count += 1
        dense: dict[float, list[tuple[Tensor, ...]]] = {}
        for weight, moments in zip(self.weights, self.moments, strict=True):
            grad, weight.grad = weight.grad, None
            decay = self.decay if weight.ndim > 1 else 0.0
            if grad is not None and grad.is_sparse:
                rows = grad._indices()[0].numpy()
                values = grad._values().contiguous().numpy()
                arrays = (part.detach().numpy() for part in (weight, *moments))
                _step_rows(*arrays, rows, values, float(self.count), self.rate, decay)
            elif grad is not None and weight in self.large:
                _step_masked(weight, *moments, grad, self.count, self.rate, decay)
            elif grad is not None:
                dense.setdefault(decay, []).append((weight, grad, *moments))
        for decay, group in dense.items():
            weights, grads, means, squares = map(list, zip(*group, strict=True))
            counts = list((self.count - 1).repeat(len(group)))  # it adds this step to each
            adamw(
                weights,
                grads,
                means,
                squares,
                [],
                counts,
                fused=True,
                lr=self.rate,
                beta1=_BETAS[0],
                beta2=_BETAS[1],
                weight_decay=decay,
                eps=_EPS,
                amsgrad=False,
                maximize=False,
            )


def _step_masked(
    weight: Tensor,
    mean: Tensor,
    square: Tensor,
    grad: Tensor,
    count: Tensor,
    rate: float,
    decay: float,
) -> None:
    """`_step_rows` for a dense gradient, as a GPU gives."""
    used, (b1, b2) = grad.any(1, keepdim=True).float(), _BETAS
    mean.lerp_(grad, (1 - b1) * used)
    square.lerp_(grad.square(), (1 - b2) * used)
    size = rate * (1 - b2**count).sqrt() / (1 - b1**count)
    weight.mul_(1 - rate * decay * used).addcdiv_(mean * (-size * used), square.sqrt().add_(_EPS))


@kernel
def _step_rows(
    weight: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    rows: np.ndarray,
    grads: np.ndarray,
    count: float,
    rate: float,
    decay: float,
) -> None:
    """Adam for each distinct row, on the sum of its gradients, unless that is zero."""
    b1, b2 = np.float32(_BETAS[0]), np.float32(_BETAS[1])
    size = np.float32(rate * np.sqrt(1 - b2**count) / (1 - b1**count))
    shrink, one, eps = np.float32(1 - rate * decay), np.float32(1), np.float32(_EPS)
    order, total = np.argsort(rows), np.zeros(weight.shape[1], np.float32)
    for place in range(len(order)):
        row, grad = rows[order[place]], grads[order[place]]
        for j in range(len(total)):
            total[j] += grad[j]
        if place + 1 < len(order) and rows[order[place + 1]] == row:
            continue
        if not total.any():  # as for padding, which is looked up and then masked
            continue
        w, m, v = weight[row], mean[row], square[row]
        for j in range(len(total)):
            m[j] = b1 * m[j] + (one - b1) * total[j]
            v[j] = b2 * v[j] + (one - b2) * total[j] * total[j]
            w[j] = shrink * w[j] - size * m[j] / (np.sqrt(v[j]) + eps)
            total[j] = 0
