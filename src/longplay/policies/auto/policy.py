"""`auto`: its settings, and how its ranker and its planner are fitted and saved."""

from collections.abc import Iterator
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import Field

from longplay.compiled import working_clock
from longplay.learning.hardware import seeded
from longplay.learning.supervised import SupervisedConfig
from longplay.mdp.episodes import EpisodeRule
from longplay.mdp.fit import Fit, FitOptions, HeldOut
from longplay.mdp.histories import Histories, changes
from longplay.mdp.policy import Domain, State
from longplay.mdp.provenance import Recommended
from longplay.mdp.trajectories import SESSION_REWARD, RewardRule, Trajectories
from longplay.policies.auto.blend import Blend, tells_of_the_user
from longplay.policies.auto.planner import Planner
from longplay.policies.auto.ranker import Ranker
from longplay.policies.auto.rehearsal import Rehearsal
from longplay.storage.model_file import Arrays, nested, section
from longplay.twin.fit import SimulatorConfig, fit_simulator

# Shares of a time budget by which the ranker, and then the simulator, are done.
_RANKER_BY, _SIMULATOR_BY = 0.25, 0.75


class AutoConfig(SupervisedConfig, SimulatorConfig):
    search = SupervisedConfig.search | {"lean": (2.0, 100.0)}
    removed = {
        "anchor": "Leave it out: auto no longer reads its own picks as evidence about the user.",
        "variety": "Leave it out: auto now learns from the log what repeats and sameness cost.",
    }
    lean: float = Field(
        40, ge=0, description="Nats of support given up for one standard error of value."
    )
    gamma: float | None = Field(
        None, ge=0, le=1, description="Discount. By default, from the longest logged episodes."
    )
    curiosity: float = Field(
        0.3, ge=0, description="Worth of a nat of knowledge of the user, in spreads among users."
    )
    reward: RewardRule = Field(SESSION_REWARD, description="What the return is the sum of.")
    episode: EpisodeRule | None = Field(None, description="This model's own episode rule.")
    recommended: Recommended = Field("auto", description="This model's own reading of the log.")


class Auto:
    """Plans in a simulator of the log's users, and stays near the log where the log is silent.

    Users who chose for themselves would not have taken just anything. From a log of own choices
    the surest gain is what they would choose and like, and the ranker alone is served.
    """

    Config = AutoConfig
    budgeted = long_term = True

    def __init__(self, ranker: Ranker) -> None:
        self.ranker, self.config, self.domain = ranker, ranker.config, ranker.domain
        self.served: Ranker | Blend = ranker

    @classmethod
    def create(cls, config: AutoConfig, domain: Domain, seed: int, device: str) -> Self:
        return cls(Ranker.create(config, domain, seed, device))

    @property
    def plans(self) -> bool:
        return isinstance(self.served, Blend)

    def myopic(self) -> Auto:
        """The very policy that `gamma=0` would give: its prices are never learned, and stay 0."""
        policy = copy(self)
        if isinstance(blend := self.served, Blend):
            prices = deepcopy(blend.planner.prices)
            prices.unit.zero_()
            policy.served = replace(blend, planner=replace(blend.planner, prices=prices))
        return policy

    def go_on_from(self, earlier: Auto, steps: int, turns: np.ndarray) -> None:
        """The ranker goes on from its weights. The simulator is fitted anew."""
        self.ranker.go_on_from(earlier.ranker, steps, turns)

    def fit(self, train: Trajectories, valid: HeldOut | None, options: FitOptions) -> Fit:
        config, rules, began = self.config, self.domain.rules, working_clock()
        read = tells_of_the_user(train.histories, rules)
        if not (config.lean and rules.recommended and train.credited.any() and read.any()):
            return self.ranker.fit(train, valid, options)

        def until(share: float) -> FitOptions:
            left = options.budget and max(share * options.budget - working_clock() + began, 1e-3)
            return options.model_copy(update={"budget": left})

        valid = valid and valid.keep(tells_of_the_user(valid.trajectories.histories, rules))
        fit = self.ranker.fit(train.keep(read), valid, until(_RANKER_BY))
        most = 1 if fit.interrupted else config.steps
        twin = fit_simulator(train, self.domain, config, until(_SIMULATOR_BY), most)
        fit.interrupted |= twin.fit.interrupted
        fit.cut_short |= twin.fit.cut_short
        rewards = train.rewards(_STEP_BY_STEP.get(config.reward, config.reward))
        with seeded(options.seed):
            planner = Planner.of(twin, train, rewards, config.curiosity)
            rehearsal = Rehearsal.of(twin, config.gamma)
            del twin  # its sample of the log is large, and rehearsals need the memory
            if config.gamma != 0 and not fit.interrupted:
                fit.interrupted = rehearsal.run(planner, until(1))
        weight = config.lean / _standard_error(train, rewards)
        self.served = Blend(self.ranker, planner, weight)
        return fit.model_copy(update={"seconds": working_clock() - began})

    def start(self, histories: Histories) -> State:
        return self.served.start(histories)

    def scores(self, state: State) -> np.ndarray:
        return self.served.scores(state)

    def scores_at(self, state: State, items: np.ndarray) -> np.ndarray:
        return self.served.scores_at(state, items)

    def item_features(self) -> np.ndarray:
        return self.ranker.item_features()

    def observe(self, state: State, items: np.ndarray, feedback: np.ndarray) -> State:
        return self.served.observe(state, items, feedback)

    def scores_along(
        self, histories: Histories, events: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return self.served.scores_along(histories, events)

    def scorable_along(
        self, histories: Histories, events: np.ndarray
    ) -> Iterator[tuple[np.ndarray, State]]:
        return self.served.scorable_along(histories, events)

    def scores_of_variants(self, histories: Histories, shared: int) -> np.ndarray:
        return self.served.scores_of_variants(histories, shared)

    def value_parts(self, state: State, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.served.value_parts(state, items)

    def to_arrays(self) -> Arrays:
        arrays = self.ranker.to_arrays()
        if isinstance(self.served, Blend):
            arrays |= nested("planner", self.served.planner.to_arrays())
            arrays["weight"] = np.array([self.served.weight])
        return arrays

    def load_arrays(self, arrays: Arrays) -> None:
        self.ranker.load_arrays(arrays)
        if held := section("planner", arrays):
            planner = Planner.from_arrays(held, self.domain)
            self.served = Blend(self.ranker, planner, float(arrays["weight"][0]))


#: These rewards come all at an episode's end, and add up to the same return as the others.
_STEP_BY_STEP: dict[Any, Any] = {"final-return": None, "final-length": "one"}


def _standard_error(train: Trajectories, rewards: np.ndarray) -> float:
    """Of an item's mean reward, for the typical logged pick.

    A pick that the one before it foretells says nothing of what another would have done, and does
    not count.
    """
    items, rewards = train.histories.item[train.credited], rewards[train.credited]
    later = ~changes(train.histories.episode[train.credited])[1:]
    before = items[:-1][later].astype(np.int64)
    _, pair, alike = np.unique(
        before << 32 | items[1:][later], return_inverse=True, return_counts=True
    )
    others = np.bincount(before)[before] - 1
    foretold = (alike[pair] - 1).sum() / max(others.sum(), 1)
    picks = np.median(np.bincount(items)[items]) * (1 - foretold) + 1e-6
    return float((rewards.std() or np.abs(rewards).mean() or 1.0) / np.sqrt(picks))
