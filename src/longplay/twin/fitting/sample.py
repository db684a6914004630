"""The part of a log that a simulator learns from: whole users, in batches of episodes."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from longplay.errors import LongplayError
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
class EpisodeBatch:
    steps: Steps
    n_events: int
    visits: Tensor  # (episodes,) numbered through the sample
    users: Tensor  # (episodes,) likewise
    share: Tensor  # (episodes,) one over its user's number of them
    episode: Tensor  # (steps,) within the batch
    left: Tensor  # (steps,) whether the user left after the step before
    could_leave: Tensor  # (steps,) whether that is known
    #: The slot and the episode of each own choice.
    own_slot: Tensor
    own_episode: Tensor
    context: Tensor  # (steps, features) rows of `Simulator.by_context`


@dataclass(frozen=True)
class Sample:
    histories: Histories
    batches: list[EpisodeBatch]
    slots: np.ndarray  # (items,)
    outcomes: Outcomes
    length: float  # of the mean episode, in steps
    horizon: int  # steps for which an episode is simulated, at most

    @classmethod
    def of(cls, train: Trajectories, domain: Domain, most_events: int, seed: int) -> Sample:
        """Users with recommendations, at random. Of a long history, only the end is read."""
        rng, whole = np.random.default_rng(seed), train.histories
        rows = rng.permutation(np.unique(whole.row[train.credited]))
        lengths = whole.lengths[rows].clip(max=BATCH_EVENTS)
        lengths = lengths[np.cumsum(lengths) - lengths < most_events]
        rows = rows[: len(lengths)]
        end = whole.offsets[1:][rows]
        histories = whole.spans(rows, end - lengths, end, np.ones(len(rows), bool))
        events = ranges(end - lengths, end)
        slots = _slots(histories.item, domain.n_items)

        visits = rng.permutation(histories.starts.sum())
        sizes = np.diff(histories.episode_offsets)[visits]
        cuts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // BATCH_EVENTS)) + 1
        batches = [
            _batch(train, domain, slots, histories, events, each) for each in np.split(visits, cuts)
        ]
        sizes = torch.cat([batch.episode.bincount() - 1 for batch in batches]).numpy()
        if not sizes.any():
            raise LongplayError("No recent event was recommended. Use --set recommended=no.")
        sizes, horizon = sizes[sizes > 0], 3 * sizes.max()
        if (sizes == sizes.max()).mean() >= _CAPPED:
            horizon = sizes.max()
            batches = [_without_endings_at(batch, horizon) for batch in batches]
        outcomes = Outcomes.of(histories.feedback[train.credited[events]], domain.rules.feedback)
        horizon = int(min(horizon, _LONGEST))
        return cls(histories, batches, slots, outcomes, float(sizes.mean()), horizon)

    @property
    def n_slots(self) -> int:
        return int(self.slots.max()) + 1

    @property
    def n_events(self) -> int:
        return len(self.histories.item)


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
    sample: Histories,
    in_train: np.ndarray,
    visits: np.ndarray,
) -> EpisodeBatch:
    """`in_train` has the place in `train` of each event of the `sample`."""
    begin, end = sample.episode_offsets[visits], sample.episode_offsets[visits + 1]
    users, events = sample.row[begin], in_train[ranges(begin, end)]
    histories = sample.spans(users, begin, end, np.ones(len(users), bool))
    exposure = None if train.exposure is None else train.exposure[events]
    steps, own = Steps.of(histories, domain.rules, slots, exposure), own_choices(histories)
    empty = np.append(steps.starts[1:], True)
    event = steps.event - empty  # an empty step goes by its episode's last event
    codes = None if histories.contexts is None else histories.contexts[event]
    last = events[np.where(empty, event, event - 1)]  # of the step before
    known = ~steps.starts & train.uncensored[last] & (~empty | train.terminated[last])
    return EpisodeBatch(
        steps,
        len(events),
        torch.from_numpy(visits),
        torch.from_numpy(users).long(),
        torch.from_numpy(1 / np.bincount(sample.row[sample.starts])[users]).float(),
        torch.from_numpy(steps.row),
        torch.from_numpy(empty).float(),
        torch.from_numpy(known).float(),
        torch.from_numpy(slots[histories.item[own]]),
        torch.from_numpy(histories.episode[own]).long(),
        context_rows(codes, len(steps), domain),
    )


def _without_endings_at(batch: EpisodeBatch, cap: int) -> EpisodeBatch:
    capped = (batch.episode.bincount() > cap)[batch.episode]
    return replace(batch, could_leave=batch.could_leave * (1 - batch.left * capped))
