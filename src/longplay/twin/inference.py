"""From users' histories to all that can be known of them: their traces, and a belief."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from longplay.mdp.histories import Histories
from longplay.mdp.policy import Domain, batches
from longplay.storage.model_file import Arrays, nested, section
from longplay.twin import belief as beliefs
from longplay.twin.belief import Belief, Evidence
from longplay.twin.fitting.sample import context_rows
from longplay.twin.population import Population, choices_before, mean_choices
from longplay.twin.simulator import Simulator
from longplay.twin.steps import Slates, Steps
from longplay.twin.traces import Traces

_READ_TOGETHER, _HELD = 20_000, 4096  # events, and beliefs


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

    @classmethod
    def cat(cls, batches: list[Knowledge]) -> Knowledge:
        return cls.of([*map(torch.cat, zip(*(each.parts for each in batches), strict=True))])


@dataclass(frozen=True)
class Inference:
    simulator: Simulator
    population: Population
    slots: np.ndarray  # (items,)
    domain: Domain
    #: The share of the spread among new users by which one may change in a step.
    drift: float

    def start(self, histories: Histories) -> Knowledge:
        found = []
        for rows in _blocks(histories.lengths + 2):
            part = histories if rows.stop - rows.start == len(histories) else histories[rows]
            steps = Steps.of(part, self.domain.rules, self.slots)
            known = self.at_steps(part, steps, steps.last)
            found.append(known._replace(context=self.context(part.context, len(part))))
        return Knowledge.cat(found)

    def along(
        self, histories: Histories, events: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Knowledge]]:
        """Batches of (events, what was known before each one's slate). `events` ascend."""
        for piece in batches(len(events), 1, _HELD):
            rows, row = np.unique(histories.row[events[piece]], return_inverse=True)
            for block in _blocks(histories.lengths[rows]):
                part, wanted = histories[rows[block]], (row >= block.start) & (row < block.stop)
                found = events[piece][wanted]
                place = histories.first_of_slate(found) - histories.offsets[histories.row[found]]
                first = place + part.offsets[row[wanted] - block.start]
                steps = Steps.of(part, self.domain.rules, self.slots)
                yield found, self.at_steps(part, steps, steps.of_event[first], first)

    def at_steps(
        self,
        histories: Histories,
        steps: Steps,
        wanted: np.ndarray,
        events: np.ndarray | None = None,
    ) -> Knowledge:
        """Before the `wanted` steps, which ascend; or just before `events` that lead up to them."""
        simulator, every = self.simulator, np.arange(len(steps))
        traces = simulator.along(steps.slates, steps.starts)

        def at(step: np.ndarray, event: np.ndarray) -> tuple[Tensor, Tensor]:
            codes = None if histories.context is None else histories.context[steps.row[step]]
            if histories.contexts is not None and len(histories.item):
                codes = histories.contexts[event.clip(max=len(histories.item) - 1)]
            choices = choices_before(histories, steps, step, event, simulator.vector, self.slots)
            return choices, self.context(codes, len(step))

        choices, context = at(every, steps.event)
        evidence = self._evidence(traces, self._shift(choices, context), steps.slates)
        first, visit = self.prior(torch.from_numpy(histories.user + 1))
        belief = beliefs.along(first, evidence, visit, self._drift, steps.row, steps.starts, wanted)
        now = (choices[wanted], context[wanted]) if events is None else at(wanted, events)
        return Knowledge(traces.at(wanted), belief, *now)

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

    def logits(self, known: Knowledge) -> tuple[Tensor, Tensor]:
        """(rows, outcomes, slots): the mean and the variance of every slot's logits."""
        simulator, user = self.simulator, self.user(known)
        loading, squares = self._loadings
        shape = simulator.bias.T.shape
        logits = simulator.all_offsets(known.traces) + (user.mean @ loading).unflatten(1, shape)
        return logits, (user.covariance.flatten(1) @ squares).unflatten(1, shape).clamp(min=0)

    def logits_of(self, known: Knowledge, items: np.ndarray) -> tuple[Tensor, Tensor]:
        """(rows, outcomes, k): `logits` for each row's own k items."""
        user, slot = self.user(known), torch.from_numpy(self.slots[items])
        loading = self.simulator.loading[slot].transpose(1, 2)
        offsets = self.simulator.offsets(known.traces, slot).transpose(1, 2)
        variance = (loading @ user.covariance[:, None] * loading).sum(3).clamp(min=0)
        return offsets + (loading * user.mean[:, None, None]).sum(3), variance

    def prior(self, users: Tensor) -> tuple[Belief, Tensor]:
        """Before any event of these users, counted from 1; and the covariance of their visits."""
        population, known = self.population, (users > 0).long()
        lasting = population.lasting[known].repeat(1, 2, 2)
        return Belief(population.mean[users].repeat(1, 2), lasting), population.visit[known]

    def context(self, codes: np.ndarray | None, rows: int) -> Tensor:
        return self.simulator.by_context[context_rows(codes, rows, self.domain)].sum(1)

    def to_arrays(self) -> Arrays:
        simulator = self.simulator.to_arrays()
        population = {name: part.numpy() for name, part in vars(self.population).items()}
        own = {"slots": self.slots, "drift": np.array([self.drift])}
        return own | nested("simulator", simulator) | nested("population", population)

    @classmethod
    def from_arrays(cls, arrays: Arrays, domain: Domain) -> Inference:
        population = section("population", arrays)
        return cls(
            Simulator.from_arrays(section("simulator", arrays)),
            Population(**{name: torch.tensor(array) for name, array in population.items()}),
            np.pad(arrays["slots"], (0, domain.n_items - len(arrays["slots"]))),  # for added items
            domain,
            float(arrays["drift"][0]),
        )

    def _shift(self, choices: Tensor, context: Tensor) -> Tensor:
        return mean_choices(choices) @ self.population.by_choices + context

    def _evidence(self, traces: Traces, shift: Tensor, slates: Slates) -> Evidence:
        simulator = self.simulator
        loading = simulator.loading[slates.slot]
        offset = simulator.logits(traces, shift, slates.slot)
        parts = offset, *simulator.outcomes.observed(slates), simulator.dispersion.expand_as(offset)
        return Evidence(loading.flatten(1, 2), *(part.flatten(1) for part in parts))

    @cached_property
    def _loadings(self) -> tuple[Tensor, Tensor]:
        """(dim, outcomes * slots), and each one's outer product with itself, flattened."""
        loading = self.simulator.loading.permute(2, 1, 0).flatten(1)
        return loading, (loading[:, None] * loading).flatten(0, 1)

    @cached_property
    def _drift(self) -> Tensor:
        return self.drift * (self.population.lasting[0] + self.population.visit[0])


def _blocks(lengths: np.ndarray) -> list[slice]:
    """Runs of histories that are short enough to read together. There is always one."""
    begins = np.flatnonzero(np.diff(np.cumsum(lengths) // _READ_TOGETHER, prepend=-1))
    return [slice(*ends) for ends in pairwise([0, *begins[1:], len(lengths)])]
