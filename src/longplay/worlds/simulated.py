"""The built-in worlds."""

import numpy as np

from longplay.worlds import dynamics, loggers
from longplay.worlds.dynamics import Visits
from longplay.worlds.population import WorldConfig, draw_population
from longplay.worlds.protocol import Outcome

WORLDS = {
    "moody": WorldConfig(speed=0.1, drift=1.0),
    "drifting": WorldConfig(speed=0.04, drift=0.2),
    "steady": WorldConfig(speed=0.0001, drift=0.2),
    "clickbait": WorldConfig(speed=0.04, drift=1.0, bait_share=0.3),
}


class SimulatedWorld:
    """Users whose mood follows what they are shown, and who leave when it stops pleasing them."""

    loggers = tuple(loggers.BANDS)

    def __init__(self, config: WorldConfig) -> None:
        self.config, self.population = config, draw_population(config)
        self.n_users, self.n_items = config.users, config.items

    def visit(self, users: np.ndarray, keys: np.ndarray) -> Visits:
        visits = Visits.blank(users)
        dynamics.begin(visits, np.arange(len(users)), keys, 1.0)
        return visits

    def come_back(self, visits: Visits, rows: np.ndarray, keys: np.ndarray) -> None:
        dynamics.begin(visits, rows, keys, self.config.drift)

    def step(self, visits: Visits, rows: np.ndarray, items: np.ndarray) -> Outcome:
        return Outcome(*dynamics.step(self.population, visits, rows, items.astype(np.int32)))

    def pick(self, visits: Visits, rows: np.ndarray, logger: str) -> tuple[np.ndarray, np.ndarray]:
        return loggers.pick(self.population, visits, rows, logger)
