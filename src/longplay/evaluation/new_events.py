"""Score a fitted next-item model on events that it does not hold."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from longplay.datasets.attributes import updated
from longplay.datasets.candidates import CandidateTable
from longplay.datasets.log import Log
from longplay.datasets.splits import TRAIN, VALID
from longplay.errors import LongplayError
from longplay.evaluation.arena import Arena
from longplay.evaluation.estimators.judge import Judge
from longplay.evaluation.estimators.per_step import Support
from longplay.evaluation.estimators.picks import Served
from longplay.evaluation.metrics.intervals import Draws
from longplay.evaluation.metrics.names import ESTIMATED
from longplay.evaluation.metrics.offline import OfflineTest
from longplay.mdp.candidates import CandidateLists
from longplay.mdp.context import with_codes
from longplay.mdp.dataset import Dataset
from longplay.mdp.fit import FitOptions, HeldOut
from longplay.mdp.policy import Policy
from longplay.mdp.trajectories import Trajectories
from longplay.model.event_merge import NEW, join_log, stored_events
from longplay.model.recommender import Recommender


class PolicyTest:
    """A log's new events, after what a model stores of their users."""

    def __init__(
        self, model: Recommender, log: Log, candidates: CandidateTable | None, options: FitOptions
    ) -> None:
        self.model, self.options, rules = model, options, model.card.rules
        self.goal = rules.goal if all(log.has(f"goal:{part}") for part in rules.goal) else ()
        frame = with_codes(
            log.events, rules.context_features, updated(model.attributes, log.attributes)
        )
        frame = frame.with_columns(candidates.lists_of(frame)) if candidates else frame
        shared = model.shares_users_with(log)
        stored = stored_events(model.events, frame.head(len(log) * shared), self.goal)
        events = join_log(stored, frame, model.events.items)
        if log.zero_is_ignored:
            feedback = rules.feedback.model_copy(update={"zero_is_ignored": True})
            rules = rules.model_copy(update={"feedback": feedback})
        known, visible = model.user_indices(events.users.ids, shared), np.ones(len(events), bool)
        trajectories = Trajectories.of(events, rules, known, visible)
        self.held = HeldOut(trajectories, np.flatnonzero(events.part == NEW))
        self.candidate_lists = (
            CandidateLists.of(candidates, events.items, model.card.n_items) if candidates else None
        )
        self.offline = OfflineTest(self.held, model.domain, options.seed, self.candidate_lists)
        if candidates and not self.offline.candidate_lists:
            raise LongplayError(f"{candidates.name} has no list for any event that is tested.")

    @cached_property
    def arena(self) -> Arena:
        return Arena(_own_events(self.model, self.candidate_lists), self.options.seed)

    def score(
        self, policy: Policy, names: Sequence[str], explore: float
    ) -> tuple[dict[str, Draws], Support | None]:
        model, seed = self.model, self.options.seed
        selector = replace(
            model.selector(seed=seed, candidate_lists=self.candidate_lists),
            sampled=getattr(policy, "sampled", False),
        )
        allowed = selector.allowed if policy is model.policy else None
        draws = self.offline.score(policy, names, allowed=allowed)
        if not (estimated := [name for name in names if name.partition("/")[0] in ESTIMATED]):
            return draws, None
        arena, chances = self.arena, self.held.trajectories.propensities_of(self.held.events)
        weighted = all(name.partition("/")[0] in ("ips", "snips") for name in estimated)
        if not arena.twin and not (weighted and chances is not None):
            arena.fit_twin(self.options)
            if not arena.twin:
                reason = "The model holds too few picks to learn a twin from."
                return draws | dict.fromkeys(estimated, Draws(reason=reason)), None
        judge = Judge(
            model.domain,
            arena.dataset.held_out(VALID),
            self.held,
            arena.twin,
            seed,
            self.candidate_lists,
        )
        served = Served(policy, selector, explore, endless=model.card.rules.episode == "user")
        judgement = judge.judge(served, estimated)
        return draws | judgement.metrics, judgement.support


def _own_events(model: Recommender, candidate_lists: CandidateLists | None) -> Dataset:
    """What the model stores, with the latest tenth set aside to calibrate a twin on."""
    events = model.events.keep(model.events.item < model.card.n_items)
    offsets, user, progress = events.offsets, events.user, events.time
    if candidate_lists and candidate_lists.users is not None:
        events = replace(events, list_ids=candidate_lists.users.indices(events.users.ids)[user])
    if progress is None:
        index = np.arange(len(events))
        first = index if events.leads is None else np.maximum.accumulate(index * events.leads)
        progress = (first - offsets[user]) / np.diff(offsets)[user]
    part = np.where(progress > np.quantile(progress, 0.9), VALID, TRAIN).astype(np.uint8)
    return Dataset(replace(events, part=part), model.domain)
