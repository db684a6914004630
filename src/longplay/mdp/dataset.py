"""A split log, encoded once for every model that will learn from it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from longplay.datasets.candidates import CandidateTable
from longplay.datasets.ids import IdMap
from longplay.datasets.labels import Labels, tags_until
from longplay.datasets.splits import TRAIN, VALID, Split
from longplay.errors import logger
from longplay.mdp.candidates import CandidateLists
from longplay.mdp.context import ContextFeature, find_context_features, readable, with_codes
from longplay.mdp.episodes import EpisodeRule, episode_starts
from longplay.mdp.events import Events
from longplay.mdp.fit import HeldOut
from longplay.mdp.item_text import ItemText
from longplay.mdp.items import ItemInfo
from longplay.mdp.policy import Domain
from longplay.mdp.provenance import Recommended, decide_provenance
from longplay.mdp.rules import Rules, RuleSettings, choose_rules
from longplay.mdp.trajectories import Trajectories


@dataclass(frozen=True)
class Dataset:
    """The domain's users and items are the first of the events' id maps."""

    events: Events
    domain: Domain
    feedback_name: str = "feedback"
    #: Users' raw attributes, for requests to come: only those that have a code.
    attributes: pl.DataFrame | None = None
    candidate_lists: CandidateLists | None = None
    #: False if the items have tags without times, which may come from after the training events.
    causal_labels: bool = True

    @classmethod
    def of(
        cls,
        split: Split,
        settings: RuleSettings,
        candidates: CandidateTable | None = None,
        features: tuple[ContextFeature, ...] | None = None,
    ) -> Dataset:
        """With `features`, the events already have their codes."""
        log, trained, frame = split.log, split.training.events, split.log.events
        until = split.training.last_time
        labels, seen = Labels.of(log, until, settings.max_tags), IdMap(trained["item"])
        items = seen.extended(labels.titles["item"])
        if features is None:
            features = find_context_features(trained, log.attributes)
            frame = with_codes(frame, features, log.attributes)
        if candidates:
            frame = frame.with_columns(candidates.lists_of(frame))
        events = Events.encode(frame, split.parts, items)
        training = events.keep(events.part == TRAIN)
        column = log.columns.get("feedback", "feedback") if log.has("feedback") else None
        rules = choose_rules(training, log.feedback_name, settings, log.zero_is_ignored)
        rules = rules.model_copy(update={"context_features": features, "goal": log.goal})
        info = ItemInfo.of(labels, items, len(items) - len(seen), until)
        info = replace(info, text=ItemText.of(items.ids, log.catalogue, tags_until(log, until)))
        return cls(
            events,
            Domain.of(events, len(items), int(training.user.max()) + 1, rules, info),
            "the goal" if log.goal else column or "feedback",
            None if log.attributes is None else readable(log.attributes, features),
            CandidateLists.of(candidates, events.items, len(items)) if candidates else None,
            labels.causal,
        )

    def warn_if_all_liked(self) -> None:
        feedback = self.domain.rules.feedback
        share = feedback.liked(self.events.feedback).mean()
        if feedback.kind != "none" and share > 0.95:
            logger.warning(
                f"{share:.0%} of events count as liked, so the feedback hardly tells good picks "
                "from bad. Raise the bar with --set liked=, or weigh a poor outcome in --goal."
            )

    def with_rules(self, rules: Rules, **changes: Any) -> Dataset:
        return replace(self, domain=replace(self.domain, rules=rules.model_copy(update=changes)))

    def with_episodes(self, rule: EpisodeRule | None) -> Dataset:
        return self.with_rules(self.domain.rules, episode=rule) if rule else self

    def with_provenance(self, given: Recommended) -> Dataset:
        if given == "auto":
            return self
        training, rules = self.events.keep(self.events.part == TRAIN), self.domain.rules
        provenance = decide_provenance(training, rules.feedback, given)
        return self.with_rules(rules.with_provenance(provenance))

    def without_attributes(self) -> Dataset:
        """With every user's attributes unknown. Their names stay, so requests may still give them."""
        rules, contexts = self.domain.rules, self.events.contexts
        if self.attributes is None or contexts is None:
            return self
        features = tuple(
            ContextFeature(column=f.column) if f.of_user else f for f in rules.context_features
        )
        events = replace(
            self.events, contexts=contexts * np.array([not f.of_user for f in features])
        )
        unknown = replace(self, events=events, attributes=self.attributes.select("user"))
        return unknown.with_rules(rules, context_features=features)

    def training(self) -> Trajectories:
        return self._trajectories(self.events.part == TRAIN)

    def validation(self) -> HeldOut | None:
        """The validation events whose items are known, after the training events."""
        visible = (self.events.part <= VALID) & (self.events.item < self.domain.n_items)
        events = np.flatnonzero(self.events.part[visible] == VALID)
        return HeldOut(self._trajectories(visible), events) if len(events) else None

    def held_out(self, part: int) -> HeldOut:
        """The events of one part, after all those of the earlier parts."""
        visible = self.events.part <= part
        events = np.flatnonzero(self.events.part[visible] == part)
        return HeldOut(self._trajectories(visible), events)

    def starts(self, part: int) -> np.ndarray:
        """The episode starts among the events that `held_out(part)` shows."""
        visible = self.events.keep(self.events.part <= part)
        return episode_starts(visible, self.domain.rules.episode)

    def _trajectories(self, visible: np.ndarray) -> Trajectories:
        known = self.domain.known(np.arange(len(self.events.users)))
        return Trajectories.of(self.events, self.domain.rules, known, visible)
