"""What the estimators read from the twin at logged states."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from longplay.evaluation.estimators.target_policy import Placements
from longplay.mdp.fit import HeldOut
from longplay.selection.exploration import Exploration
from longplay.twin.inference import Knowledge
from longplay.twin.simulator import STEP
from longplay.twin.steps import Slates
from longplay.twin.traces import Traces
from longplay.twin.twin import Twin

_UNLIKELY = 0.1  # of a uniform draw's chance


class TwinPredictions:
    """What the twin expects of items, at the states before some logged events, which ascend."""

    def __init__(self, twin: Twin, held: HeldOut, events: np.ndarray) -> None:
        self.twin, self.n_items = twin, twin.domain.n_items
        self.histories, self.events = held.trajectories.histories, events

    def features(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of each state, and of one item at each: its feedback, and the user's state once it is taken.

        Counts and chances are bounded. A Q that is linear in plain sums would run away with them.
        """
        inference, simulator = self.twin.inference, self.twin.inference.simulator
        states, own = [], []

        def state(traces: Traces) -> Tensor:
            leaving = simulator.leaving_logits(traces).sigmoid()[:, None]
            return torch.cat([simulator.moods(traces).tanh(), leaving], 1)

        for rows, known in self._known():
            feedback, before = self._expected(known, items[rows]), state(known.traces)
            slot = torch.from_numpy(inference.slots[self._clipped(items[rows]), None])
            tamed = torch.from_numpy(self.twin.domain.rules.feedback.tamed(feedback.numpy()))
            places = (0, known.traces.recent.shape[2] - 1)
            alone = Slates(*(F.pad(part, places) for part in (slot, torch.ones(slot.shape), tamed)))
            elapsed = (known.traces.sums[:, :, STEP] * simulator.scale / 2).tanh()
            states.append(torch.cat([inference.user(known).mean, elapsed, before], 1))
            own.append(torch.cat([feedback, state(simulator.after(known.traces, alone))], 1))
        return torch.cat(states).numpy(), torch.cat(own).numpy()

    def feedback(self, items: np.ndarray) -> np.ndarray:
        """To one item at each state, if it is looked at."""
        found = [self._expected(known, items[rows]) for rows, known in self._known()]
        return torch.cat(found)[:, 0].numpy()

    def chances(self, items: np.ndarray) -> np.ndarray:
        """The logging policy's, of showing one item at each state."""
        found = np.empty(len(items))
        for rows, chances in self._chances():
            found[rows] = chances[np.arange(len(rows)), self._clipped(items[rows])]
        return found

    def feedback_of_picks(self, picks: Placements, exploration: Exploration) -> np.ndarray:
        return _with_draws(self.feedback, picks, exploration.share)

    def unlikely(self, picks: Placements, exploration: Exploration) -> np.ndarray:
        """The chance that each pick is one that the logging policy would hardly make."""
        return _with_draws(self._is_unlikely, picks, exploration.share)

    def _is_unlikely(self, items: np.ndarray) -> np.ndarray:
        return (self.chances(items) * self.n_items < _UNLIKELY).astype(float)

    def _known(self) -> Iterator[tuple[np.ndarray, Knowledge]]:
        """Read anew each time: the beliefs at every state would take gigabytes."""
        for at, known in self.twin.inference.along(self.histories, self.events):
            yield np.searchsorted(self.events, at), known

    def _chances(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for at, chances in self.twin.propensities.scores_along(self.histories, self.events):
            yield np.searchsorted(self.events, at), chances

    def _expected(self, known: Knowledge, items: np.ndarray) -> Tensor:
        return self.twin.expected(
            *self.twin.inference.logits_of(known, self._clipped(items)[:, None])
        )

    def _clipped(self, items: np.ndarray) -> np.ndarray:
        """No pick, and an item that is unknown, have no weight in any estimate."""
        return items.clip(0, self.n_items - 1)


def _with_draws(
    value: Callable[[np.ndarray], np.ndarray], picks: Placements, share: float
) -> np.ndarray:
    """Each pick's expected `value`, if a `share` of them are drawn. One draw stands for all."""
    greedy = value(picks.item)
    return greedy + share * (value(picks.drawn) - greedy) if share else greedy
