"""The twin: a simulator of a log's users that judges policies, and that no policy has learned in."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from scipy.special import ndtri
from torch import Tensor

from longplay.compiled import uniforms, working_clock
from longplay.learning.hardware import seeded
from longplay.learning.supervised import SupervisedConfig
from longplay.mdp.fit import FitOptions
from longplay.mdp.histories import Histories
from longplay.mdp.policy import Domain
from longplay.mdp.trajectories import Trajectories
from longplay.storage.model_file import Arrays, nested, section
from longplay.twin.belief import expected
from longplay.twin.fit import SimulatorConfig, fit_simulator
from longplay.twin.inference import Inference
from longplay.twin.levels import Levels
from longplay.twin.propensities import Propensities
from longplay.twin.simulator import Simulator
from longplay.twin.steps import Slates
from longplay.twin.traces import Traces

DRAWS = 8
# Shares of a time budget by which each is done. The rest is for what follows the simulator's updates.
_PROPENSITIES_BY, _SIMULATOR_BY = 0.15, 0.85
#: Gauss-Hermite quadrature over a standard normal: each point, and its weight.
_QUADRATURE = ((-(3**0.5), 1 / 6), (0.0, 2 / 3), (3**0.5, 1 / 6))


class TwinConfig(SupervisedConfig, SimulatorConfig):
    """The network's settings are for the clone of the logging policy."""

    dim: int = Field(48, ge=2, le=1024, multiple_of=2, description="Width of the embeddings.")
    hidden: int = Field(96, ge=2, le=4096, description="Width of the state.")
    learning_rate: float = Field(8e-3, gt=0, description="AdamW's step size.")
    sampled_items: int = Field(256, ge=0, description="Items scored in an update.")
    hidden_ids: float = Field(0, ge=0, le=1, description="Share of items whose ids are hidden.")


class Users(NamedTuple):
    """The belief in each of some users, as their next episode begins."""

    mean: Tensor  # (rows, dim)
    root: Tensor  # (rows, dim, dim) of the covariance

    def draw(self, rows: np.ndarray, keys: np.ndarray) -> Tensor:
        """A hidden user for each of these rows, that depends only on its key."""
        normal = ndtri(uniforms(keys[:, None], np.arange(self.mean.shape[1])).clip(1e-9))
        return self.mean[rows] + (self.root[rows] @ torch.tensor(normal).float()[..., None])[..., 0]


class Answer(NamedTuple):
    """How a batch of users meet their slates."""

    feedback: np.ndarray  # (rows, places) in the log's units
    hazard: np.ndarray  # the chance of leaving now
    slates: Slates
    traces: Traces


@dataclass(frozen=True)
class Twin:
    config: TwinConfig
    #: Its simulator has the posterior's mean weights.
    inference: Inference
    #: Simulators drawn from the posterior. They differ where the log leaves room for doubt.
    draws: list[Simulator]
    levels: Levels
    propensities: Propensities
    #: Episodes are followed no further than the longest logged one went.
    horizon: int
    seconds: float = 0.0
    cut_short: bool = False

    @classmethod
    def fit(
        cls,
        domain: Domain,
        train: Trajectories,
        options: FitOptions,
        settings: Mapping[str, Any] | None = None,
    ) -> Twin:
        began, config = working_clock(), TwinConfig.parse(settings or {})
        seed = (options.seed + 1_000_003) % 2**32  # a policy with the same seed shares no noise

        def until(share: float) -> FitOptions:
            left = options.budget and max(share * options.budget - working_clock() + began, 1e-3)
            return options.model_copy(update={"seed": seed, "budget": left, "label": "twin"})

        propensities = Propensities.create(config, domain, seed, options.device)
        propensities.fit(train, None, until(_PROPENSITIES_BY))
        fitted = fit_simulator(*_with_every_user(train, domain), config, until(_SIMULATOR_BY))
        with seeded(seed):
            draws = fitted.draws(DRAWS)
        inference, sample = replace(fitted.inference, domain=domain), fitted.posterior.sample
        levels = Levels.of(train, sample.outcomes, float(inference.simulator.dispersion[-1]))
        events, leads, _ = train.steps(np.arange(len(train)))
        horizon = min(
            int(np.bincount(train.histories.episode[events[leads]]).max()), sample.horizon
        )
        parts = config, inference, draws, levels, propensities, horizon
        return cls(*parts, working_clock() - began, fitted.fit.cut_short)

    def to_arrays(self) -> Arrays:
        arrays = {"horizon": np.array([self.horizon])}
        for name in ("inference", "levels", "propensities"):
            arrays |= nested(name, getattr(self, name).to_arrays())
        for index, draw in enumerate(self.draws):
            arrays |= nested(f"draw{index}", draw.to_arrays())
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays, domain: Domain, config: TwinConfig, device: str) -> Twin:
        inference = Inference.from_arrays(section("inference", arrays), domain)
        draws = [Simulator.from_arrays(section(f"draw{index}", arrays)) for index in range(DRAWS)]
        levels = Levels.from_arrays(section("levels", arrays), inference.simulator.outcomes)
        propensities = Propensities.create(config, domain, 0, device)
        propensities.load_arrays(section("propensities", arrays))
        return cls(config, inference, draws, levels, propensities, int(arrays["horizon"][0]))

    @property
    def domain(self) -> Domain:
        return self.inference.domain

    def users(self, histories: Histories) -> Users:
        mean, covariance = self.inference.user(self.inference.start(histories))
        variances, axes = torch.linalg.eigh(covariance)
        return Users(mean, axes * variances.clamp(min=0).sqrt()[:, None])

    def fresh(self, rows: int) -> Traces:
        return self.inference.simulator.fresh(rows, len(self.domain.rules.slate))

    def answer(
        self, hidden: Tensor, traces: Traces, items: np.ndarray, random_draws: np.ndarray
    ) -> Answer:
        """`items` are (rows, places), and a uniform draw for each decides its feedback."""
        simulator, rules = self.inference.simulator, self.domain.rules
        slot = torch.from_numpy(self.inference.slots[items])
        exposure = torch.tensor(rules.slate).expand_as(slot)
        means = simulator.means(traces, hidden, slot, exposure)
        feedback = self.levels.draw(means, torch.from_numpy(random_draws)).numpy()
        slates = Slates(slot, exposure, torch.from_numpy(rules.feedback.tamed(feedback)))
        traces = simulator.after(traces, slates)
        return Answer(feedback, simulator.leaving_logits(traces).sigmoid().numpy(), slates, traces)

    def returns(self, hidden: Tensor, slates: Slates, lengths: np.ndarray) -> np.ndarray:
        """(1 + draws, episodes, 1 + parts): played episodes' expected return, and that in each draw.

        `slates` are (episodes, steps, places), with an empty step at least after each one's
        `lengths`. A step counts by the chance of having stayed, which has less noise than leaving.
        """
        kept = torch.from_numpy(np.arange(slates.slot.shape[1]) <= lengths[:, None])
        (episode, step), found = kept.nonzero(as_tuple=True), []
        slates, starts = Slates(*(part[kept] for part in slates)), step == 0
        for simulator in (self.inference.simulator, *self.draws):
            traces = simulator.along(slates, starts.numpy())
            means = simulator.means(traces, hidden[episode], slates.slot, slates.exposure)
            # Where everything is taken, a place's exposure is only the share of slates that have it.
            shown = (slates.exposure > 0) if simulator.outcomes.has_take else slates.exposure
            worth = (self.levels.expected(means) * shown[..., None]).sum(1)
            stays = F.logsigmoid(-simulator.leaving_logits(traces)) * ~starts
            reach = torch.zeros(kept.shape).masked_scatter(kept, stays).cumsum(1).exp()[kept]
            sums = torch.zeros(len(kept), worth.shape[1])
            found.append(sums.index_add(0, episode, reach[:, None] * worth))
        return torch.stack(found).double().numpy()

    def expected(self, logits: Tensor, variance: Tensor) -> Tensor:
        """The feedback to items that are looked at, from (rows, outcomes, items) uncertain logits."""
        means = expected(logits, variance)[0].transpose(1, 2)
        if not self.levels.outcomes.has_size:
            return self.levels.expected(means)[..., 0]
        total, spread = torch.zeros(means.shape[:2]), variance[:, -1].sqrt()
        for point, weight in _QUADRATURE:  # feedback need not be linear in its size
            means[..., -1] = (logits[:, -1] + point * spread).sigmoid()
            total += weight * self.levels.expected(means)[..., 0]
        return total


def _with_every_user(train: Trajectories, domain: Domain) -> tuple[Trajectories, Domain]:
    """With an index for each user whom the policies do not know, past the domain's own."""
    users = train.histories.user
    numbered = np.where(users < 0, domain.n_users - 1 + (users < 0).cumsum(), users)
    return (
        replace(train, histories=replace(train.histories, user=numbered)),
        replace(domain, n_users=domain.n_users + int((users < 0).sum())),
    )
