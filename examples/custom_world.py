"""A world of your own: each user likes one tenth of the items, and leaves after three misses.

longplay check custom_world:ThreeStrikes
longplay simulate --world custom_world:ThreeStrikes --logger random --out strikes.csv
longplay compare strikes.csv --world custom_world:ThreeStrikes
"""

import numpy as np

from longplay.worlds.protocol import Outcome


class ThreeStrikes:
    n_users, n_items, loggers = 20, 50, ("random",)

    def visit(self, users, keys):
        """The hidden state: the user, the episode's key, its steps and its misses."""
        return users.copy(), keys.copy(), np.zeros_like(users), np.zeros_like(users)

    def step(self, visits, rows, items):
        users, _, steps, misses = visits
        liked = items % 10 == users[rows] % 10
        steps[rows] += 1
        misses[rows] += ~liked
        return Outcome(liked.astype(float), misses[rows] >= 3, steps[rows] >= 20)

    def pick(self, visits, rows, logger):
        _, keys, steps, _ = visits
        draws = [np.random.default_rng([keys[row], steps[row]]).integers(50) for row in rows]
        return np.array(draws), np.full(len(rows), 1 / 50)

    def come_back(self, visits, rows, keys):
        for old, new in zip(visits, self.visit(visits[0][rows], keys), strict=True):
            old[rows] = new
