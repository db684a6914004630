"""What to believe of a user before any answer: from the logged users, as the fit inferred them."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor

from longplay.mdp.histories import Histories
from longplay.mdp.policy import Domain
from longplay.twin.fitting.variational import Variational
from longplay.twin.simulator import Simulator
from longplay.twin.steps import Steps, own_choices

_MOST_LASTING = 0.95  # of the variance along any direction
_PRIOR_PICKS = 3  # a mean over few items is held toward zero by this many


@dataclass(frozen=True)
class Population:
    """Covariances come in twos: for a new user, and for one of the log."""

    #: (users + 1, dim): for a new user, then what the logging policy's picks tell of each known one.
    mean: Tensor
    lasting: Tensor  # (2, dim, dim)
    visit: Tensor  # (2, dim, dim)
    #: (2 * dim, dim) from the mean vector of the user's own choices: in this episode, and in all.
    by_choices: Tensor

    @classmethod
    @torch.no_grad()
    def of(
        cls, fitted: Variational, simulator: Simulator, histories: Histories, domain: Domain
    ) -> tuple[Population, Tensor]:
        """Also gives the hidden user of each of the sample's episodes."""
        sample, slots = fitted.sample.histories, fitted.sample.slots
        hidden = torch.zeros_like(fitted.visits.mean)
        for batch in fitted.sample.batches:
            told = fitted.controls.of_episodes(simulator, batch)
            hidden[batch.visits] = fitted.hidden(batch) + told
        user = torch.from_numpy(sample.row[sample.starts]).long()
        known = torch.from_numpy(sample.user)[user]
        # Each episode stands for one of its steps, drawn at random, and counts by its length.
        steps = Steps.of(sample, domain.rules, slots)
        firsts = np.flatnonzero(steps.starts)
        sizes = torch.from_numpy(np.diff(firsts, append=len(steps)) - 1)
        drawn = firsts + (torch.rand(len(sizes)) * sizes).long().numpy()
        sums = choices_before(sample, steps, drawn, steps.event[drawn], simulator.vector, slots)
        weights = sizes.sqrt() / sizes.sqrt().mean()

        by_choices, usual, of_new = _regression(mean_choices(sums), hidden, weights)
        picks = _mean_picks(histories, simulator.vector[slots], domain.n_users)
        by_picks, base, of_known = _regression(picks[known], of_new, weights)
        lasting = weights @ fitted.users.variance[user] / len(user)
        passing = weights @ fitted.visits.variance / len(user)
        parts = [_split(each, user, weights, lasting, passing) for each in (of_new, of_known)]
        mean = usual + F.pad(base + picks @ by_picks, (0, 0, 1, 0))
        lasting, passing = map(torch.stack, zip(*parts, strict=True))
        return cls(mean, lasting, passing, by_choices), hidden


def choices_before(
    histories: Histories,
    steps: Steps,
    wanted: np.ndarray,
    events: np.ndarray,
    vector: Tensor,
    slots: np.ndarray,
) -> Tensor:
    """(events, 2, dim + 1): the sum of earlier own choices' vectors, and their count.

    First in the episode of each `wanted` step, then in the whole history.
    """
    own = np.flatnonzero(own_choices(histories) & (histories.item < len(slots)))
    if not len(own):
        return torch.zeros(len(wanted), 2, vector.shape[1] + 1)
    totals = F.pad(counted(vector[slots[histories.item[own]]]).double().cumsum(0), (0, 0, 1, 0))
    end = np.searchsorted(own, events)
    opening = np.flatnonzero(steps.starts)[steps.starts.cumsum()[wanted] - 1]
    begins = (
        np.searchsorted(steps.of_event[own], opening),
        np.searchsorted(own, histories.offsets[steps.row[wanted]]),
    )
    return torch.stack([totals[end] - totals[begin] for begin in begins], 1).float()


def counted(vector: Tensor) -> Tensor:
    return F.pad(vector, (0, 1), value=1.0)


def mean_choices(sums: Tensor) -> Tensor:
    return (sums[..., :-1] / (sums[..., -1:] + _PRIOR_PICKS)).flatten(1)


def _mean_picks(histories: Histories, vector: Tensor, n_users: int) -> Tensor:
    """(users, dim): the mean vector of what each was shown, against that of what all were."""
    picks = np.flatnonzero(~own_choices(histories))
    users, items = histories.user[histories.row[picks]], histories.item[picks]
    cells = np.ones(len(picks), np.float32), (users, items)
    counts = scipy.sparse.coo_array(cells, (n_users, len(vector)))
    sums = torch.from_numpy(counts @ counted(vector).numpy())
    usual = sums.sum(0)[:-1] / sums.sum(0)[-1]
    return (sums[:, :-1] - sums[:, -1:] * usual) / (sums[:, -1:] + _PRIOR_PICKS)


def _regression(inputs: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Ridge regression: the slopes, the intercept and the residuals."""
    centre, usual = (weights @ part / len(weights) for part in (inputs, targets))
    centred = (inputs - centre).double()
    gram = centred.T * weights @ centred
    ridge = (gram.trace() / len(inputs) + 1e-6) * torch.eye(len(gram))
    slopes = torch.linalg.solve(gram + ridge, centred.T * weights @ targets.double()).float()
    intercept = usual - centre @ slopes
    return slopes, intercept, targets - intercept - inputs @ slopes


def _split(
    residuals: Tensor, user: Tensor, weights: Tensor, lasting: Tensor, passing: Tensor
) -> tuple[Tensor, Tensor]:
    """Their covariance, as the part that a user's episodes share and the rest.

    `lasting` and `passing` are the posterior's own variances, which the residuals leave out.
    """
    total = (residuals.T * weights @ residuals / len(user) + (lasting + passing).diag()).double()
    again = (user[1:] == user[:-1]) * (weights[1:] * weights[:-1]).sqrt()
    shared = residuals[1:].T * again @ residuals[:-1] + again.sum() * lasting.diag()
    # Where few users come back, the log cannot tell, and the share is held toward a half.
    shared = ((shared + shared.T) / 2 + 10 * total / 2) / (again.sum() + 10)
    root = torch.linalg.cholesky(total + 1e-6 * torch.eye(len(total)))
    shares, axes = torch.linalg.eigh(root.inverse() @ shared @ root.inverse().T)
    shared = root @ axes * shares.clamp(0, _MOST_LASTING) @ (root @ axes).T
    return shared.float(), (total - shared).float()
