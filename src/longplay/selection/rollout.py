"""Let a policy pick, step after step, against anything that answers."""

from collections.abc import Callable

import numpy as np

from longplay.mdp.policy import Policy, State
from longplay.selection.choices import Choices
from longplay.selection.selector import Selector

#: (episodes, step, (rows, k) items) -> ((rows, k) feedback, whether each episode goes on)
Respond = Callable[[np.ndarray, int, np.ndarray], tuple[np.ndarray, np.ndarray]]


def roll_out(
    policy: Policy,
    selector: Selector,
    state: State,
    choices: Choices,
    episodes: np.ndarray,
    respond: Respond,
    k: int = 1,
) -> None:
    """Play one episode per row in slates of `k`, until `respond` ends it or none can be filled."""
    step = 0
    while len(episodes):
        columns = selector.top(choices.scores(policy, state), choices, k, episodes << 16 | step)
        items, going = choices.at(columns), columns[:, -1] >= 0
        feedback = np.zeros(items.shape, np.float32)
        if going.any():
            feedback[going], going[going.copy()] = respond(episodes[going], step, items[going])
        if not going.any():
            return
        selector.bar(choices, columns)
        if not going.all():
            rows = np.flatnonzero(going)
            state, choices = state[rows], choices[rows]
            episodes, items, feedback = episodes[rows], items[rows], feedback[rows]
        state, step = observe_slate(policy, state, items, feedback), step + 1


def observe_slate(policy: Policy, state: State, items: np.ndarray, feedback: np.ndarray) -> State:
    """The state after each row's slate, read from its top."""
    for item, answer in zip(items.T, feedback.T, strict=True):
        state = policy.observe(state, np.ascontiguousarray(item), np.ascontiguousarray(answer))
    return state
