"""Probe how a policy behaves, over many users."""

import numpy as np
from scipy.stats import rankdata

from longplay.explanations.results import Behaviour, Session
from longplay.mdp.histories import Histories
from longplay.mdp.policy import Domain, Policy, State
from longplay.selection.choices import Choices
from longplay.selection.rollout import roll_out
from longplay.selection.selector import Selector
from longplay.worlds.protocol import (
    BrowsedWorld,
    ContextualWorld,
    LoggedWorld,
    Outcome,
    World,
    slate_size,
)

_TOP, _RUN, _STEPS = 10, 5, 20
_REACHES = (0, 1, 2, 5, 10, 20, 50, 100)


def probe(
    policy: Policy,
    selector: Selector,
    domain: Domain,
    histories: Histories,
    counts: np.ndarray,
    worst: float,
) -> Behaviour:
    """`counts` are the items' numbers of events, and `worst` is the least feedback."""
    rows = np.arange(len(histories))
    info = domain.items
    best = domain.rules.feedback.top
    state, barred = policy.start(histories), selector.choices(histories).barred

    def top(state: State, barred: np.ndarray) -> np.ndarray:
        return selector.top(policy.scores(state), Choices(barred), _TOP, rows)

    def overlap(a: np.ndarray, b: np.ndarray) -> float:
        return float((a[:, :, None] == b[:, None, :]).any(2).mean())

    def after(state: State, items: np.ndarray, feedback: float) -> State:
        return policy.observe(state, items, np.full(len(items), feedback, np.float32))

    lists = top(state, barred)
    first, rest = lists[:, 0].clip(0), barred.copy()
    rest[rows, first] = True
    unmoved = top(state, rest)
    (begin, end) = (histories.offsets[:-1], histories.offsets[1:])
    shortened = {
        n: histories.spans(rows, np.maximum(begin, end - n), end, histories.open) for n in _REACHES
    }
    played = np.full((len(rows), _STEPS), -1)

    def respond(
        episodes: np.ndarray, step: int, items: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        played[episodes, step] = items[:, 0]
        return np.full(items.shape, best), np.full(len(items), step + 1 < _STEPS)

    roll_out(policy, selector, state, Choices(barred.copy()), rows, respond)
    percentile = rankdata(counts) / len(counts)
    found = Behaviour(
        users=len(rows),
        change_after_like=1 - overlap(top(after(state, first, best), rest), unmoved),
        change_after_dislike=1 - overlap(top(after(state, first, worst), rest), unmoved)
        if worst < best
        else None,
        memory={
            n: overlap(top(policy.start(short), barred), lists) for n, short in shortened.items()
        },
        popularity=percentile[lists[lists >= 0]].mean() if (lists >= 0).any() else 0,
        logged_popularity=percentile @ counts / counts.sum(),
        variety=[len(set(step) - {-1}) / len(rows) for step in played.T],
        distinct_items=np.mean([len(set(row) - {-1}) for row in played]),
    )
    if info.has_labels:
        found.distinct_labels = float(
            np.mean([len(set(info.labels[row[row >= 0], 0])) for row in played])
        )
        sizes = np.bincount(info.labels[info.weights > 0])
        # The label that is nearest to being on a tenth of the items.
        label = np.abs(np.log(sizes.clip(0.1) / (0.1 * len(counts)))).argmin()
        has = ((info.labels == label) & (info.weights > 0)).any(1)
        run = np.argsort(-(counts + 1) * has, kind="stable")[: min(_RUN, has.sum())]
        rest = barred.copy()
        rest[:, run] = True
        found.genre = info.names[int(label)]
        found.genre_before = float(has[top(state, rest)].mean())
        for item in run:
            state = after(state, np.full(len(rows), item), best)
        found.genre_after = float(has[top(state, rest)].mean())
    return found


class Recorded:
    """A world that writes down its first visit, with the hidden mood if it has one."""

    def __init__(self, world: World) -> None:
        self.world, self.session = world, Session(items=[], feedback=[], mood=[])
        self.n_users, self.n_items = world.n_users, world.n_items
        self.visit, self.slate_size = world.visit, slate_size(world)
        if isinstance(world, BrowsedWorld):
            self.opening = world.opening
        if isinstance(world, ContextualWorld):
            self.attributes, self.context = world.attributes, world.context
        if isinstance(world, LoggedWorld):
            self.loggers = world.loggers
            self.pick = world.pick
            self.come_back = world.come_back

    def step(self, visits: tuple[np.ndarray, ...], rows: np.ndarray, items: np.ndarray) -> Outcome:
        outcome = self.world.step(visits, rows, items)
        if len(rows):
            self.session.items.append(int(items.flat[0]))
            self.session.feedback.append(float(outcome.feedback[0].sum()))
            if hasattr(self.world, "mood"):
                self.session.mood.append(float(self.world.mood(visits, rows, items)[0]))
        return outcome
