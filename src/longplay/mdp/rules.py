"""The rules by which a log is read as a decision process."""

from typing import Literal

import numpy as np
import polars as pl
from pydantic import Field

from longplay.datasets.labels import MOST_TAGS
from longplay.mdp.context import ContextFeature
from longplay.mdp.episodes import EpisodeRule, default_episode_rule, episode_starts
from longplay.mdp.events import Events
from longplay.mdp.exposure import fit_exposure
from longplay.mdp.feedback import Feedback
from longplay.mdp.provenance import Basis, Provenance, Recommended, decide_provenance
from longplay.settings import Settings

RepeatRule = Literal["never", "not-in-episode", "allowed"]

_SAMPLE = 1_000_000  # events, by which a larger log's rules are chosen


class RuleSettings(Settings):
    """What a user may set. Each rule left out is chosen from the training events."""

    episode: EpisodeRule | None = Field(None, description="What an episode is.")
    repeats: RepeatRule | None = Field(None, description="When an item may be shown again.")
    recommended: Recommended = Field(
        "auto",
        description="Whether logged items were recommended, or were the users' own choices.",
        exclude_if=lambda value: value == "auto",  # saved studies' keys do not have it
    )
    scale: float | None = Field(None, gt=0, description="The top of the rating scale.")
    liked: float | None = Field(None, description="The least feedback that counts as liked.")
    max_tags: int = Field(MOST_TAGS, ge=0, description="How many of the most used tags to keep.")


class Rules(Settings, serialize_by_alias=True):
    episode: EpisodeRule = "user"
    repeats: RepeatRule = "never"
    feedback: Feedback = Feedback()
    #: Whether the log holds any recommendations to learn from, and not only users' own choices.
    recommended: bool = False
    recommended_basis: Basis = "inferred"
    recommended_reason: str = ""
    context_features: tuple[ContextFeature, ...] = Field((), alias="facets")
    #: The parts of a compound goal.
    goal: tuple[str, ...] = ()
    #: Each position's chance of being looked at, against the best one's.
    exposure: tuple[float, ...] = (1.0,)
    #: The same for each place of the usual slate, counting as unseen the places that one lacks.
    slate: tuple[float, ...] = (1.0,)

    @property
    def recommended_setting(self) -> Recommended:
        """What the user set, if they did."""
        return "auto" if self.recommended_basis != "set" else "yes" if self.recommended else "no"

    @property
    def provenance(self) -> Provenance:
        return Provenance(self.recommended, self.recommended_basis, self.recommended_reason)

    def with_provenance(self, provenance: Provenance) -> Rules:
        names = "recommended", "recommended_basis", "recommended_reason"
        return self.model_copy(update=dict(zip(names, provenance, strict=True)))

    def exposure_at(self, position: np.ndarray) -> np.ndarray:
        """No position, -1, counts as the best. One past the last counts as the last."""
        return np.array([*self.exposure, 1], np.float32)[position.clip(max=len(self.exposure) - 1)]


def choose_rules(
    training: Events,
    feedback_column: str | None,
    given: RuleSettings,
    zero_is_ignored: bool = False,
) -> Rules:
    sample = training.some_users(_SAMPLE)
    episode = given.episode or default_episode_rule(sample)
    rules = Rules(
        episode=episode,
        repeats=given.repeats or _default_repeat_rule(sample, episode),
        feedback=Feedback.describe(
            training.feedback, feedback_column, given.scale, given.liked, zero_is_ignored
        ),
    )
    provenance = decide_provenance(training, rules.feedback, given.recommended)
    return _with_slates(rules.with_provenance(provenance), training)


def _with_slates(rules: Rules, events: Events) -> Rules:
    if events.leads is None and events.position is None:
        return rules
    shown = events if events.own is None else events.keep(~events.own)
    if not len(shown):
        return rules
    looks = np.ones(len(shown))
    if shown.position is not None:
        placed, taken = shown.position >= 0, ~rules.feedback.ignored(shown.feedback)
        if 0 < taken[placed].sum() < placed.sum():
            exposure = fit_exposure(shown.item[placed], shown.position[placed], taken[placed])
            rules = rules.model_copy(update={"exposure": tuple(exposure.tolist())})
        looks = rules.exposure_at(shown.position)
    firsts = np.arange(len(shown)) if shown.leads is None else np.flatnonzero(shown.leads)
    sizes = np.diff(firsts, append=len(shown))
    by_place = np.bincount(np.arange(len(shown)) - np.repeat(firsts, sizes), looks) / len(firsts)
    usual = int(np.quantile(sizes, 0.9, method="lower"))
    return rules.model_copy(update={"slate": tuple(by_place[:usual].tolist())})


def _default_repeat_rule(events: Events, rule: EpisodeRule) -> RepeatRule:
    def repeated_share(group: np.ndarray) -> float:
        pairs = pl.Series(group.astype(np.int64) << 32 | events.item)
        return 1 - pairs.n_unique() / len(events)

    if repeated_share(events.user) < 0.01:
        return "never"
    if events.propensity is None and repeated_share(episode_starts(events, rule).cumsum()) > 0.2:
        return "allowed"
    return "not-in-episode"
