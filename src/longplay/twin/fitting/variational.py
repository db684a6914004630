"""Fit a simulator to a log, with each logged user's hidden part, by variational inference."""

import math
import weakref
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longplay.learning.embeddings import weighted_sums
from longplay.learning.training.loop import Trainer, TrainingTask
from longplay.mdp.fit import Fit, FitOptions
from longplay.mdp.policy import Domain
from longplay.twin.fitting.first_guesses import FirstGuesses
from longplay.twin.fitting.logging_policy import Choice, Controls, beyond_expected
from longplay.twin.fitting.posterior import Posterior, deconvolved
from longplay.twin.fitting.sample import EpisodeBatch, Sample
from longplay.twin.fitting.satiation import Satiation
from longplay.twin.simulator import (
    ALIKE_ENGAGED,
    AMOUNT,
    ENGAGED,
    PUSHES,
    SATED,
    STEP,
    Simulator,
    rows_of,
)
from longplay.twin.traces import DECAYS, LATEST_STEPS

_PUSHES, _DRAWS = 2, 200
_LEARNING_RATE = 0.03
_SORTS_EVERY = 8  # updates
_TRAIT_SIZE = 0.1  # so that one update moves a push no further through its traits than directly
# Shares of the fit. Priors that narrow before the weights have found an effect would erase it.
_PRIORS_NARROW_FROM, _WARM_UNTIL, _SLOWS_FROM = 0.15, 0.4, 0.5
_LATER = 0.4  # for fatigue and satiation, which show only once tastes are found
_PUSHES_MOVE_FROM = 0.25  # any sooner, they would learn to stand in for tastes not yet found
# Steps of one episode are not independent, so the evidence for a lasting effect counts for less.
_DYNAMICS_PRIOR_WEIGHT, _PUSH_PRIOR_WEIGHT = 5.0, 1.7
_RUNS = (2, 5, 10)  # steps over which the fatigue units first sum


class Variational(nn.Module):
    """A posterior over simulators, and over the users of a sample."""

    def __init__(self, sample: Sample, domain: Domain, dim: int) -> None:
        super().__init__()
        self.sample, self.guess = sample, (guess := FirstGuesses.of(sample, dim))
        slots, width, inputs = sample.n_slots, sample.outcomes.width, PUSHES + 2 * _PUSHES
        visits = int(sample.histories.starts.sum())
        self.users = Posterior(0.7 * guess.users, 1.0)
        self.visits = Posterior(torch.zeros(visits, dim), 0.4)
        self.sharpness = Posterior(torch.zeros(visits, 1), 0.3)

        # Each item is its vector, and what it adds to all that the vector predicts of it.
        self.vector = Posterior(0.3 * guess.items, 0.5)
        self.own_loading = Posterior(torch.zeros(slots, width, dim), 0.1)
        self.own_bias = Posterior(torch.zeros(slots, width), 0.3)
        self.own_push = Posterior(0.25 * guess.pushes, 0.25)
        self.to_loading = nn.Parameter(0.5 * torch.eye(dim).repeat(1, width))
        self.common_loading = nn.Parameter(torch.zeros(width, dim))
        self.to_bias = Posterior(torch.zeros(dim, width), 0.3)
        self.common_bias = nn.Parameter(guess.means.logit())
        self.to_push = Posterior(torch.zeros(dim + width, _PUSHES), 0.4, pooled=False)
        self.engaged = (guess.engaged + 1e-6) / (guess.engaged + 1e-6).sum()
        self.by_label = Posterior(torch.zeros(len(domain.items.names), dim + width + _PUSHES), 0.2)
        self.labels = _labels_of_slots(domain, sample.slots)
        codes = sum(feature.size for feature in domain.rules.context_features)
        self.by_context = Posterior(torch.zeros(codes, dim), 0.3)

        self.mood = Posterior(torch.zeros(len(DECAYS), inputs, width), 0.1, pooled=False)
        self.leaving = Posterior(torch.zeros(len(DECAYS), inputs), 0.3, pooled=False)
        # How episodes wear on is the same under any policy, and no prior holds it back.
        self.by_step = nn.Parameter(torch.zeros(len(DECAYS), 1, width + 1))
        self.leaving_bias = nn.Parameter(guess.leaving.logit())
        self.tiring = nn.Parameter(_runs())
        self.tiring_bias = nn.Parameter(torch.full(self.tiring.shape[1:], -3.0))
        self.fatigue = Posterior(torch.full((len(self.tiring_bias), width + 1), 0.02), 0.2, False)
        self.satiation = Satiation(width, sum(domain.rules.slate))
        self.repetition = nn.Parameter(torch.zeros(len(DECAYS), width))
        # Answers tell who the user is. So they must not raise the mood, or the two would be confused.
        # Nor must the pushes of the items that were taken, which would come to stand for their takers.
        self.moves_mood = torch.ones(inputs, 1)
        self.moves_mood[:PUSHES] = self.moves_mood[-_PUSHES:] = 0
        self.moves_leaving, self.pushes_move = torch.ones(inputs), False
        if not sample.outcomes.has_take:  # all that is shown is taken
            self.moves_leaving[-_PUSHES:] = 0
        self.moves_leaving[[STEP, SATED, ALIKE_ENGAGED]] = 0
        self.sated_leave = torch.zeros(len(DECAYS), inputs)
        self.sated_leave[0, SATED] = 1
        self.moves_leaving[AMOUNT] = width > 1  # or it is the engagement again

        self.shown, self.chosen = Choice(guess.shown), Choice(guess.chosen)
        self.controls = Controls(dim, _PUSHES, width)
        self.dispersion, self.prior_weight = guess.dispersion.clone(), 0.0
        self.centre, self.spread = torch.zeros(inputs), torch.ones(inputs)
        self._constrain(0)
        self._sort_items()
        for _ in range(2):  # the measure of engagement changes that of likeness
            self._standardise()

    def simulator(self) -> Simulator:
        """A draw in training, and otherwise the posterior's mean."""
        vector, bias, push = self.vector(), self.own_bias(), self.own_push()
        if self.labels:
            sizes = [part.shape[1] for part in (vector, bias, push)]
            described = weighted_sums(self.by_label(), *self.labels).split(sizes, 1)
            vector, bias, push = map(torch.add, (vector, bias, push), described, strict=True)
        loading = (vector @ self.to_loading).unflatten(1, self.common_loading.shape)
        loading = loading + self.common_loading + self.own_loading()
        bias = bias + vector @ self.to_bias()
        # Of a fixed size, or the fit would silence the pushes before it had found their effects.
        push = _standardised(push + self.traits @ self.to_push(), self.engaged)
        push = push if self.pushes_move else push.detach()
        by_step = F.pad(self.by_step, (0, 0, 0, len(self.centre) - 1))
        return Simulator(
            self.sample.outcomes,
            vector,
            loading,
            bias + self.common_bias,
            push,
            self.satiation.kind,
            self.by_context(),
            self.mood() * self.moves_mood + by_step[..., :-1],
            self.leaving() * self.moves_leaving + by_step[..., -1] + self.sated_leave,
            self.leaving_bias,
            self.tiring,
            self.tiring_bias,
            self.fatigue(),
            self.satiation.memory,
            self.satiation.rises(),
            self.repetition,
            self.centre,
            self.spread,
            torch.tensor(self.sample.length),
            self.dispersion,
        )

    @torch.no_grad()
    def mean_simulator(self) -> Simulator:
        """The posterior's mean, with each push drawn toward the sizes that pushes really have."""
        self.train()
        draws = torch.stack([self.simulator().push for _ in range(_DRAWS)])
        push = deconvolved(draws.mean(0), draws.std(0), _PUSH_PRIOR_WEIGHT)
        return replace(self.eval().requires_grad_(False).simulator(), push=push)

    def hidden(self, batch: EpisodeBatch) -> Tensor:
        """(episodes, dim): the user, as they were on each visit."""
        return self.users(batch.users) + self.visits(batch.visits)

    def loss(self, index: Tensor) -> tuple[Tensor, Tensor]:
        """The negative evidence lower bound for each event of one batch."""
        batch, simulator = self.sample.batches[int(index)], self.simulator()
        hidden, slates = self.hidden(batch), batch.steps.slates
        choices, expected = self._choices(simulator, batch, hidden)

        traces = simulator.along(slates, batch.steps.starts)
        controls = self.controls.of_steps(simulator, traces, batch, expected)
        traces = beyond_expected(simulator, traces, batch, expected[:, :_PUSHES])
        user = rows_of(hidden, batch.episode) + rows_of(simulator.by_context, batch.context).sum(1)
        user = user[:, None] + self.controls.of_picks(simulator, batch)
        logits = (rows_of(simulator.loading, slates.slot) * user[:, :, None]).sum(3)
        logits = logits + simulator.offsets(traces, slates.slot) + controls[:, None, :-1]
        values, observed, exposure = self.sample.outcomes.observed(slates)
        means = (logits.sigmoid() * exposure).clamp(1e-7, 1 - 1e-6)
        answers = F.binary_cross_entropy(means, values, observed / self.dispersion, reduction="sum")
        self._track_dispersion(means.detach(), values, observed)
        leaving = F.binary_cross_entropy_with_logits(
            simulator.leaving_logits(traces) + controls[:, -1],
            batch.left,
            batch.could_leave,
            reduction="sum",
        )

        events = batch.n_events
        local = self.users.divergence(batch.users, batch.share[:, None]) + self.visits.divergence(
            batch.visits
        )
        local = local + self.sharpness.divergence(batch.visits)
        priors = local + self._shared_divergence() * events / self.sample.n_events
        total = answers + leaving - choices + self.prior_weight * priors
        return total * len(self.sample.batches) / self.sample.n_events, torch.tensor(events)

    def fit(self, updates: int, options: FitOptions) -> Fit:
        rng = np.random.default_rng(options.seed)

        def batches() -> Iterator[np.ndarray]:
            while True:
                yield from rng.permutation(len(self.sample.batches))[:, None]

        task = TrainingTask(self, batches(), self.loss, _LEARNING_RATE)
        trainer = Trainer(task, options)
        running = weakref.proxy(trainer)  # a cycle would keep the sample in memory after the fit

        def after_update(step: int) -> None:
            done = max(step / updates, running.seconds / (options.budget or math.inf))
            slowing = np.interp(done, [_SLOWS_FROM, 1], [1, 0.1])
            running.optimiser.rate = _LEARNING_RATE * float(slowing)
            self._constrain(done)
            if step % _SORTS_EVERY == 0:
                self._sort_items()

        task.after_update = after_update
        trainer.run(updates)
        return trainer.finish()

    def _choices(
        self, simulator: Simulator, batch: EpisodeBatch, hidden: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The log-likelihood of the picks and own choices, and each episode's expected pick."""
        slates, sharpness = batch.steps.slates, self.sharpness(batch.visits)
        step, place = slates.exposure.nonzero(as_tuple=True)
        picks = batch.episode[step], slates.slot[step, place]
        likelihood, among, chances = self.shown(hidden, sharpness.exp(), simulator.vector, *picks)
        total = likelihood.sum()
        if len(batch.own_slot):
            own = batch.own_episode, batch.own_slot
            total = total + self.chosen(hidden, torch.ones(1), simulator.vector, *own)[0].sum()
        with torch.no_grad():
            likeness = (chances @ simulator.kind[among]).square().sum(1, keepdim=True)
            expected = torch.cat([chances @ simulator.push[among], 3 * likeness, sharpness], 1)
        return total, expected - expected.mean(0)

    def _shared_divergence(self) -> Tensor | float:
        dynamics = self.mood, self.leaving, self.fatigue, self.satiation.size
        weights: dict[nn.Module, float] = {
            **dict.fromkeys((self.users, self.visits, self.sharpness), 0),  # each batch has its own
            **dict.fromkeys(dynamics, _DYNAMICS_PRIOR_WEIGHT),
            self.own_push: _PUSH_PRIOR_WEIGHT * self.pushes_move,
            self.to_push: self.pushes_move,
        }
        total = sum(
            weight * each.divergence()
            for each in self.modules()
            if isinstance(each, Posterior) and (weight := weights.get(each, 1))
        )
        total = total + self.satiation.penalty()
        return total + _DYNAMICS_PRIOR_WEIGHT * (self.tiring.sum() + self.repetition.sum())

    @torch.no_grad()
    def _constrain(self, done: float) -> None:
        self.prior_weight = float(np.interp(done, [0, _WARM_UNTIL], [0.2, 1]))
        self.pushes_move = done > _PUSHES_MOVE_FROM
        for each in self.modules():
            if isinstance(each, Posterior):
                since = done - _LATER * (each in (self.fatigue, self.satiation.size))
                each.refit_prior(
                    float(np.interp(since, [_PRIORS_NARROW_FROM, _WARM_UNTIL], [0, 0.3]))
                )
        self._pool_pushes()
        for weight in (self.tiring, self.repetition, self.fatigue.mean):
            weight.clamp_(min=0)
        # At a size of zero, nothing would teach satiation its memory or its shape.
        self.satiation.size.mean.clamp_(min=0.2 * (done < _WARM_UNTIL))

    def _pool_pushes(self) -> None:
        """Hand to the items' traits whatever of their own pushes the traits predict.

        No push changes, but the priors now hold each toward those of similar items. Gradient steps
        alone would take far longer to get there (Yu and Meng, 2011).
        """
        vector = self.vector.mean
        traits = torch.cat([vector, self.own_bias.mean + vector @ self.to_bias.mean], 1)
        self.traits = _TRAIT_SIZE * _standardised(traits, self.shown.shares)
        own, weights = self.own_push, self.to_push
        for push in range(_PUSHES):
            ridge = own.prior[push] / weights.prior[:, push]
            gradient = self.traits.T @ own.mean[:, push] - ridge * weights.mean[:, push]
            change = torch.linalg.solve(self.traits.T @ self.traits + ridge.diag(), gradient)
            own.mean[:, push] -= self.traits @ change
            weights.mean[:, push] += change

    @torch.no_grad()
    def _sort_items(self) -> None:
        self.satiation.sort_items(self.eval().simulator().loading, self.shown.shares)
        self.train()

    def _track_dispersion(self, means: Tensor, values: Tensor, observed: Tensor) -> None:
        if self.sample.outcomes.has_size and observed[..., -1].any():
            mean, value, seen = means[..., -1], values[..., -1], observed[..., -1]
            ratio = ((value - mean).square() * seen).sum() / (mean * (1 - mean) * seen).sum()
            self.dispersion[-1] = torch.lerp(self.dispersion[-1], ratio.clamp(0.01, 1), 0.05)

    @torch.no_grad()
    def _standardise(self) -> None:
        """Measure the inputs of the first batch's steps. The fastest sum is the last step's input."""
        steps = self.sample.batches[0].steps
        inputs = self.simulator().along(steps.slates, steps.starts).sums[~steps.starts, 0]
        inputs = inputs * self.spread + self.centre
        self.centre[ENGAGED:PUSHES] = inputs.mean(0)[ENGAGED:PUSHES]
        self.spread = inputs.std(0, correction=0).clamp(min=0.05)
        self.spread[[STEP, SATED]] = 1
        self.spread[ALIKE_ENGAGED].clamp_(min=0.2 * self.spread[AMOUNT])


def _runs() -> Tensor:
    """(LATEST_STEPS * 2, units): each unit sums one of the two series over a run of steps."""
    lag = torch.arange(LATEST_STEPS)
    boxes = [
        2 / size**0.5 * ((lag >= first) & (lag < first + size))
        for size in _RUNS
        for first in range(LATEST_STEPS - size + 1)
    ]
    return torch.kron(torch.stack(boxes, 1), torch.eye(2))


def _labels_of_slots(domain: Domain, slots: np.ndarray) -> tuple[Tensor, Tensor] | None:
    if not domain.items.has_labels:
        return None
    items = np.append(0, np.argsort(slots)[(slots == 0).sum() :])
    weights = torch.tensor(domain.items.weights[items])
    weights[0] = 0
    return torch.tensor(domain.items.labels[items]), weights


def _standardised(values: Tensor, shares: Tensor) -> Tensor:
    centred = values - shares @ values
    return centred * (shares @ centred.square() + 1e-8).rsqrt()
