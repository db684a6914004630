"""One split of a log, with every way of scoring a next-item model on it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from longplay.datasets.splits import TEST, VALID
from longplay.evaluation.estimators.judge import Judge
from longplay.evaluation.estimators.picks import Served
from longplay.evaluation.metrics.intervals import Draws
from longplay.evaluation.metrics.names import ESTIMATED, RETURNS
from longplay.evaluation.metrics.offline import MOST_REPLAYED, OfflineTest
from longplay.evaluation.online import OnlineTest
from longplay.evaluation.results import LogFacts, Scores
from longplay.evaluation.world_scores import score_in_world, world_items
from longplay.mdp.candidates import Current
from longplay.mdp.context import coded
from longplay.mdp.dataset import Dataset
from longplay.mdp.fit import FitOptions, HeldOut
from longplay.model.recommender import Recommender
from longplay.twin.ensemble import Twin
from longplay.twin.fidelity import twin_fit
from longplay.twin.world import TwinWorld

RANKING_CRITERIA = ["ndcg_liked@10", "ndcg@10"]
_LEAST_VALIDATION = 20  # events, for a twin to be calibrated on
_TWIN_USERS = 2000


@dataclass
class Arena:
    """Nothing that picks a model reads the test events: not validation scores, and not the twin."""

    dataset: Dataset
    seed: int
    online: OnlineTest | None = None
    twin: Twin | None = None
    _tests: dict[int, OfflineTest] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.online:
            world_items(self.dataset.domain.item_ids, self.online.world)

    def fit_twin(self, options: FitOptions) -> None:
        valid = self.dataset.validation()
        if valid and valid.trajectories.credited[valid.events].sum() >= _LEAST_VALIDATION:
            train = self.dataset.training()
            if train.credited.any():
                self.twin = Twin.fit(self.dataset.domain, train, valid, options)

    def test(self, part: int) -> OfflineTest:
        if part not in self._tests:
            data, replayed = self.dataset, MOST_REPLAYED // (4 if part == VALID else 1)
            self._tests[part] = OfflineTest(
                data.held_out(part), data.domain, self.seed, data.candidate_lists, replayed
            )
        return self._tests[part]

    @cached_property
    def judge(self) -> Judge:
        past, held = self.dataset.held_out(VALID), self.dataset.held_out(TEST)
        return Judge(
            self.dataset.domain, past, held, self.twin, self.seed, self.dataset.candidate_lists
        )

    def score(self, model: Recommender, metrics: Sequence[str], with_test: bool = True) -> Scores:
        own = self.dataset.with_episodes(model.card.rules.episode)
        episode = model.card.rules.episode
        starts = own.starts(VALID), own.starts(TEST)
        found = Scores(long_term=getattr(model.policy, "long_term", False))
        found.incumbent, candidate_lists = (
            isinstance(model.policy, Current),
            self.dataset.candidate_lists,
        )
        if self.test(VALID).candidate_lists or not found.incumbent:
            names = RANKING_CRITERIA + ["i_hit_rate"] * bool(self.twin and self.twin.recommended)
            names = names if with_test else list(metrics)
            found.validation = self.test(VALID).score(model.policy, names, starts[0])
        if with_test:
            names = list(dict.fromkeys([*metrics, *RANKING_CRITERIA, "coverage@10"]))
            found.test = self.test(TEST).score(model.policy, names, starts[1])
        estimated = [name for name in metrics if name.partition("/")[0] in ESTIMATED]
        if self.twin:
            selector = model.selector(seed=self.seed, candidate_lists=candidate_lists)
            served = Served(model.policy, selector, 0.0, starts, episode == "user")
            judgement = self.judge.judge(served, [*estimated, "twin"] if with_test else estimated)
            found.test |= judgement.metrics
            found.validation |= {
                name: draws for name, draws in judgement.metrics.items() if name in RETURNS
            }
            found.support = judgement.support
            found.unsupported = judgement.unsupported_in_twin
        else:
            found.test |= dict.fromkeys(
                estimated,
                Draws(reason="The log is too small to learn a twin from, or has no picks."),
            )
        if self.online:
            played = score_in_world(model, self.online, candidate_lists)
            found.validation = found.validation | played
            found.test = found.test | played
        return found

    def facts(self) -> LogFacts:
        train = self.dataset.training()
        recorded = train.records_picks
        goal = self.dataset.domain.rules.goal
        return LogFacts(
            recommended=recorded or bool(self.twin and self.twin.recommended),
            recorded=recorded,
            negative_share=1 - train.liked.mean(),
            unit="events" if train.feedback.kind == "none" else self.dataset.feedback_name,
            twin_fit=twin_fit(self.twin, self.judge.held) if self.twin else None,
            logged_return=self.judge.logged_return().estimate(),
            logged_parts={
                part: self.judge.logged_return(n).estimate() for n, part in enumerate(goal)
            },
        )

    def twin_world(self) -> TwinWorld:
        """The twin, with a sample of users as they stood before the test."""
        assert self.twin
        past: HeldOut = self.judge.past
        histories = past.trajectories.histories
        users = np.sort(
            np.random.default_rng(self.seed).permutation(np.flatnonzero(histories.lengths))[
                :_TWIN_USERS
            ]
        )
        starts = histories[users].known(self.dataset.domain.n_items).with_open(False)
        ids, features = (
            self.dataset.events.users.ids.gather(users),
            self.dataset.domain.rules.context_features,
        )
        context = (
            coded(features, ids.to_frame("user"), self.dataset.attributes) if features else None
        )
        return TwinWorld(
            self.twin, replace(starts, contexts=None, list_ids=None, context=context), ids
        )
