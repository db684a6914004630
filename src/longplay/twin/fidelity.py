"""How well a twin knows episodes that it did not learn from."""

import numpy as np
import torch
from pydantic import BaseModel

from longplay.learning.trunk import States
from longplay.mdp.fit import HeldOut
from longplay.twin.ensemble import Twin
from longplay.twin.member import Member


class TwinFit(BaseModel):
    """The twin on episodes that it did not learn from, under the logged items."""

    #: The share of the feedback's variance that it explains.
    feedback_r2: float
    #: Its chance of leaving, summed, over the leavings that there were: 1 is right.
    leaving_ratio: float | None
    #: The share of the log loss of a constant chance of leaving that it saves.
    leaving_skill: float | None


def twin_fit(twin: Twin, held: HeldOut) -> TwinFit | None:
    trajectories, n_items = held.trajectories, twin.domain.n_items
    histories = trajectories.histories
    sample = held.sample(int(min(20_000, 3e7 / n_items)), 0).events
    events, leads, _ = trajectories.steps(sample[histories.item[sample] < n_items])
    if not len(events):
        return None
    feedback, left = histories.feedback[events], trajectories.ending[events][leads]
    levels, firsts = twin.members[0].values.cpu().numpy(), np.flatnonzero(leads)
    level = np.maximum.reduceat(np.abs(feedback[:, None] - levels).argmin(1), firsts)

    @torch.no_grad()
    def predictions(member: Member) -> tuple[np.ndarray, np.ndarray]:
        def read(states: States, items: torch.Tensor) -> tuple[torch.Tensor, ...]:
            logit = member.logits(states, items[:, None], member.item_scores(states).softmax(1))
            added = member.added_hazard(states, items[:, None])[:, 0]
            return member.expected(logit[:, 0]), member.leaving(states), added

        expected, leaving, added = member.gather(histories, events, read)
        added += member.by_take.cpu().numpy()[histories.item[events]] * (feedback > 0)
        parts = leaving[firsts], np.add.reduceat(added, firsts), level
        hazard = member.hazard(*(torch.tensor(part, device=member.device) for part in parts))
        return expected, hazard.cpu().numpy()

    expected, hazard = (
        np.mean(part, 0) for part in zip(*map(predictions, twin.members), strict=True)
    )
    expected = (
        expected if trajectories.exposure is None else expected * trajectories.exposure[events]
    )

    def log_loss(chance: np.ndarray | float) -> float:
        return -np.log(np.where(left, chance, 1 - np.asarray(chance)).clip(1e-6)).mean()

    varied = left.any() and not left.all()
    return TwinFit(
        feedback_r2=1 - np.mean((feedback - expected) ** 2) / feedback.var()
        if feedback.var()
        else 1,
        leaving_ratio=hazard.sum() / left.sum() if left.any() else None,
        leaving_skill=1 - log_loss(hazard) / log_loss(left.mean()) if varied else None,
    )
