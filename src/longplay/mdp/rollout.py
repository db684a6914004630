"""Let a policy pick, step after step, against anything that answers."""

from collections.abc import Callable

import numpy as np

from longplay.mdp.policy import Policy, State
from longplay.mdp.selector import Selector

#: (episodes, step, items) -> (feedback, whether each episode goes on)
Respond = Callable[[np.ndarray, int, np.ndarray], tuple[np.ndarray, np.ndarray]]


def roll_out(
    policy: Policy,
    selector: Selector,
    state: State,
    barred: np.ndarray,
    episodes: np.ndarray,
    respond: Respond,
) -> None:
    """Play one episode per row, until `respond` ends it or no item is left to pick."""
    step = 0
    while len(episodes):
        items = selector.top(policy.scores(state), barred, 1, episodes << 16 | step)[:, 0]
        going = items >= 0
        feedback = np.zeros(len(items), np.float32)
        feedback[going], going[going.copy()] = respond(episodes[going], step, items[going])
        if not going.any():
            return
        if not going.all():
            rows = np.flatnonzero(going)
            state, barred = state[rows], barred[rows]
            episodes, items, feedback = episodes[rows], items[rows], feedback[rows]
        selector.bar(barred, items)
        state, step = policy.observe(state, items, feedback), step + 1
