"""The equations of a simulated user: who they are stays hidden and fixed, and their mood moves.

    logit of an outcome = loading(item) . user + bias(item) + mood - satiation(item)
    logit of leaving    = weights . sums of what was shown and how it was answered + fatigue
                          + satiation(item)

No pick changes `user`. Picks and answers move only the `Traces`, and through them the rest.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from longplay.storage.model_file import Arrays
from longplay.twin import traces as tracing
from longplay.twin.outcomes import Outcomes
from longplay.twin.steps import Slates
from longplay.twin.traces import DECAYS, LATEST_STEPS, RECENT_STEPS, Traces

#: What a step adds to the fading sums. After these come the pushes shown, and those engaged with.
STEP, ENGAGED, AMOUNT, SATED, ALIKE_ENGAGED, PUSHES = range(6)
_LATEST = [ENGAGED, ALIKE_ENGAGED]
_ALIKE_DECAY = 1  # of `DECAYS`: the one under which an item counts as more of the same
_MOST_COMPARED = 1 << 24  # pairs of items at a time, when looking for repeats
_BY_ITEM = ("vector", "loading", "bias", "push", "kind")


@dataclass(frozen=True)
class Simulator:
    outcomes: Outcomes
    # One row for each slot. Slot 0 is shared by the items that are too rare for one of their own.
    vector: Tensor  # (slots, dim) who is shown the item, and who chooses it
    loading: Tensor  # (slots, outcomes, dim)
    bias: Tensor  # (slots, outcomes)
    push: Tensor  # (slots, pushes) what the item does to a user, such as tire or satisfy them
    kind: Tensor  # (slots, kind) of length 1, not negative: items of a kind sate the same appetite

    by_context: Tensor  # (codes, dim) what each value of a context feature adds to the user
    mood: Tensor  # (decays, inputs, outcomes)
    leaving: Tensor  # (decays, inputs)
    leaving_bias: Tensor
    # Fatigue: units that rise with a run of engagement. They lower outcomes and hasten leaving.
    tiring: Tensor  # (LATEST_STEPS * 2, units), not negative
    tiring_bias: Tensor  # (units,)
    fatigue: Tensor  # (units, outcomes + 1), not negative
    # Satiation grows with an item's sameness: the share of the latest items that are of its kind.
    memory: Tensor  # (decays, 2) what counts as the latest, shown and engaged with; sums to 1
    satiation: Tensor  # (ramps, outcomes + 1) its rise over each equal part of 0 to 1, not negative
    repetition: Tensor  # (decays, outcomes), not negative

    # Facts of the log.
    centre: Tensor  # (inputs,) the mean step's
    spread: Tensor  # (inputs,)
    length: Tensor  # of the mean episode, in steps
    dispersion: Tensor  # (outcomes,) the variance of each, over that of a coin with its mean

    def to_arrays(self) -> Arrays:
        fields = self.__dataclass_fields__
        return {name: np.atleast_1d(np.asarray(getattr(self, name))) for name in fields}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Simulator:
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        has_take, has_size, low, high = tensors.pop("outcomes").tolist()
        return cls(Outcomes(bool(has_take), bool(has_size), low, high), **tensors)

    def among(self, slots: Tensor) -> Simulator:
        """With only these slots, numbered anew."""
        return replace(self, **{name: getattr(self, name)[slots] for name in _BY_ITEM})

    @property
    def n_inputs(self) -> int:
        return PUSHES + 2 * self.push.shape[1]

    def fresh(self, rows: int, places: int) -> Traces:
        return Traces(
            torch.zeros(rows, len(DECAYS), self.n_inputs),
            torch.zeros(rows, len(DECAYS), 2, self.kind.shape[1]),
            torch.zeros(rows, LATEST_STEPS, 2),
            torch.zeros(rows, RECENT_STEPS, places, dtype=torch.long),
        )

    def after(
        self,
        traces: Traces,
        slates: Slates,
        values: Tensor | None = None,
        nudge: Tensor | float = 0,
    ) -> Traces:
        """The traces one step later. For gradients, give the outcomes, and a `nudge` to the inputs."""
        values = self.outcomes.observed(slates)[0] if values is None else values
        inputs = self._step_inputs(slates, values, traces.kinds) + nudge
        return Traces(
            tracing.faded(traces.sums, self._standard(inputs)),
            tracing.faded(traces.kinds, self._step_kinds(slates, values.detach())),
            tracing.shifted(traces.latest, inputs[:, _LATEST]),
            tracing.shifted(traces.recent, slates.slot),
        )

    def along(self, slates: Slates, starts: np.ndarray) -> Traces:
        """The traces before each step of whole episodes."""
        values = self.outcomes.observed(slates)[0]
        kinds = tracing.sums_before(self._step_kinds(slates, values), starts)
        inputs = self._step_inputs(slates, values, kinds)
        return Traces(
            tracing.sums_before(self._standard(inputs), starts),
            kinds,
            tracing.windows_before(inputs[:, _LATEST], starts, LATEST_STEPS),
            tracing.windows_before(slates.slot, starts, RECENT_STEPS),
        )

    def logits(self, traces: Traces, user: Tensor, slot: Tensor) -> Tensor:
        """(rows, places, outcomes) for (rows, dim) hidden users who look at the items."""
        return self.offsets(traces, slot) + (self.loading[slot] * user[:, None, None]).sum(3)

    def means(self, traces: Traces, user: Tensor, slot: Tensor, exposure: Tensor) -> Tensor:
        """(rows, places, outcomes) expected of (rows, dim) hidden users."""
        means = self.logits(traces, user, slot).sigmoid()
        looked = F.pad(exposure[..., None], (0, self.outcomes.width - 1), value=1.0)
        return means * looked if self.outcomes.has_take else means

    def draw(self, means: Tensor, uniforms: Tensor) -> Tensor:
        """Outcomes with these means, and with the variance that the log's have."""
        coins = (uniforms < means).float()
        return torch.lerp(means, coins, self.dispersion.sqrt())

    def offsets(self, traces: Traces, slot: Tensor) -> Tensor:
        """(rows, places, outcomes): the logits for these slots, less the hidden user's part."""
        rows = max(_MOST_COMPARED // (RECENT_STEPS * traces.recent.shape[2] * slot.shape[1]), 1)
        blocks = zip(traces.recent.split(rows), slot.split(rows), strict=True)
        same = [(recent[:, None] == own[:, :, None, None]).any(3) for recent, own in blocks]
        repeats = torch.cat(same) & (slot > 0)[..., None]
        sated = self.ramps(traces.kinds, rows_of(self.kind, slot)) @ self.satiation[:, :-1]
        worn = repeats.float() @ self._repeat_costs
        return rows_of(self.bias, slot) + self.moods(traces)[:, None] - sated - worn

    def all_offsets(self, traces: Traces) -> Tensor:
        """(rows, outcomes, slots): `offsets` for every slot."""
        sated = (self.ramps(traces.kinds, self.kind) @ self.satiation[:, :-1]).transpose(1, 2)
        found = self.bias.T + self.moods(traces)[..., None] - sated
        recent = traces.recent.flatten(1)[:, None]
        costs = self._repeat_costs.T.repeat_interleave(traces.recent.shape[2], 1) * (recent > 0)
        return found.scatter_add(2, recent.expand_as(costs), -costs)

    def moods(self, traces: Traces) -> Tensor:
        """(rows, outcomes): what the episode so far adds to every item's logits."""
        moved = traces.sums.flatten(1) @ (self.mood * self.scale[:, None, None]).flatten(0, 1)
        return moved - self.tiredness(traces) @ self.fatigue[:, :-1]

    def leaving_logits(self, traces: Traces) -> Tensor:
        """Of leaving after the step that left these traces."""
        moved = traces.sums.flatten(1) @ (self.leaving * self.scale[:, None]).flatten()
        return self.leaving_bias + moved + self.tiredness(traces) @ self.fatigue[:, -1]

    def leaving_after_a_mean_step(self, traces: Traces) -> Tensor:
        step = (torch.arange(self.n_inputs) == STEP).float()
        return self.leaving_logits(traces._replace(sums=tracing.faded(traces.sums, step[None])))

    @cached_property
    def leaving_slopes(self) -> Tensor:
        """(inputs,): what each adds to the logit of leaving straight after its step."""
        return self.scale @ self.leaving / self.spread

    def tiredness(self, traces: Traces) -> Tensor:
        latest = (traces.latest - self.centre[_LATEST]) / self.spread[_LATEST]
        return F.softplus(latest.flatten(1) @ self.tiring + self.tiring_bias)

    def likeness(self, kinds: Tensor, kind: Tensor) -> Tensor:
        """(rows, k): how like the items last engaged with these (.., k, kind) ones are."""
        latest = kinds[:, _ALIKE_DECAY, 1:] * (1 - DECAYS[_ALIKE_DECAY])
        return (latest @ kind.transpose(-1, -2))[:, 0]

    def ramps(self, kinds: Tensor, kind: Tensor) -> Tensor:
        """(rows, k, ramps): how much of each part of 0 to 1 these items' sameness has passed."""
        latest = (self.memory * self._share[:, None]).flatten()[None] @ kinds.flatten(1, 2)
        sameness, count = (latest @ kind.transpose(-1, -2))[:, 0, :, None], len(self.satiation)
        return (count * sameness - torch.arange(count)).clamp(0, 1)

    def item_inputs(
        self, push: Tensor, sated: Tensor, likeness: Tensor, exposure: Tensor, values: Tensor
    ) -> list[Tensor]:
        """Each (rows, k): what an item adds to its step's inputs from `ENGAGED` on."""
        engaged, amount = self.outcomes.engagement(values)
        pushes = push.unbind(-1)
        return [
            engaged,
            amount,
            exposure * sated,
            engaged * likeness,
            *(exposure * each for each in pushes),
            *(engaged * each for each in pushes),
        ]

    @cached_property
    def scale(self) -> Tensor:
        """(decays,): makes the fading sums of independent steps about as large as one step."""
        return torch.maximum(1 - DECAYS**2, 1 / self.length).sqrt()

    @cached_property
    def _share(self) -> Tensor:
        """(decays,): makes fading sums into means."""
        return torch.maximum(1 - DECAYS, 1 / self.length)

    @cached_property
    def _repeat_costs(self) -> Tensor:
        """(RECENT_STEPS, outcomes)"""
        return (DECAYS ** torch.arange(RECENT_STEPS)[:, None] * self._share) @ self.repetition

    def _step_kinds(self, slates: Slates, values: Tensor) -> Tensor:
        """A whole slate counts as 1, and so does the engagement with one that went well."""
        shown = slates.exposure / slates.exposure.sum(1, keepdim=True).clamp(min=1e-6)
        engaged = values[..., 0] / (self.centre + self.spread)[ENGAGED]
        return torch.stack([shown, engaged], 1) @ rows_of(self.kind, slates.slot)

    def _step_inputs(self, slates: Slates, values: Tensor, kinds: Tensor) -> Tensor:
        kind, push = rows_of(self.kind, slates.slot), rows_of(self.push, slates.slot)
        sated = self.ramps(kinds, kind) @ self.satiation[:, -1]
        parts = self.item_inputs(push, sated, self.likeness(kinds, kind), slates.exposure, values)
        return F.pad(torch.stack(parts, 2).sum(1), (1, 0), value=1.0)

    def _standard(self, inputs: Tensor) -> Tensor:
        return (inputs - self.centre) / self.spread


def rows_of(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]`, whose gradient is several times quicker this way."""
    return table.index_select(0, index.flatten()).unflatten(0, index.shape)
