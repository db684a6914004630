"""Test a policy in a world."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from longplay.errors import LongplayError
from longplay.evaluation.metrics.intervals import Draws, Resampler
from longplay.mdp.histories import Histories
from longplay.mdp.policy import Policy, batches
from longplay.selection.rollout import Respond, roll_out
from longplay.selection.selector import Selector
from longplay.worlds.protocol import (
    BrowsedWorld,
    ContextualWorld,
    LoggedWorld,
    Visits,
    World,
    own_choices,
    slate_size,
    step_slates,
)

MAX_EPISODES = 10_000_000
_MAX_STEPS = 10_000  # in case a user's own world never ends an episode

#: (users, their episodes' context by column) -> the codes that a policy reads
Describe = Callable[[np.ndarray, dict[str, np.ndarray]], np.ndarray]


class OnlineTest:
    """The same users and the same random numbers, for every policy that is tested."""

    def __init__(self, world: World, episodes: int, seed: int = 0) -> None:
        if not 1 <= episodes <= MAX_EPISODES:
            raise LongplayError(f"--episodes must be from 1 to {MAX_EPISODES:,}.")
        rng = np.random.default_rng([seed, 2])
        self.world, self.seed = world, seed
        self.users = np.resize(rng.permutation(world.n_users), episodes)
        self.keys = rng.integers(2**63, size=episodes)
        self.resampler = Resampler(self.users, seed)

    def score(
        self,
        policy: Policy,
        selector: Selector,
        seen: Histories,
        barred: Histories,
        items: np.ndarray,
        describe: Describe | None = None,
    ) -> dict[str, Draws]:
        """Play each episode from its user's stored history.

        `seen` is what the policy is given, and `barred` what the repeat rule reads; each has one row
        per user of the world. `items` are the world's numbers for the policy's items.
        """
        world, n_items = self.world, selector.n_items
        states = None if isinstance(world, BrowsedWorld) else policy.start(seen)

        def play(episodes: np.ndarray, visits: Visits, respond: Respond) -> None:
            users = self.users[episodes]
            if isinstance(world, BrowsedWorld):
                rows, indices = np.arange(len(users)), np.full(world.n_items, n_items)
                indices[items] = np.arange(n_items)
                given, past = seen[users], barred[users]
                for chosen, feedback in own_choices(world, visits, rows):
                    given, past = (h.followed_by(indices[chosen], feedback) for h in (given, past))
                if describe and isinstance(world, ContextualWorld):
                    given = replace(given, context=describe(users, world.context(visits, rows)))
                state = policy.start(given.known(n_items))
                choices = selector.choices(past)
            else:
                distinct, rows = np.unique(users, return_inverse=True)
                state, choices = states[users], selector.choices(barred[distinct])[rows]  # type: ignore[index]

            def answer(
                playing: np.ndarray, step: int, picks: np.ndarray
            ) -> tuple[np.ndarray, np.ndarray]:
                return respond(playing, step, items[picks])

            roll_out(policy, selector, state, choices, episodes, answer, slate_size(world))

        return self._run(play, n_items)

    def references(self) -> dict[str, dict[str, Draws]]:
        """The scores of the world's own loggers."""
        return {logger: self.score_logger(logger) for logger in getattr(self.world, "loggers", ())}

    def score_logger(self, logger: str) -> dict[str, Draws]:
        def play(episodes: np.ndarray, visits: Visits, respond: Respond) -> None:
            assert isinstance(self.world, LoggedWorld)
            first, step = episodes[0], 0
            own_choices(self.world, visits, episodes - first)
            while len(episodes):
                items = self.world.pick(visits, episodes - first, logger)[0].reshape(
                    len(episodes), -1
                )
                episodes, step = episodes[respond(episodes, step, items)[1]], step + 1

        return self._run(play, self.world.n_items)

    def _run(
        self, play: Callable[[np.ndarray, Visits, Respond], None], n_items: int
    ) -> dict[str, Draws]:
        returns, lengths = np.zeros((2, len(self.users)))
        for batch in batches(len(self.users), max(n_items, 2000)):
            visits = self.world.visit(self.users[batch], self.keys[batch])

            def respond(
                episodes: np.ndarray,
                step: int,
                items: np.ndarray,
                visits: Visits = visits,
                first: int = batch.start,
            ) -> tuple[np.ndarray, np.ndarray]:
                feedback, terminated, truncated = step_slates(
                    self.world, visits, episodes - first, items
                )
                returns[episodes] += feedback.sum(1)
                lengths[episodes] += 1
                return feedback, ~(terminated | truncated) & (step < _MAX_STEPS)

            play(np.arange(batch.start, batch.stop), visits, respond)
        ratio = self.resampler.ratio
        return {
            "return": ratio(self.users, returns),
            "mean_feedback": ratio(self.users, returns, lengths, if_empty="Nothing was shown."),
            "length": ratio(self.users, lengths, bounds=(0, np.inf)),
        }
