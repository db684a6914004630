"""From users' histories to all that can be known of them: their traces, and a belief."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from longplay.mdp.histories import Histories
from longplay.mdp.policy import Domain
from longplay.twin import belief as beliefs
from longplay.twin.belief import Belief, Evidence
from longplay.twin.population import Population, choices_before, mean_choices
from longplay.twin.sample import context_rows
from longplay.twin.simulator import Simulator
from longplay.twin.steps import Slates, Steps
from longplay.twin.traces import Traces


class Knowledge(NamedTuple):
    """Of a batch of users, at the moment of a pick."""

    traces: Traces
    belief: Belief
    choices: Tensor  # (rows, 2, dim + 1), as `choices_before` gives them
    context: Tensor  # (rows, dim) what the request's context adds to the user

    def at(self, rows: Any) -> Knowledge:
        return Knowledge.of([part[rows] for part in self.parts])

    @property
    def parts(self) -> tuple[Tensor, ...]:
        return *self.traces, *self.belief, self.choices, self.context

    @classmethod
    def of(cls, parts: list[Tensor]) -> Knowledge:
        return cls(Traces(*parts[:4]), Belief(*parts[4:6]), *parts[6:])


@dataclass(frozen=True)
class Inference:
    simulator: Simulator
    population: Population
    slots: np.ndarray  # (items,)
    domain: Domain
    #: The share of the spread among new users by which one may change in a step.
    drift: float

    def start(self, histories: Histories) -> Knowledge:
        steps = Steps.of(histories, self.domain.rules, self.slots)
        return self._before(histories, steps, steps.last, None)

    def before(self, histories: Histories, events: np.ndarray) -> Knowledge:
        """At the moment before each event's slate. `events` ascend."""
        steps, first = Steps.of(histories, self.domain.rules, self.slots), histories.first_of_slate
        return self._before(histories, steps, steps.of_event[first(events)], first(events))

    def after(self, known: Knowledge, slates: Slates) -> Knowledge:
        """One step later."""
        evidence = self._evidence(known.traces, self._shift(known.choices, known.context), slates)
        return known._replace(
            traces=self.simulator.after(known.traces, slates),
            belief=beliefs.updated(known.belief, evidence, self._drift),
        )

    def user(self, known: Knowledge) -> Belief:
        """The belief in the user on this visit alone, with all that own choices and context tell."""
        dim = known.context.shape[1]
        mean = known.belief.mean[:, :dim] + self._shift(known.choices, known.context)
        return Belief(mean, known.belief.covariance[:, :dim, :dim])

    def prior(self, users: Tensor) -> tuple[Belief, Tensor]:
        """Before any event of these users, counted from 1; and the covariance of their visits."""
        population, known = self.population, (users > 0).long()
        lasting = population.lasting[known].repeat(1, 2, 2)
        return Belief(population.mean[users].repeat(1, 2), lasting), population.visit[known]

    def context(self, codes: np.ndarray | None, rows: int) -> Tensor:
        return self.simulator.by_context[context_rows(codes, rows, self.domain)].sum(1)

    def _before(
        self, histories: Histories, steps: Steps, wanted: np.ndarray, events: np.ndarray | None
    ) -> Knowledge:
        simulator, every = self.simulator, np.arange(len(steps))
        traces = simulator.along(steps.slates, steps.starts)
        codes = histories.contexts
        if codes is not None and len(codes):
            context = self.context(codes[steps.event.clip(max=len(codes) - 1)], len(steps))
        else:
            context = self.context(histories.context, len(histories))[steps.row]
        choices = choices_before(histories, steps, every, simulator.vector, self.slots)
        evidence = self._evidence(traces, self._shift(choices, context), steps.slates)
        first, visit = self.prior(torch.from_numpy(histories.user + 1))
        belief = beliefs.along(first, evidence, visit, self._drift, steps.row, steps.starts, wanted)
        if events is None:
            now = choices[wanted], self.context(histories.context, len(histories))
        else:
            own = choices_before(histories, steps, wanted, simulator.vector, self.slots, events)
            now = own, context[wanted] if codes is None else self.context(codes[events], len(events))
        return Knowledge(traces.at(wanted), belief, *now)

    def _shift(self, choices: Tensor, context: Tensor) -> Tensor:
        return mean_choices(choices) @ self.population.by_choices + context

    def _evidence(self, traces: Traces, shift: Tensor, slates: Slates) -> Evidence:
        simulator = self.simulator
        loading = simulator.loading[slates.slot]
        offset = simulator.offsets(traces, slates.slot) + (loading * shift[:, None, None]).sum(3)
        parts = offset, *simulator.outcomes.observed(slates), simulator.dispersion.expand_as(offset)
        return Evidence(loading.flatten(1, 2), *(part.flatten(1) for part in parts))

    @property
    def _drift(self) -> Tensor:
        return self.drift * (self.population.lasting[0] + self.population.visit[0])
