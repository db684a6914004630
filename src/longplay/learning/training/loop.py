"""The one training loop."""

import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from longplay.compiled import working_clock
from longplay.errors import LongplayError
from longplay.learning.hardware import fast_products
from longplay.learning.training.checkpoints import Checkpoint
from longplay.learning.training.optimiser import Optimiser
from longplay.mdp.fit import CurvePoint, Fit, FitOptions
from longplay.progress import progress_bar

_AVERAGED_SHARE = 0.12  # the served weights are a mean over about this last share of the updates
# One worse check is no reason to stop: on a few hundred events, the loss can rise by 1% and then fall.
_CHECK_GROWTH, _PATIENCE, _LEAST_GAIN = 1.35, 2, 0.001
_WARM_UP = 3  # eager updates before a CUDA graph is captured


@dataclass
class TrainingTask:
    """What the loop needs to know of a model."""

    module: nn.Module
    #: Index arrays of one shape, without end.
    batches: Iterator[np.ndarray]
    #: One of them, on the device, to the loss and the number of transitions that it is over.
    #: On a GPU it is captured once and replayed, so it must not branch on a tensor's value.
    loss: Callable[[Tensor], tuple[Tensor, Tensor]]
    learning_rate: float
    weight_decay: float = 0.0
    #: Called with the count of updates so far.
    after_update: Callable[[int], None] = lambda step: None


class Trainer:
    """Runs updates, keeps a running mean of the weights, and stops on time or on validation.

    The rate is constant and the mean does the annealing, so a fit can end at any moment.
    """

    def __init__(self, task: TrainingTask, options: FitOptions, began: float | None = None) -> None:
        self.task, self.options = task, options
        self.began = began or working_clock()
        self.optimiser = Optimiser(task.module, task.learning_rate, task.weight_decay)
        self.weights: list[Tensor] = [weight.data for weight in self.optimiser.weights]
        self.mean = [weight.clone() for weight in self.weights]
        self.device = self.weights[0].device
        # Large tables are averaged less often, so that the mean never costs much.
        self.period = max(4, sum(weight.numel() for weight in self.weights) // 200_000)
        self.step = self.averaged_at = self.noted_at = 0
        self.loss_sum = torch.zeros((), device=self.device)
        self.transitions = torch.zeros((), dtype=torch.float64, device=self.device)
        self.curve: list[CurvePoint] = []
        self.graph: tuple[torch.cuda.CUDAGraph, Tensor] | None = None
        self.updates, self.interrupted, self.checkpoint = 0, False, None
        self.cut_short = False
        if options.checkpoint:
            adam = *chain(*self.optimiser.moments), self.optimiser.count
            self.checkpoint = Checkpoint(*options.checkpoint, [*self.weights, *self.mean, *adam])
            self.step = self.averaged_at = self.noted_at = self.checkpoint.resume()
        if self.step:
            task.after_update(0)  # brings any target network up to the resumed weights

    @property
    def seconds(self) -> float:
        return working_clock() - self.began

    def run(
        self,
        steps: int,
        validate: Callable[[], float] | None = None,
        first_check: int = 1,
        budget_share: float = 1.0,
    ) -> None:
        """Make up to `steps` updates. With `validate`, go back to where it was least."""
        deadline = (self.options.budget or math.inf) * budget_share
        if self.interrupted:
            return
        first = self.step if self.updates else 0
        check_at = self.step + first_check
        reserve = 0.0
        best, best_weights, worse = math.inf, None, 0
        self.task.module.train()
        with progress_bar(self.options.label) as show, self._catching_ctrl_c():
            while True:
                self._update(torch.from_numpy(next(self.task.batches)))
                late = self.seconds + reserve >= deadline
                last = self.step >= first + steps or late or self.interrupted
                check = validate is not None and (last or self.step >= check_at)
                if last or check or self.step - self.averaged_at >= self.period:
                    self._average()
                if last or check or self.step - self.noted_at >= max(10, self.step // 25):
                    self._note()
                    if self.checkpoint:
                        self.checkpoint.keep(self.step, now=self.interrupted)
                    show(max((self.step - first) / steps, self.seconds / deadline))
                if validate and check:
                    began = self.seconds
                    self.curve[-1].validation = loss = self.with_mean(validate)
                    reserve = self.seconds - began
                    check_at = math.ceil(self.step * _CHECK_GROWTH)
                    worse = worse + 1 if loss > best * (1 - _LEAST_GAIN) else 0
                    if loss < best:
                        best, best_weights = loss, [mean.clone() for mean in self.mean]
                if last or worse >= _PATIENCE:
                    break
        # A later run only adds a last pass to weights that the first has settled.
        self.cut_short |= late and not first and self.step < steps and not worse
        if best_weights and worse:
            torch._foreach_copy_(self.mean, best_weights)
            torch._foreach_copy_(self.weights, best_weights)

    def finish(self) -> Fit:
        """Leave the mean weights in the module."""
        torch._foreach_copy_(self.weights, self.mean)
        self.task.module.eval()
        if not all(weight.isfinite().all() for weight in self.weights):
            raise self._diverged()
        return Fit(
            seconds=self.seconds,
            transitions=int(self.transitions),
            updates=self.step,
            curve=self.curve,
            interrupted=self.interrupted,
            cut_short=self.cut_short,
        )

    @contextmanager
    def _catching_ctrl_c(self) -> Iterator[None]:
        """The first Ctrl-C ends the run between two updates. A second acts as usual."""
        on_main_thread = threading.current_thread() is threading.main_thread()
        if not (self.options.interruptible and on_main_thread):
            yield
            return

        def stop(*_: object) -> None:
            self.interrupted = True
            signal.signal(signal.SIGINT, usual)

        usual = signal.signal(signal.SIGINT, stop)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, usual)

    def _update(self, batch: Tensor) -> None:
        if self.device.type != "cuda":
            self._descend(batch)
        elif self.updates < _WARM_UP:
            self._side_stream.wait_stream(torch.cuda.current_stream(self.device))
            with torch.cuda.stream(self._side_stream):
                self._descend(batch.to(self.device))
            torch.cuda.current_stream(self.device).wait_stream(self._side_stream)
        else:
            graph, slot = self.graph = self.graph or self._capture(batch)
            slot.copy_(batch, non_blocking=True)
            graph.replay()
        self.step, self.updates = self.step + 1, self.updates + 1
        self.task.after_update(self.step)

    @cached_property
    def _side_stream(self) -> torch.cuda.Stream:
        """For the warm-up and the capture. PyTorch's default is on whichever GPU captured first."""
        return torch.cuda.Stream(self.device)

    def _capture(self, batch: Tensor) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        graph, slot = torch.cuda.CUDAGraph(), batch.to(self.device)
        with torch.cuda.device(self.device), torch.cuda.graph(graph, stream=self._side_stream):
            self._descend(slot)
        return graph, slot

    def _descend(self, batch: Tensor) -> None:
        with fast_products(self.device):
            loss, transitions = self.task.loss(batch)
        loss.backward()
        self.optimiser.step()
        self.loss_sum += loss.detach()
        self.transitions += transitions

    def _average(self) -> None:
        rate = (self.step - self.averaged_at) / (_AVERAGED_SHARE * self.step)
        torch._foreach_lerp_(self.mean, self.weights, min(rate, 1.0))
        self.averaged_at = self.step

    def _note(self) -> None:
        loss = float(self.loss_sum) / (self.step - self.noted_at)
        if not math.isfinite(loss):
            raise self._diverged()
        self.curve.append(CurvePoint(step=self.step, seconds=self.seconds, loss=loss))
        self.loss_sum.zero_()
        self.noted_at = self.step

    def with_mean[T](self, measure: Callable[[], T]) -> T:
        """Call `measure` with the mean weights in the module, as it would be served."""
        current = [weight.clone() for weight in self.weights]
        torch._foreach_copy_(self.weights, self.mean)
        self.task.module.eval()
        try:
            return measure()
        finally:
            torch._foreach_copy_(self.weights, current)
            self.task.module.train()

    def _diverged(self) -> LongplayError:
        return LongplayError(
            f"The loss of {self.options.label} turned NaN or infinite by update {self.step}. "
            f"Lower --set learning_rate (now {self.task.learning_rate:g}), or look for extreme "
            "feedback values."
        )
