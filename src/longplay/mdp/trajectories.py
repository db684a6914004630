"""Histories with what learning and scoring need besides: rewards, likes and endings."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from longplay.errors import LongplayError
from longplay.mdp.episodes import PAUSE, EpisodeRule, episode_starts, terminations
from longplay.mdp.events import Events
from longplay.mdp.exposure import debiasing_weights
from longplay.mdp.feedback import Feedback
from longplay.mdp.histories import Histories, changes
from longplay.mdp.rules import Rules

RewardRule = Literal["graded", "feedback", "one", "inverted", "final-return", "final-length"]

#: What the default model adds up over an episode. Where most ratings are middling the graded reward
#: is negative on average, and a user's leaving would cost nothing.
SESSION_REWARD: RewardRule = "feedback"


class Steps(NamedTuple):
    """Events in order, and whether each is the first among them of its slate, and of its episode."""

    events: np.ndarray
    leads: np.ndarray
    starts: np.ndarray


@dataclass(frozen=True)
class Trajectories:
    histories: Histories
    feedback: Feedback
    liked: np.ndarray  # (N,)
    #: (N,) the episode ended with this event. Any other last event was only truncated.
    terminated: np.ndarray
    #: (N,) the logging policy's chance of each pick, where the log has it.
    propensity: np.ndarray | None = None
    #: (N,) from 0, or -1; and the chance that it was looked at there. None without positions.
    position: np.ndarray | None = None
    exposure: np.ndarray | None = None
    #: (N,) whether the user chose it themselves. None where the log does not say.
    own: np.ndarray | None = None
    #: (N, parts) of a compound goal.
    outcomes: np.ndarray | None = None
    #: (N,) whether it came too near the log's end for an ending to be seen. None where none did.
    censored: np.ndarray | None = None

    @classmethod
    def of(
        cls, events: Events, rules: Rules, known: np.ndarray, visible: np.ndarray
    ) -> Trajectories:
        """The `visible` events. `known` is the policy's index for each user, or -1."""
        shown = events.keep(visible)
        time = None if rules.episode == "user" else shown.time
        return cls(
            histories_of(shown, rules.episode, known),
            rules.feedback,
            rules.feedback.liked(shown.feedback),
            terminations(events, rules.episode, visible),
            shown.propensity,
            shown.position,
            None if shown.position is None else rules.exposure_at(shown.position),
            shown.own,
            shown.outcomes,
            None if time is None else time > time.max() - PAUSE,
        )

    def __len__(self) -> int:
        return len(self.liked)

    def keep(self, mask: np.ndarray) -> Trajectories:
        """Only the marked events. An episode whose last event goes counts as truncated."""
        columns = {
            field.name: column[mask]
            for field in fields(self)
            if isinstance(column := getattr(self, field.name), np.ndarray)
        }
        return replace(self, histories=self.histories.keep(mask), **columns)

    @property
    def positive(self) -> np.ndarray:
        """Events that may be a target: all but those that were shown and ignored."""
        return ~(self.feedback.ignored(self.histories.feedback) & self.credited)

    @cached_property
    def credited(self) -> np.ndarray:
        """Events that the logging policy picked: all but users' own choices."""
        return np.ones(len(self), bool) if self.own is None else ~self.own

    @property
    def is_plain(self) -> bool:
        """Whether each event is one step."""
        return self.histories.leads is None and self.own is None

    @cached_property
    def last_of_step(self) -> np.ndarray:
        """(N,) the last event of each one's step: a slate, and the own choices that follow it."""
        histories = self.histories
        opens = self.credited if histories.leads is None else self.credited & histories.leads
        ends = np.append(np.flatnonzero(opens | histories.starts)[1:], len(self)) - 1
        return np.repeat(ends, np.diff(ends, prepend=-1))

    @cached_property
    def ending(self) -> np.ndarray:
        """(N,) the episode ended with this event's step."""
        return self.terminated if self.is_plain else self.terminated[self.last_of_step]

    @cached_property
    def uncensored(self) -> np.ndarray:
        """(N,) events to measure leaving on. Among the others a stay shows, and a leaving does not."""
        return (
            np.ones(len(self), bool) if self.censored is None else ~self.censored[self.last_of_step]
        )

    @cached_property
    def weight(self) -> np.ndarray | None:
        """(N,) weights that take position bias out of a mean over events. None if there is none."""
        if self.exposure is None or (self.exposure == 1).all():
            return None
        shown, weight = self.credited, np.ones(len(self), np.float32)
        parts = self.histories.item, self.exposure, self.positive
        weight[shown] = debiasing_weights(*(part[shown] for part in parts))
        return weight

    def propensities_of(self, events: np.ndarray) -> np.ndarray | None:
        """Those of the logger's picks among `events`, if it has them all."""
        if self.propensity is None:
            return None
        found = self.propensity[events[self.credited[events]]].astype(float)
        return found if np.isfinite(found).all() else None

    def steps(self, events: np.ndarray) -> Steps:
        """The logger's picks among `events`, by slate."""
        events = events[self.credited[events]]
        histories = self.histories
        return Steps(events, changes(histories.slate[events]), changes(histories.episode[events]))

    def rewards(self, rule: RewardRule | None = None) -> np.ndarray:
        """Each event's reward. With no rule, the default for this kind of feedback."""
        values = self.histories.feedback
        default = self.feedback.reward(values)
        match rule:
            case "graded" if self.feedback.kind != "rating":
                raise LongplayError("reward=graded needs ratings. Give their top: --set scale=5.")
            case "feedback":
                return self.feedback.tamed(values)
            case "one":
                return np.ones_like(default)
            case "inverted":
                poor = default <= -1 if self.feedback.kind == "rating" else ~self.liked
                return np.where(poor, 1, -0.1).astype(np.float32)
            case "final-return":
                return self._at_the_end(default)
            case "final-length":
                return self._at_the_end(np.ones_like(default))
        return default

    def _at_the_end(self, rewards: np.ndarray) -> np.ndarray:
        histories = self.histories
        totals = np.add.reduceat(rewards * self.credited, histories.episode_offsets[:-1])
        last = self.last_of_step + 1 == histories.episode_offsets[histories.episode + 1]
        return totals[histories.episode] * last


def histories_of(events: Events, rule: EpisodeRule, known: np.ndarray) -> Histories:
    """One row per user of `events`, with the last episode open."""
    return Histories(
        known,
        events.offsets,
        np.diff(events.offsets) > 0,
        events.item,
        events.feedback,
        episode_starts(events, rule),
        events.leads,
        events.contexts,
        list_ids=events.list_ids,
        own=events.own,
        passed_over=events.passed_over,
    )
