"""What an action does to the rest of its episode, kept only as far as held-out episodes bear it out.

This is a regression of what followed each action on how the action differed from what the logger
would usually have picked there (Robins's G-estimation). Centring on the logger leaves out
whatever the state alone explains, so a good moment is not credited to the item shown in it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from longplay.compiled import kernel
from longplay.mdp.policy import batches
from longplay.mdp.trajectories import Steps

_FOLDS = 5
_BLOCK = 8192  # rows
_PENALTIES = (1e2, 1e3, 1e4, 1e5)  # in events' worth of unit-sized features
_ITEM_PENALTIES = (30.0, 300.0, 3000.0)
_LEAST_EVIDENCE = 2.8  # standard errors; high, since each fit makes many such tests


class Picks(NamedTuple):
    """Logged picks in order. The last three are the pick's, less the logger's mean at its state."""

    item: np.ndarray
    steps: Steps
    feedback: np.ndarray
    taken: np.ndarray  # not shown and ignored
    terminated: np.ndarray  # with the pick's slate
    state: np.ndarray  # (N, hidden)
    appeal: np.ndarray  # (N, 1) the feedback expected of it
    sameness: np.ndarray  # (N, ·) its likeness to the episode's latest items
    direction: np.ndarray  # (N, dim) its embedding

    @property
    def measured(self) -> np.ndarray:
        """An episode's first pick gives away what the logger knew and the state does not."""
        steps = self.steps
        first = steps.starts[steps.leads][steps.leads.cumsum() - 1]
        return ~first if first.mean() < 0.2 else np.ones(len(first), bool)

    @property
    def variation(self) -> float:
        """About 1 if the picks are drawn evenly, and 0 if the state foretells each."""
        return float(np.einsum("nd,nd->n", self.direction, self.direction)[self.measured].mean())


class Coefficients(NamedTuple):
    """What each feature of a pick adds to the rest of the episode's feedback."""

    sameness: np.ndarray
    direction: np.ndarray
    item: np.ndarray


def lasting_effects(picks: Picks, n_items: int, gamma: float) -> tuple[Coefficients, np.ndarray]:
    """The effects of showing an item; and those of taking it, against taking the usual one.

    Leaving costs a mean episode's feedback, and is never a gain, however poor that was.
    """
    steps, rate = picks.steps, picks.terminated.mean()
    episode, endings = np.cumsum(steps.starts), picks.terminated[steps.leads].sum()
    worth = max(picks.feedback.sum(), 0) / endings if endings else 0.0
    feedback = picks.feedback - picks.feedback.mean()
    # A pick's appeal also tells what the logger knew, so picks of equal appeal are compared.
    used = picks.measured
    appeal = picks.appeal[used] - picks.appeal[used].mean(0)
    inverse = np.linalg.pinv(appeal.T @ appeal)

    following = return_to_go(feedback, worth * (picks.terminated - rate), steps, gamma)
    by_take, explained = effects_of_taking(
        following, picks.item, picks.taken, steps, n_items, picks.state
    )

    def apart(values: np.ndarray) -> np.ndarray:
        rest = values[used]
        slopes = inverse @ (appeal.T @ rest)
        for batch in batches(len(rest), 1, _BLOCK):
            rest[batch] -= appeal[batch] @ slopes
        return rest

    def effects_on(outcome: np.ndarray) -> Regression:
        effects = Regression(apart(outcome), episode[used])
        effects.control_for(picks.state, rows=used)
        return effects

    # Leavings are rare, and so noisy. The chance of leaving that the state foretells is not, and
    # points out a direction among the items. Only real leavings then say how much it matters.
    hazard = Regression(picks.terminated.astype(float), episode)
    hazard.control_for(picks.state, feedback, feedback**2)
    direction = apart(picks.direction)
    foretold = worth * (picks.terminated - rate - hazard.residual)
    suspect = effects_on(return_to_go(feedback, foretold, steps, gamma)).ridge(direction)
    effects = effects_on(following - explained)
    along = suspect * effects.ridge(direction @ suspect[:, None].astype(np.float32))
    sameness = effects.ridge(apart(picks.sameness))
    along += effects.ridge(direction)
    found = sameness, along, effects.by_item(picks.item[used], n_items)
    # In the features' precision, or a product with them would copy them all at twice the size.
    return Coefficients(*(part.astype(np.float32) for part in found)), by_take


def effects_of_taking(
    outcome: np.ndarray,
    item: np.ndarray,
    taken: np.ndarray,
    steps: Steps,
    n_items: int,
    state: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each item's, against taking the usual one; and their sum in each row's slate.

    So SlateQ values a click (Ie et al., 2019). Few rows are taken, and an effect that comes by taking
    is far plainer among those than among all. Where every row is taken, there is none apart.
    """
    if not _FOLDS < taken.sum() < len(taken):
        return np.zeros(n_items), np.zeros(len(taken))
    effects = Regression(outcome[taken] - outcome[taken].mean(), steps.starts.cumsum()[taken])
    if state is not None:
        effects.control_for(state, rows=taken)
    by_item, slate = effects.by_item(item[taken], n_items), steps.leads.cumsum() - 1
    return by_item, np.bincount(slate, by_item[item] * taken)[slate]


def return_to_go(gains: np.ndarray, losses: np.ndarray, steps: Steps, gamma: float) -> np.ndarray:
    """For each event: the later slates' gains, less the losses from its own slate on, discounted.

    A slate's gains add up, and its events share one loss.

    >>> steps = Steps(np.arange(4), np.ones(4, bool), np.array([True, False, False, True]))
    >>> return_to_go(np.array([9.0, 2, 4, 9]), np.array([0.0, 0, 8, 1]), steps, 0.5).tolist()
    [0.0, -2.0, -8.0, -1.0]
    """
    slate = steps.leads.cumsum() - 1
    net = np.bincount(slate, gains) - losses[steps.leads]
    return _later_sums(net, steps.starts[steps.leads], gamma)[slate] - losses


@kernel
def _later_sums(values: np.ndarray, starts: np.ndarray, gamma: float) -> np.ndarray:
    out = np.zeros(len(values))
    for n in range(len(values) - 2, -1, -1):
        if not starts[n + 1]:
            out[n] = gamma * (values[n + 1] + out[n + 1])
    return out


@dataclass
class Regression:
    """Fits one group of features after another to what the earlier ones left."""

    residual: np.ndarray
    episode: np.ndarray

    def __post_init__(self) -> None:
        self.episode = np.unique(self.episode, return_inverse=True)[1]
        self.folds = [self.episode % _FOLDS == fold for fold in range(_FOLDS)]

    def control_for(self, *features: np.ndarray, rows: np.ndarray | None = None) -> None:
        """Take out what features of the state explain. That only lowers the noise.

        `rows` marks those of the features' rows that the outcome is for.
        """
        index = np.arange(len(self.residual)) if rows is None else np.flatnonzero(rows)

        def read(at: np.ndarray) -> np.ndarray:
            return np.column_stack([part[index[at]] for part in features])

        mean = np.sum([read(at).sum(0, float) for _, at in self._blocks()], 0) / len(index)
        self.residual = self.residual - self.residual.mean()
        self._ridge(lambda at: read(at) - mean.astype(np.float32), len(mean))

    def ridge(self, features: np.ndarray) -> np.ndarray:
        """Coefficients for columns of like size."""
        return self._ridge(features.__getitem__, features.shape[1])

    def _ridge(self, read: Callable[[np.ndarray], np.ndarray], width: int) -> np.ndarray:
        """`read` gives the features of some rows, so that no copy of them all is ever held."""
        grams, moments = np.zeros((_FOLDS, width, width)), np.zeros((_FOLDS, width, 1))
        for fold, at in self._blocks():
            x = read(at)
            grams[fold] += x.T @ x
            moments[fold] += x.T @ self.residual[at, None].astype(x.dtype)
        gram, moment = grams.sum(0), moments.sum(0)
        mean_square = gram.trace() / (width * len(self.residual)) or 1.0
        ridges = mean_square * np.multiply.outer(_PENALTIES, np.eye(width))
        predicted = np.empty((len(ridges), len(self.residual)))
        elsewhere = np.linalg.solve(
            (gram - grams)[:, None] + ridges * (1 - 1 / _FOLDS), (moment - moments)[:, None]
        )[..., 0].astype(np.float32)
        for fold, at in self._blocks():
            predicted[:, at] = elsewhere[fold] @ read(at).T
        coefficients = np.linalg.solve(gram + ridges, moment)[..., 0]
        return self._accept(list(zip(predicted, coefficients, strict=True)))

    def _blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each fold's number with its rows, a few at a time."""
        for fold, rows in enumerate(map(np.flatnonzero, self.folds)):
            yield from ((fold, rows[batch]) for batch in batches(len(rows), 1, _BLOCK))

    def by_item(self, item: np.ndarray, n_items: int) -> np.ndarray:
        """A shrunken mean for each item."""
        sums = np.array(
            [np.bincount(item[fold], self.residual[fold], n_items) for fold in self.folds]
        )
        counts = np.array([np.bincount(item[fold], minlength=n_items) for fold in self.folds])
        trials = []
        for penalty in _ITEM_PENALTIES:
            elsewhere = (sums.sum(0) - sums) / (counts.sum(0) - counts + penalty * (1 - 1 / _FOLDS))
            trials.append(
                (elsewhere[self.episode % _FOLDS, item], sums.sum(0) / (counts.sum(0) + penalty))
            )
        return self._accept(trials)

    def _accept(self, trials: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """The coefficients whose out-of-fold predictions held up best, scaled by how well."""
        predicted, coefficients = max(
            trials, key=lambda trial: _evidence(trial[0], self.residual, self.episode)
        )
        slope = trust(predicted, self.residual, self.episode)
        self.residual = self.residual - slope * predicted
        return slope * coefficients


def trust(predicted: np.ndarray, actual: np.ndarray, units: np.ndarray | None = None) -> float:
    """The factor by which held-out outcomes bear out predictions, shrunk by its own doubt."""
    predicted, actual = predicted.astype(float), actual.astype(float)
    evidence = _evidence(predicted, actual, np.arange(len(actual)) if units is None else units)
    if evidence < _LEAST_EVIDENCE:
        return 0.0
    return float(predicted @ actual / (predicted @ predicted) * (1 - evidence**-2))


def _evidence(predicted: np.ndarray, actual: np.ndarray, units: np.ndarray) -> float:
    """The t statistic of their agreement, over independent units."""
    by_unit = np.bincount(units, predicted * actual)
    return by_unit.sum() / (np.sqrt(by_unit @ by_unit) or np.inf)
