"""A policy's feedback per row, estimated on held-out events."""

from dataclasses import replace

import numpy as np
import torch

from longplay.estimators.per_step import Steps, Support, supported_estimates
from longplay.estimators.picks import Served, picks_of, places_of, twin_states
from longplay.estimators.twin import Twin
from longplay.mdp.fitting import HeldOut
from longplay.mdp.policy import Domain, batches
from longplay.metrics.intervals import Draws, Resampler

_MOST_ROWS, _CELLS = 200_000, 1e8
_UNLIKELY = 0.1  # of a uniform draw's chance


class StepTest:
    """The logger's held-out picks, prepared once for all the policies that will be judged."""

    def __init__(self, domain: Domain, held: HeldOut, twin: Twin | None, seed: int) -> None:
        self.domain, self.held, self.twin = domain, held, twin
        most = int(np.clip(_CELLS / domain.n_items, 1000, _MOST_ROWS))
        self.steps = held.trajectories.steps(held.sample(most, seed).events)
        self.unit = held.trajectories.histories.row[self.steps.events]
        self.resampler = Resampler(self.unit, seed)
        self.states = twin and twin_states(twin, held, self.steps.events)

    def score(self, served: Served) -> tuple[dict[str, Draws], Support]:
        """With logged propensities a row counts if the policy puts its item in its position.

        Estimated ones know no positions, and nor may the log. Then a row counts if its item is in
        the policy's slate at all, by how much more or less it would be looked at there.
        """
        logged, rules, events = self.held.trajectories, self.domain.rules, self.steps.events
        picks, uniform = picks_of(served, self.held, 1, self.steps), served.uniform
        place, size = places_of(self.held, self.steps)
        propensity = None if logged.propensity is None else logged.propensity[events].astype(float)
        estimated = propensity is None or not np.isfinite(propensity).all()
        looks = np.ones(len(events)) if logged.exposure is None else logged.exposure[events]
        drawn = picks.open / picks.allowed.clip(1)
        if logged.position is not None and not estimated:
            target = (1 - uniform) * (picks.place == place) + uniform * drawn
            size = np.ones_like(size)
        else:
            moved = 1.0 if logged.position is None else rules.exposure_at(picks.place) / looks
            target = (1 - uniform) * (picks.place >= 0) * moved + uniform * (size * drawn).clip(
                max=1
            )
        steps, unlikely = Steps(self.unit, logged.histories.feedback[events], target), None
        if self.twin:
            own, picked, chance, unlikely = self._modelled(served, picks.item)
            steps = replace(steps, modelled=looks * own, modelled_pick=looks * picked)
        if propensity is None or estimated:
            propensity = (size * chance).clip(1e-7, 1)
        shares = propensity / size
        even = not estimated and np.ptp(shares) < 1e-9 and shares[0] * self.domain.n_items < 1.01
        steps = replace(steps, weight=target / propensity)
        doubted = unlikely if estimated else None
        position = None if logged.position is None else logged.position[events]
        found, support = supported_estimates(steps, position, even, self.resampler, doubted)
        for part, values in zip(
            rules.goal, () if logged.outcomes is None else logged.outcomes[events].T, strict=False
        ):
            alone = Steps(self.unit, values, steps.weight)
            found[f"snips/{part}"] = supported_estimates(
                alone, None, even, self.resampler, doubted
            )[0]["snips"]
        return found, support

    @torch.no_grad()
    def _modelled(self, served: Served, picks: np.ndarray) -> list[np.ndarray]:
        """By the twin: the logged item's feedback, the pick's, the logged item's chance, and
        whether the pick is one that the logger would hardly make."""
        assert self.twin and self.states
        member, n_items, found = self.twin.members[0], self.domain.n_items, []
        histories, events, uniform = (
            self.held.trajectories.histories,
            self.steps.events,
            served.uniform,
        )
        items = np.column_stack([histories.item[events], picks]).clip(0, n_items - 1)
        for batch in batches(len(events), 10 * n_items if uniform else 2 * n_items):
            part, both = self.states[batch], torch.tensor(items[batch], device=member.device)
            logits = member.feedback.over(part)
            chances = member.item_scores(part).softmax(1)
            logits = torch.lerp((chances * logits).sum(1, keepdim=True), logits, member.trusted)
            own, picked = member.expected(logits.gather(1, both)).T
            chance, of_pick = chances.gather(1, both).T
            unlikely = (of_pick * n_items < _UNLIKELY).float()
            if uniform:
                choices = served.selector.choices_before(histories, events[batch])
                if choices.items is not None:
                    listed = torch.tensor(choices.items.clip(0), device=member.device).long()
                    logits, chances = logits.gather(1, listed), chances.gather(1, listed)
                open = torch.from_numpy(~choices.barred).to(member.device)
                spread = open / open.sum(1, keepdim=True).clamp(min=1)
                picked = torch.lerp(picked, (member.expected(logits) * spread).sum(1), uniform)
                rare = ((chances * n_items < _UNLIKELY) * spread).sum(1)
                unlikely = torch.lerp(unlikely, rare, uniform)
            found.append(torch.stack([own, picked, chance, unlikely]))
        return list(torch.cat(found, 1).cpu().numpy())
