"""A random world."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.special import logit

from longplay.worlds.generated import dynamics, loggers
from longplay.worlds.generated.catalogue import draw_catalogue, sizes_of
from longplay.worlds.generated.config import RandomConfig
from longplay.worlds.generated.description import describe
from longplay.worlds.generated.dynamics import Visits
from longplay.worlds.protocol import Outcome

_TRIAL_SESSIONS = 300
_CALIBRATIONS = 5
_WEIGHTS = (0.03, 0.1, 0.3, 1, 3)  # that the oracle tries first, for each concern
_REFINEMENTS = (0.6, 1.7), (0.8, 1.3)  # and the factors that it tries on the best


class RandomWorld:
    """`mixed` is the logger that was drawn. `greedy` and `oracle` see the hidden user.

    `greedy` takes the most feedback now, and `oracle` also weighs what a pick leaves behind.
    """

    loggers = ("mixed", "random", "greedy", "oracle")
    staggered = True

    def __init__(self, config: RandomConfig) -> None:
        self.config, self.items, self.sizes = config, draw_catalogue(config), sizes_of(config)
        self.n_users, self.n_items, self.slate_size = config.users, config.items, config.slate
        self.n_returning = int(self.sizes.regulars)
        # A position's chance, whatever stood above it, has no closed form under this logger.
        self.logs_propensities = config.propensities and config.slate == 1
        self.description = describe(config)
        if config.browsing:
            self.opening = self._browse
        self._calibrate()

    @property
    def has_lasting_effect(self) -> bool:
        """If not, no pick changes how any other item is received, or how long the user stays."""
        return bool(self.config.lasting)

    def visit(self, users: np.ndarray, keys: np.ndarray) -> Visits:
        visits = Visits.blank(self.config, users)
        self.come_back(visits, np.arange(len(users)), keys)
        return visits

    def come_back(self, visits: Visits, rows: np.ndarray, keys: np.ndarray) -> None:
        dynamics.begin(self.sizes, self.items, visits, rows, keys)

    def step(self, visits: Visits, rows: np.ndarray, items: np.ndarray) -> Outcome:
        slates = items.reshape(len(rows), self.slate_size).astype(np.int32, order="C")
        feedback, left, capped = dynamics.step(self.sizes, self.items, visits, rows, slates)
        return Outcome(feedback.reshape(items.shape), left, capped)

    def pick(self, visits: Visits, rows: np.ndarray, logger: str) -> tuple[np.ndarray, np.ndarray]:
        if logger in ("mixed", "random"):
            explores = self.config.explores if logger == "mixed" else 1.0
            slates, chances = loggers.sample(self.sizes, self.items, visits, rows, explores)
        else:
            concerns = self.concerns if logger == "oracle" else np.zeros(len(loggers.CONCERNS))
            slates = loggers.plan(self.sizes, self.items, visits, rows, concerns)
            chances = np.ones(slates.shape)
        return (slates, chances) if self.slate_size > 1 else (slates[:, 0], chances[:, 0])

    @cached_property
    def concerns(self) -> np.ndarray:
        """The oracle's weights, by a coordinate search for the most return in trial sessions."""

        def expected_return(weights: np.ndarray) -> float:
            visits = self._trial(lambda *at: loggers.plan(self.sizes, self.items, *at, weights))
            return visits.expected.mean()

        lasting = set(self.config.lasting)
        axes = [n for n, causes in enumerate(loggers.CONCERNS.values()) if lasting & set(causes)]
        best = np.zeros(len(loggers.CONCERNS))
        most = expected_return(best) if axes else 0
        for factors in (_WEIGHTS, *_REFINEMENTS):
            for axis in axes:
                around = best[axis] or (1 if factors is _WEIGHTS else _WEIGHTS[1])
                for factor in factors:
                    weights = best.copy()
                    weights[axis] = around * factor
                    if (found := expected_return(weights)) > most:
                        best, most = weights, found
        return best

    def _browse(self, visits: Visits, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return dynamics.browse(self.sizes, self.items, visits, rows)

    def _calibrate(self) -> None:
        """Shift every logit until the logger's rows are liked at the config's rate."""
        self.sizes.offset = logit(self.config.rate)
        for _ in range(_CALIBRATIONS):
            visits = self._trial(lambda visits, rows: self.pick(visits, rows, "mixed")[0])
            rate = visits.liking.sum() / visits.step.sum() / self.slate_size
            self.sizes.offset += round(logit(self.config.rate) - logit(rate), 2)

    def _trial(self, pick: Callable[[Visits, np.ndarray], np.ndarray]) -> Visits:
        """The same sessions each time, played to their ends. No log or test has their keys."""
        rng = np.random.default_rng([self.config.population, 16])
        rows = np.arange(_TRIAL_SESSIONS)
        visits = self.visit(
            rng.choice(self.n_users, len(rows)), rng.integers(2**63, size=len(rows))
        )
        self._browse(visits, rows)
        while len(rows):
            _, left, capped = self.step(visits, rows, pick(visits, rows))
            rows = rows[~(left | capped)]
        return visits
