"""Histories with what learning and scoring need besides: rewards, likes and endings."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from longplay.errors import LongplayError
from longplay.mdp.episodes import EpisodeRule, episode_starts, terminations
from longplay.mdp.events import Events
from longplay.mdp.feedback import Feedback
from longplay.mdp.histories import Histories
from longplay.mdp.rules import Rules

RewardRule = Literal["graded", "feedback", "one", "inverted", "final-return", "final-length"]


@dataclass(frozen=True)
class Trajectories:
    histories: Histories
    feedback: Feedback
    liked: np.ndarray  # (N,)
    #: (N,) the episode ended with this event. Any other last event was only truncated.
    terminated: np.ndarray
    #: (N,) the logging policy's chance of each pick, where the log has it.
    propensity: np.ndarray | None = None

    @classmethod
    def of(
        cls, events: Events, rules: Rules, known: np.ndarray, visible: np.ndarray
    ) -> "Trajectories":
        """The `visible` events. `known` is the policy's index for each user, or -1."""
        histories = histories_of(events.keep(visible), rules.episode, known)
        liked = rules.feedback.liked(events)[visible]
        return cls(
            histories,
            rules.feedback,
            liked,
            terminations(events, rules.episode, visible),
            None if events.propensity is None else events.propensity[visible],
        )

    def __len__(self) -> int:
        return len(self.liked)

    @property
    def positive(self) -> np.ndarray:
        """Events that may be a target: all but those that were shown and ignored."""
        return ~self.feedback.ignored(self.histories.feedback)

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
        offsets = self.histories.episode_offsets
        final = np.zeros_like(rewards)
        final[offsets[1:] - 1] = np.add.reduceat(rewards, offsets[:-1])
        return final


def histories_of(events: Events, rule: EpisodeRule, known: np.ndarray) -> Histories:
    """One row per user of `events`, with the last episode open."""
    return Histories(
        known,
        events.offsets,
        np.diff(events.offsets) > 0,
        events.item,
        events.feedback,
        episode_starts(events, rule),
    )
