"""How well a twin knows episodes that it did not learn from."""

import math

import numpy as np
import torch
from pydantic import BaseModel

from longplay.mdp.fit import HeldOut
from longplay.mdp.trajectories import Trajectories
from longplay.twin.steps import Steps
from longplay.twin.twin import Twin

_MOST_EVENTS = 30_000


class TwinFit(BaseModel):
    """The twin on episodes that it did not learn from, replayed as they were logged."""

    #: The share of the feedback's variance that it explains.
    feedback_r2: float
    #: Its chance of leaving, summed, over the leavings that there were: 1 is right.
    leaving_ratio: float | None = None
    #: The share of the log loss of a constant chance of leaving that it saves.
    leaving_skill: float | None = None
    #: Its mean return, over theirs. Each is all the feedback over all the leavings: 1 is right.
    return_ratio: float | None = None
    #: The logarithm of that ratio, less what chance explains of it.
    return_error: float = 0.0
    #: The same for `leaving_ratio`.
    leaving_error: float = 0.0
    #: Nats by which its chances of leaving, scaled to the right sum, beat a constant chance.
    leaving_evidence: float = 0.0


def twin_fit(twin: Twin, held: HeldOut) -> TwinFit | None:
    """Before each step the twin knows the earlier answers, and no later one."""
    trajectories, inference = held.trajectories, twin.inference
    histories, sample = trajectories.histories, held.sample(_MOST_EVENTS, 0).events
    events, leads, _ = trajectories.steps(sample[histories.item[sample] < twin.domain.n_items])
    if not len(events):
        return None
    feedback = histories.feedback[events]
    expected = torch.cat(
        [
            twin.expected(*inference.logits_of(known, histories.item[at, None]))[:, 0]
            for at, known in inference.along(histories, events)
        ]
    ).numpy()
    if trajectories.exposure is not None:
        expected *= trajectories.exposure[events]
    r2 = 1 - np.mean((feedback - expected) ** 2) / feedback.var() if feedback.var() else 1
    found, seen = TwinFit(feedback_r2=r2), trajectories.uncensored[events]
    if not (left := trajectories.ending[events[leads & seen]]).any():
        return found
    hazard, last = _hazards(twin, trajectories, events[leads & seen])
    found.leaving_skill = _skill(hazard[~last], left[~last])
    found.leaving_evidence = _evidence(hazard[~last], left[~last])
    hazard[last] = 1
    found.leaving_ratio = float(hazard.sum() / left.sum())
    found.leaving_error = _unexplained(found.leaving_ratio, _variance(hazard, left))
    if feedback.sum() * expected.sum() > 0:
        found.return_ratio = float(expected.sum() / feedback.sum()) / found.leaving_ratio
        chance = _variance(expected, feedback) + _variance(hazard, left)
        found.return_error = _unexplained(found.return_ratio, chance)
    return found


def _unexplained(ratio: float, variance: float) -> float:
    return max(math.log(max(ratio, 1e-9)) ** 2 - variance, 0) ** 0.5


def _variance(foreseen: np.ndarray, seen: np.ndarray) -> float:
    """Of the ratio of their sums, if what is foreseen is right.

    >>> _variance(np.full(4, 0.5), np.array([1, 0, 0, 1]))
    0.25
    """
    return float(np.square(foreseen - seen).sum() / seen.sum() ** 2)


def _hazards(
    twin: Twin, trajectories: Trajectories, events: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The chance of leaving after each event's slate, and whether the horizon ends the episode there."""
    histories, exposure = trajectories.histories, trajectories.exposure
    near = np.isin(histories.episode, histories.episode[events])
    looks = None if exposure is None else exposure[near]
    steps = Steps.of(histories.keep(near), twin.domain.rules, twin.inference.slots, looks)
    after = steps.of_event[near.cumsum()[events] - 1] + 1
    simulator = twin.inference.simulator
    logits = simulator.leaving_logits(simulator.along(steps.slates, steps.starts).at(after))
    length = after - np.flatnonzero(steps.starts)[steps.starts.cumsum()[after] - 1]
    return logits.sigmoid().numpy(), length == twin.horizon


def _skill(hazard: np.ndarray, left: np.ndarray) -> float | None:
    """
    >>> round(_skill(np.array([0.5**0.5, 1 - 0.5**0.5]), np.array([True, False])), 6)
    0.5
    """
    varied = left.any() and not left.all()
    return 1 - _log_loss(hazard, left) / _log_loss(left.mean(), left) if varied else None


def _evidence(hazard: np.ndarray, left: np.ndarray) -> float:
    """
    >>> round(_evidence(np.array([0.3, 0.1]), np.array([True, False])) / math.log(1.5), 6)
    2.0
    """
    if not left.any():
        return 0.0
    return _log_loss(left.mean(), left) - _log_loss(hazard * left.sum() / hazard.sum(), left)


def _log_loss(chance: np.ndarray | float, left: np.ndarray) -> float:
    return float(-np.log(np.where(left, chance, 1 - np.asarray(chance)).clip(1e-6, 1)).sum())
