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
    # Bait here is an acquired taste: dull at first, it grows on a user and deepens other tastes.
    "acquired": WorldConfig(
        speed=0.01,
        appeal=0.6,
        bait_share=0.3,
        bait_lift=-0.1,
        growth=0.05,
        fatigue_dulls=-0.9,
        fatigue_leaves=0,
    ),
    # Each user has a favourite genre, and leaves if they get little else.
    "monotony": WorldConfig(speed=0.01, appeal=0.9, genres=5, genre_lift=0.12, boredom_leaves=0.1),
    # Ratings are middling, and say nothing of the items that drive users away.
    "churn": WorldConfig(
        speed=0.01,
        appeal=0.6,
        bait_share=0.3,
        bait_lift=0,
        fatigue_decay=0.7,
        fatigue_dulls=0,
        fatigue_leaves=0.15,
    ),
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

    def mood(self, visits: Visits, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """How sated each user is with these items' clusters."""
        return (visits.mood[rows] * self.population.membership[items]).sum(1)

    def pick(self, visits: Visits, rows: np.ndarray, logger: str) -> tuple[np.ndarray, np.ndarray]:
        return loggers.pick(self.population, visits, rows, logger)
