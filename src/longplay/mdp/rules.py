"""The rules by which a log is read as a decision process."""

from typing import Literal

import numpy as np
import polars as pl
from pydantic import Field

from longplay.mdp.episodes import EpisodeRule, default_episode_rule, episode_starts
from longplay.mdp.events import Events
from longplay.mdp.feedback import Feedback
from longplay.settings import Settings
from longplay.tables.labels import MOST_TAGS

RepeatRule = Literal["never", "not-in-episode", "allowed"]


class RuleSettings(Settings):
    """What a user may set. Each rule left out is chosen from the training events."""

    episode: EpisodeRule | None = Field(None, description="What an episode is.")
    repeats: RepeatRule | None = Field(None, description="When an item may be shown again.")
    scale: float | None = Field(None, gt=0, description="The top of the rating scale.")
    liked: float | None = Field(None, description="The least feedback that counts as liked.")
    max_tags: int = Field(MOST_TAGS, ge=0, description="How many of the most used tags to keep.")


class Rules(Settings):
    episode: EpisodeRule = "user"
    repeats: RepeatRule = "never"
    feedback: Feedback = Feedback()


def choose_rules(
    training: Events,
    feedback_column: str | None,
    given: RuleSettings,
    zero_is_ignored: bool = False,
) -> Rules:
    episode = given.episode or default_episode_rule(training)
    return Rules(
        episode=episode,
        repeats=given.repeats or _default_repeat_rule(training, episode),
        feedback=Feedback.describe(
            training.feedback, feedback_column, given.scale, given.liked
        ).model_copy(update={"zero_is_ignored": zero_is_ignored}),
    )


def _default_repeat_rule(events: Events, rule: EpisodeRule) -> RepeatRule:
    def repeated_share(group: np.ndarray) -> float:
        pairs = pl.Series(group.astype(np.int64) << 32 | events.item)
        return 1 - pairs.n_unique() / len(events)

    if repeated_share(events.user) < 0.01:
        return "never"
    if events.propensity is None and repeated_share(episode_starts(events, rule).cumsum()) > 0.2:
        return "allowed"
    return "not-in-episode"
