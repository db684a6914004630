"""A policy's return by fitted Q evaluation, on the twin's features of logged slates."""

import numpy as np
import torch

from longplay.evaluation.estimators.fqe import Transitions, fitted_q
from longplay.evaluation.estimators.picks import Served, picks_of, twin_states
from longplay.evaluation.metrics.intervals import Draws
from longplay.mdp.fit import HeldOut
from longplay.twin.ensemble import Twin

_MOST_ROWS, _CELLS = 40_000, 5e7


class FQETest:
    """A sample of the logger's picks, prepared once for all the policies that will be judged."""

    def __init__(self, twin: Twin, past: HeldOut, seed: int) -> None:
        trajectories, n_items = past.trajectories, twin.domain.n_items
        most = int(np.clip(_CELLS / n_items, 2000, _MOST_ROWS))
        known = HeldOut(trajectories, np.flatnonzero(trajectories.histories.item < n_items))
        self.twin, self.past = twin, past
        self.steps = trajectories.steps(known.sample(most, seed).events[: 2 * most])
        self.firsts = np.flatnonzero(self.steps.leads)
        self.states = twin_states(twin, past, self.steps.events)
        self.logged = self._features(trajectories.histories.item[self.steps.events])

    def score(self, served: Served, n_replicates: int) -> Draws:
        past, events = self.past.trajectories, self.steps.events
        starts, first = self.steps.starts[self.firsts], events[self.firsts]
        goes_on = np.append(~starts[1:], False)
        data = Transitions(
            self.logged,
            self._features(picks_of(served, self.past, 0, self.steps).item),
            np.add.reduceat(past.histories.feedback[events], self.firsts),
            past.ending[first],
            np.where(goes_on, np.arange(1, len(first) + 1), -1),
            starts,
            past.histories.episode[first],
        )
        return fitted_q(data, self.twin.horizon, n_replicates)

    @torch.no_grad()
    def _features(self, items: np.ndarray) -> np.ndarray:
        """Of each slate: its state, and its items', summed by how much each is looked at."""
        member, states, exposure = (
            self.twin.members[0],
            self.states,
            self.past.trajectories.exposure,
        )
        item = torch.tensor(items.clip(0), device=member.device).long()
        direction = member.directions[item]
        numbers = [member.expected(member.feedback(states, item)), member.by_item[item]]
        own = (
            torch.column_stack([direction, member.sameness(states, direction), *numbers])
            .cpu()
            .numpy()
        )
        if exposure is not None:
            own *= exposure[self.steps.events, None]
        if len(self.firsts) < len(own):
            own = np.add.reduceat(own, self.firsts)
        return np.hstack([states.hidden.cpu().numpy()[self.firsts], own])
