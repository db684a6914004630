"""A blend as one step of tensors in and out, for export."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longplay.learning.network import pick_rows
from longplay.learning.tokens import EVENT, NEW_USER, OWN_CHOICE, Chunk
from longplay.learning.trunk import States
from longplay.mdp.histories import Histories
from longplay.policies.auto.blend import Blend
from longplay.twin.belief import Belief, on_a_new_visit
from longplay.twin.inference import Knowledge
from longplay.twin.population import counted
from longplay.twin.steps import Slates


class BlendStep(nn.Module):
    """One token for one user. Its signal is the feedback itself, which takes one of `levels`."""

    def __init__(self, blend: Blend, levels: np.ndarray) -> None:
        super().__init__()
        self.blend, self.ranker, self.prices = blend, blend.ranker, blend.planner.prices
        self.inference, rules = blend.planner.inference, blend.ranker.domain.rules
        levels = np.unique(levels)
        self.levels = torch.tensor(levels, dtype=torch.float32)
        self.curves = torch.tensor(
            np.stack([rules.feedback.reward(levels), rules.feedback.tamed(levels)])
        )
        self.least_liked = rules.feedback.least_liked
        self.exposure = torch.from_numpy(rules.exposure_at(np.arange(len(rules.slate))))[None]
        self.slots = nn.Buffer(torch.tensor(self.inference.slots))
        sizes = torch.tensor([0, *(feature.size for feature in rules.context_features)])
        self.start = blend.start(Histories.of([[]]))
        self.parts = len(self.start.settled.parts)
        self.first_codes = sizes.cumsum(0)[:-1]

    def empty(self) -> list[Tensor]:
        """The carry: what was known before the slate and now, the slate so far, the ranker's own."""
        start: Any = self.start
        slate = torch.zeros_like(self.exposure)
        parts = *start.settled.parts, *start.settled.parts, slate.long(), slate, slate
        return [
            torch.zeros_like(each)
            for each in (*parts, *start.ranker.states.parts, *start.ranker.carry)
        ]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        size = 5 if self.ranker.trunk.context else 4
        (kind, item, feedback, user, *codes), carry = inputs[:size], list(inputs[size:])
        along = (feedback - self.levels[:-1]).clamp(min=0).minimum(self.levels.diff())
        curves = self.curves[:, 0] + (self.curves.diff() * along / self.levels.diff()).sum(1)
        picked, own, parts = kind == EVENT, kind == OWN_CHOICE, self.parts

        token = kind * ~own, item, curves[:1] * (picked | own), user, *codes
        held = carry[2 * parts + 3 :]
        states, after = self.ranker.trunk(Chunk(*(part[None] for part in token)), held[3:])
        # In double precision, where the least number above 0 is not flushed to 0.
        read = ~picked | (feedback.double() >= torch.tensor(self.least_liked, dtype=torch.double))
        held = pick_rows(read, [*states.parts, *after], held)

        settled, known = carry[:parts], carry[parts : 2 * parts]
        slate = Slates(*carry[2 * parts : 2 * parts + 3])
        goes_on = picked & (slate.exposure[:, -1] == 0)
        settled = pick_rows(goes_on, settled, known)
        slate = Slates(*(part * goes_on for part in slate))
        place = (torch.arange(slate.slot.shape[1]) == (slate.exposure > 0).sum()) & picked
        row = self.slots[item], self.exposure, curves[1] * (feedback != 0)
        slate = Slates(*(torch.where(place, new, old) for new, old in zip(row, slate, strict=True)))
        before = self._met(Knowledge.of(settled), kind, item, user, codes)
        known = pick_rows(picked, self.inference.after(before, slate).parts, before.parts)

        values = self.blend.weight * self.blend.planner.totals(Knowledge.of(known))
        scores = self.ranker.item_scores(States(*held[:3])) + values[:, self.slots]
        return scores, *(part.clone() for part in (*before.parts, *known, *slate, *held))

    def _met(
        self, known: Knowledge, kind: Tensor, item: Tensor, user: Tensor, codes: list[Any]
    ) -> Knowledge:
        """After a marker or an own choice. A recommendation changes nothing here."""
        simulator, new_user, own = self.inference.simulator, kind == NEW_USER, kind == OWN_CHOICE
        marker, (prior, visit) = (kind != EVENT) & ~own, self.inference.prior(user)
        fresh = on_a_new_visit(Belief(*pick_rows(new_user, prior, known.belief)), visit)
        kept = torch.stack([~marker, ~new_user], 1)[..., None]
        choices = known.choices * kept + own * counted(simulator.vector[self.slots[item]])[:, None]
        context = torch.zeros_like(known.context)
        if codes:
            context = F.embedding(codes[0] + self.first_codes, simulator.by_context).sum(1)
        traces = [part * ~marker for part in known.traces]
        return Knowledge.of([*traces, *pick_rows(marker, fresh, known.belief), choices, context])
