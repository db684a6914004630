"""The part of a log that a simulator learns from: whole users, in batches."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from longplay.mdp.histories import Histories, ranges
from longplay.mdp.policy import Domain
from longplay.mdp.trajectories import Trajectories
from longplay.twin.outcomes import Outcomes
from longplay.twin.steps import Steps, own_choices

BATCH_EVENTS = 4096
_MOST_SLOTS = 4096
_LONGEST = 400  # steps of a simulated episode
_CAPPED = 0.05  # if this share of episodes are as long as the longest, the service ended them


@dataclass(frozen=True)
class UserBatch:
    histories: Histories
    steps: Steps
    users: Tensor  # (users,) numbered through the sample
    visits: Tensor  # (episodes,) likewise
    episode: Tensor  # (steps,) within the batch
    user: Tensor  # (episodes,) within the batch
    left: Tensor  # (steps,) whether the user left after the step before
    could_leave: Tensor  # (steps,) whether that is known
    #: The slot and the episode of each own choice.
    own_slot: Tensor
    own_episode: Tensor
    context: Tensor  # (steps, features) rows of `Simulator.by_context`


@dataclass(frozen=True)
class Sample:
    batches: list[UserBatch]
    slots: np.ndarray  # (items,)
    outcomes: Outcomes
    length: float  # of the mean episode, in steps
    horizon: int  # steps for which an episode is simulated, at most

    @classmethod
    def of(cls, train: Trajectories, domain: Domain, most_events: int, seed: int) -> Sample:
        """Users with recommendations, at random. Of a long history, only the end is read."""
        histories = train.histories
        rows = np.random.default_rng(seed).permutation(np.unique(histories.row[train.credited]))
        lengths = histories.lengths[rows].clip(max=BATCH_EVENTS)
        batch_of = (np.cumsum(lengths) - lengths)[np.cumsum(lengths) - lengths < most_events]
        bounds = np.flatnonzero(np.diff(batch_of // BATCH_EVENTS, prepend=-1, append=-1))
        end = histories.offsets[1:][rows[: len(batch_of)]]
        begin = end - lengths[: len(end)]
        events = ranges(begin, end)
        slots = _slots(histories.item[events], domain.n_items)

        batches, visits = [], 0
        for first, last in pairwise(bounds.tolist()):
            spans = begin[first:last], end[first:last]
            part = histories.spans(rows[first:last], *spans, np.ones(last - first, bool))
            batches.append(_batch(train, domain, slots, part, ranges(*spans), first, visits))
            visits += len(batches[-1].visits)
        sizes = torch.cat([batch.episode.bincount() - 1 for batch in batches]).numpy()
        sizes, horizon = sizes[sizes > 0], 3 * sizes.max()
        if (sizes == sizes.max()).mean() >= _CAPPED:
            horizon = sizes.max()
            batches = [_without_endings_at(batch, horizon) for batch in batches]
        picks = histories.feedback[events[train.credited[events]]]
        outcomes = Outcomes.of(picks, domain.rules.feedback)
        return cls(batches, slots, outcomes, float(sizes.mean()), int(min(horizon, _LONGEST)))

    @property
    def n_slots(self) -> int:
        return int(self.slots.max()) + 1

    @property
    def n_events(self) -> int:
        return sum(len(batch.histories.item) for batch in self.batches)


def context_rows(codes: np.ndarray | None, rows: int, domain: Domain) -> Tensor:
    """(rows, features) codes as rows of one table. Without codes, every value is unknown."""
    sizes = np.array([feature.size for feature in domain.rules.context_features], np.int64)
    known = np.zeros((rows, len(sizes)), np.int64) if codes is None or not len(sizes) else codes
    return torch.from_numpy(known + sizes.cumsum() - sizes)


def _slots(items: np.ndarray, n_items: int) -> np.ndarray:
    """The commonest items get a slot each, and the others share slot 0."""
    counts, slots = np.bincount(items, minlength=n_items), np.zeros(n_items, np.int64)
    common = np.argsort(-counts, kind="stable")[:_MOST_SLOTS]
    slots[common] = np.arange(1, len(common) + 1)
    return slots


def _batch(
    train: Trajectories,
    domain: Domain,
    slots: np.ndarray,
    histories: Histories,
    events: np.ndarray,
    first_user: int,
    first_visit: int,
) -> UserBatch:
    exposure = None if train.exposure is None else train.exposure[events]
    steps, own = Steps.of(histories, domain.rules, slots, exposure), own_choices(histories)
    empty = np.append(steps.starts[1:], True)
    event = steps.event - empty  # an empty step goes by its episode's last event
    codes = None if histories.contexts is None else histories.contexts[event]
    return UserBatch(
        histories,
        steps,
        first_user + torch.arange(len(histories)),
        first_visit + torch.arange(steps.starts.sum()),
        torch.from_numpy(steps.starts.cumsum() - 1),
        torch.from_numpy(steps.row[steps.starts]),
        torch.from_numpy(empty).float(),
        torch.from_numpy(~steps.starts & (~empty | train.terminated[events[event]])).float(),
        torch.from_numpy(slots[histories.item[own]]),
        torch.from_numpy(histories.episode[own]).long(),
        context_rows(codes, len(steps), domain),
    )


def _without_endings_at(batch: UserBatch, cap: int) -> UserBatch:
    capped = (batch.episode.bincount() > cap)[batch.episode]
    return replace(batch, could_leave=batch.could_leave * (1 - batch.left * capped))
