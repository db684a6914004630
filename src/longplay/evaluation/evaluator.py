"""Every way of scoring a next-item model on one log: offline, off-policy and in a world."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from longplay.datasets.splits import TEST, TRAIN, VALID
from longplay.evaluation.estimators.logged_steps import LoggedSteps
from longplay.evaluation.estimators.names import DECIDING, ESTIMATORS, SIMULATED, estimators_of
from longplay.evaluation.estimators.target_policy import LoggedData, TargetPolicy
from longplay.evaluation.horizon import Horizon, choose_horizon
from longplay.evaluation.metrics.intervals import Draws, Resampler
from longplay.evaluation.metrics.names import RANKING_CRITERIA, with_parts
from longplay.evaluation.metrics.offline import MOST_REPLAYED, OfflineTest
from longplay.evaluation.metrics.variety import ItemTraits
from longplay.evaluation.online import OnlineTest
from longplay.evaluation.replay import Replay
from longplay.evaluation.results import MYOPIC, LogFacts, Scores
from longplay.evaluation.world_scores import score_in_world, world_items
from longplay.mdp.candidates import Current
from longplay.mdp.context import coded
from longplay.mdp.dataset import Dataset
from longplay.mdp.fit import FitOptions, HeldOut
from longplay.mdp.trajectories import Trajectories
from longplay.model.recommender import Recommender
from longplay.twin.fidelity import twin_fit
from longplay.twin.twin import Twin
from longplay.twin.world import TwinWorld

_LEAST_VALIDATION = 20  # events, for a twin to be tested on
_TWIN_USERS = 2000
_NO_TWIN = "The log is too small to learn a twin from, or has no picks."
_OWN_CHOICES = "A log of users' own choices gets a twin only if it is large enough, and asked for."
_NO_ENDINGS = "The log shows no episode ending, so an episode's return is not defined."
_NO_PICKS = "No held-out event was recommended, or had candidates."
_BY_SLATE = "Candidates are given slate by slate, so those of a session that never ran are unknown."


@dataclass
class Evaluator:
    """Nothing that picks a model reads the test events: not validation scores, and not the twin."""

    dataset: Dataset
    seed: int
    online: OnlineTest | None = None
    twin: Twin | None = None
    #: The events to test on, in place of the dataset's own.
    new_events: HeldOut | None = None
    new_times: np.ndarray | None = None  # of their trajectories' events
    #: For a server's log: the requests of those events.
    replay: Replay | None = None
    _prepared: dict[tuple[str, int], Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.domain, self.lists = self.dataset.domain, self.dataset.candidate_lists
        if self.online:
            world_items(self.domain.item_ids, self.online.world)

    def fit_twin(self, options: FitOptions) -> None:
        valid, train = self.dataset.validation(), self.dataset.training()
        picks = valid.trajectories.credited[valid.events].sum() if valid else 0
        if valid and picks >= _LEAST_VALIDATION and train.credited.any():
            self.twin = Twin.fit(self.domain, self._within_horizon(train, TRAIN), options)

    def needs_twin(self, metrics: Sequence[str]) -> bool:
        """It also stands in for the logger, where the log has no propensities."""
        asked, held = [ESTIMATORS[name] for name in metrics if name in ESTIMATORS], self._tested
        unweighted = held.trajectories.propensities_of(held.events) is None
        return any(each.needs_twin or (each.weighted and unweighted) for each in asked)

    def score(self, model: Recommender, metrics: Sequence[str]) -> Scores:
        """`metrics`, and all that the verdict reads."""
        names = [*metrics, *RANKING_CRITERIA, "coverage@10", *[DECIDING] * bool(self.twin)]
        found = self.test(model, list(dict.fromkeys(names)))
        found.long_term, found.family = _looks_ahead(model), model.card.model
        found.incumbent = isinstance(model.policy, Current)
        found.undertrained = model.card.fit.cut_short
        if self.on_validation.candidate_lists or not found.incumbent:
            found.validation = self.validate(model, RANKING_CRITERIA)
        if self.twin:
            found.validation |= {n: found.test[n] for n in estimators_of("return", found.test)}
            # The episodes that choose a winner would flatter it, so the test plays others.
            chosen_by = self._returns(model, [SIMULATED, DECIDING], VALID)
            found.validation |= {name: chosen_by.test[name] for name in (SIMULATED, DECIDING)}
            found.unsupported = chosen_by.unsupported
        if self.online:
            played = score_in_world(model, self.online, self.lists)
            found.validation |= played
            found.test |= played
        if found.long_term and (myopic := without_looking_ahead(model)):
            if self.online:
                found.test[MYOPIC] = score_in_world(myopic, self.online, self.lists)["return"]
            elif self.twin:
                found.test[MYOPIC] = self._returns(myopic, [DECIDING], TEST).test[DECIDING]
        return found

    def validate(self, model: Recommender, metrics: Sequence[str]) -> dict[str, Draws]:
        """Those of `metrics` that need no test event."""
        target = self._target(model, VALID)
        found = self.on_validation.score(model.policy, target.selector, metrics, target.seen.starts)
        return found | (self._returns(model, metrics, VALID).test if self.twin else {})

    def test(self, model: Recommender, metrics: Sequence[str], explore: float = 0.0) -> Scores:
        target = self._target(model, TEST)
        draws = self.on_test.score(model.policy, target.selector, metrics, target.seen.starts)
        found = self.off_policy(model, metrics, explore)
        return replace(found, test=draws | found.test)

    def off_policy(self, model: Recommender, metrics: Sequence[str], explore: float = 0) -> Scores:
        """Estimates per step are for a policy that draws a share `explore` of its picks."""
        if not self.twin and self.needs_twin(metrics):
            estimated = [name for name in metrics if name.partition("/")[0] in ESTIMATORS]
            reason = _NO_TWIN if self.domain.rules.recommended else _OWN_CHOICES
            return Scores(test=dict.fromkeys(estimated, Draws(reason=reason)))
        found = self._returns(model, metrics, TEST)
        if estimators_of("step", metrics):
            steps = self._withheld(estimators_of("step"), _NO_PICKS)
            if self._steps:
                steps, found.support = self._steps.estimate(self._target(model, TEST, explore))
                steps = self.replay.checked(steps) if self.replay else steps
            found.test = steps | found.test
        return found

    @cached_property
    def on_validation(self) -> OfflineTest:
        shared = self.domain, self.seed, self.lists
        return OfflineTest(self._past, *shared, MOST_REPLAYED // 4, traits=self._traits)

    @cached_property
    def on_test(self) -> OfflineTest:
        shared = self.domain, self.seed, self.lists
        return OfflineTest(self._tested, *shared, replay=self.replay, traits=self._traits)

    @cached_property
    def horizon(self) -> Horizon | None:
        """What stands in for episodes, in a log of recommendations where none is seen to end."""
        train = self.dataset.training()
        if (train.ending & train.credited).any() or not train.credited.any():
            return None
        return choose_horizon(train, self._times(TRAIN)) if self.domain.rules.recommended else None

    @cached_property
    def why_no_returns(self) -> str | None:
        past = self._episodes[VALID].trajectories
        if not (past.ending & past.credited).any():
            return _NO_ENDINGS
        return _BY_SLATE if self.lists and self.lists.users is None else None

    @cached_property
    def logged_returns(self) -> list[Draws]:
        """The logger's own, then that of each part of the goal.

        It is all the feedback over all the endings, so that no cut episode shortens it.
        """
        past = self._episodes[VALID].trajectories
        events, leads, _ = past.steps(np.flatnonzero(past.uncensored))
        if not len(events):
            return [Draws(reason=_NO_ENDINGS)] * (1 + len(self.domain.rules.goal))
        rows, endings = past.histories.row[events], past.ending[events] & leads
        resampler = Resampler(rows, self.seed + 1)
        parts = past.histories.feedback, *(() if past.outcomes is None else past.outcomes.T)
        return [
            resampler.ratio(rows, part[events], endings, if_empty=_NO_ENDINGS) for part in parts
        ]

    def facts(self) -> LogFacts:
        train, rules = self.dataset.training(), self.domain.rules
        whole, *parts = (draws.estimate() for draws in self.logged_returns)
        return LogFacts(
            recommended=rules.recommended,
            recorded=rules.recommended and rules.recommended_basis != "inferred",
            negative_share=1 - train.liked.mean(),
            unit="events" if train.feedback.kind == "none" else self.dataset.feedback_name,
            twin_fit=twin_fit(self.twin, self._episodes[TEST]) if self.twin else None,
            twin_cut_short=bool(self.twin and self.twin.cut_short),
            horizon=self.horizon.words if self.horizon else "per session",
            variation=_variation(self._episodes[VALID].trajectories),
            events=len(self.dataset.events),
            items=self.domain.n_items,
            logged_return=whole,
            logged_parts=dict(zip(rules.goal, parts, strict=True)),
        )

    def twin_world(self) -> TwinWorld:
        """The twin, with a sample of users as they stood before the test."""
        assert self.twin
        histories, domain = self._episodes[VALID].trajectories.histories, self.domain
        users = np.random.default_rng(self.seed).permutation(np.flatnonzero(histories.lengths))
        users = np.sort(users[:_TWIN_USERS])
        starts = histories[users].known(domain.n_items).with_open(False)
        ids, features = self.dataset.events.users.ids.gather(users), domain.rules.context_features
        context = (
            coded(features, ids.to_frame("user"), self.dataset.attributes) if features else None
        )
        starts = replace(starts, contexts=None, list_ids=None, context=context)
        return TwinWorld(self.twin, starts, ids)

    @cached_property
    def _traits(self) -> ItemTraits:
        return ItemTraits(self.dataset.events, self.domain)

    @cached_property
    def _past(self) -> HeldOut:
        return self.dataset.held_out(VALID)

    @cached_property
    def _tested(self) -> HeldOut:
        return self.new_events or self.dataset.held_out(TEST)

    @cached_property
    def _episodes(self) -> dict[int, HeldOut]:
        """Each held-out part, in the episodes that the twin knows."""
        return {
            part: HeldOut(self._within_horizon(held.trajectories, part), held.events)
            for part, held in ((VALID, self._past), (TEST, self._tested))
        }

    def _within_horizon(self, trajectories: Trajectories, part: int) -> Trajectories:
        return self.horizon.cut(trajectories, self._times(part)) if self.horizon else trajectories

    def _times(self, part: int) -> np.ndarray | None:
        if part == TEST and self.new_events:
            return self.new_times
        events = self.dataset.events
        return None if events.time is None else events.time[events.part <= part]

    @cached_property
    def _steps(self) -> LoggedSteps | None:
        trajectories, events = self._episodes[TEST].trajectories, self._tested.events
        events = events[trajectories.credited[events]]
        if (list_ids := trajectories.histories.list_ids) is not None:
            events = events[list_ids[events] >= 0]
        data = LoggedData(self.domain, HeldOut(trajectories, events), self.twin, self.seed)
        return LoggedSteps(data) if len(events) else None

    def _target(self, model: Recommender, part: int, explore: float = 0.0) -> TargetPolicy:
        seen = (self._past if part == VALID else self._tested).trajectories.histories
        if (episode := model.card.rules.episode) != self.domain.rules.episode:
            seen = replace(seen, starts=self.dataset.with_episodes(episode).starts(part))
        selector = model.selector(self.seed, self.lists).exploring(explore)
        return TargetPolicy(model.policy, selector, seen, self.replay if part == TEST else None)

    def _returns(self, model: Recommender, metrics: Sequence[str], part: int) -> Scores:
        """`part` decides the random draws, and which events correct the twin."""
        found, target = Scores(), self._target(model, VALID)
        for name in estimators_of("return", metrics):
            if self.why_no_returns:
                found.test |= self._withheld([name], self.why_no_returns)
            elif not ESTIMATORS[name].corrects_twin:
                draws = self._estimator(name, part).estimate(target)[0]
                found.test |= zip(with_parts([name], self.domain.rules.goal), draws, strict=True)
            elif reason := (rollouts := self._estimator(SIMULATED, part)).why_set_aside:
                found.test |= self._withheld([name], reason)
            else:
                played, corrector = rollouts.play(target), self._estimator(name, part)
                found.test[name] = corrector.estimate(self._target(model, part), played)
                found.unsupported = played.unsupported
        return found

    def _estimator(self, name: str, part: int) -> Any:
        if (name, part) not in self._prepared:
            seed, each = self.seed + (part == VALID) * 2**32, ESTIMATORS[name]
            held = self._episodes[part if each.corrects_twin else VALID]
            data = LoggedData(self.domain, held, self.twin, seed)
            further = [self.logged_returns[0]] if each.corrects_twin else []
            self._prepared[name, part] = each.method(data, *further)
        return self._prepared[name, part]

    def _withheld(self, names: list[str], reason: str) -> dict[str, Draws]:
        return dict.fromkeys(with_parts(names, self.domain.rules.goal), Draws(reason=reason))


def _looks_ahead(model: Recommender) -> bool:
    policy, discounts = model.policy, model.card.settings.get("gamma") != 0
    return getattr(policy, "long_term", False) and getattr(policy, "plans", True) and discounts


def without_looking_ahead(model: Recommender) -> Recommender | None:
    """The model that `gamma=0` would have given, if its policy can tell that with no second fit."""
    myopic = getattr(model.policy, "myopic", None)
    return replace(model, policy=myopic()) if myopic else None


def _variation(logged: Trajectories) -> float | None:
    """The standard deviation of the return of an episode that ended, over its mean."""
    episode = logged.histories.episode
    returns = np.bincount(episode, logged.histories.feedback * logged.credited)
    returns = returns[np.unique(episode[logged.ending & logged.credited])]
    return float(returns.std() / returns.mean()) if returns.sum() > 0 and returns.std() else None
