"""Learn a simulator, and how to infer its users, from a log."""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from longplay.learning.hardware import seeded
from longplay.mdp.fit import Fit, FitOptions
from longplay.mdp.policy import Domain
from longplay.mdp.trajectories import Trajectories
from longplay.settings import Settings
from longplay.twin.fitting.calibration import calibrated
from longplay.twin.fitting.sample import Sample
from longplay.twin.fitting.variational import Variational
from longplay.twin.inference import Inference
from longplay.twin.population import Population
from longplay.twin.simulator import Simulator

_PASSES, _LEAST_UPDATES = 10, 200


class SimulatorConfig(Settings):
    user_dim: int = Field(16, ge=2, le=64, description="Width of the simulator's hidden user.")
    simulator_steps: int | None = Field(
        None,
        ge=1,
        description="Updates of the simulator. By default, ten passes, and at least 200.",
    )
    simulator_events: int = Field(
        400_000, ge=1, description="Events that the simulator learns from, at most."
    )
    drift: float = Field(
        0.005,
        ge=0,
        le=1,
        description="Share of the spread among users by which one moves in a step.",
    )


@dataclass(frozen=True)
class FittedSimulator:
    inference: Inference
    posterior: Variational
    #: (episodes of the posterior's sample, dim): each one's hidden user.
    hidden: Tensor
    fit: Fit

    def draws(self, count: int) -> list[Simulator]:
        """Simulators that the log cannot tell from the fitted one."""
        posterior = self.posterior.train()
        return [calibrated(posterior.simulator(), posterior, self.hidden) for _ in range(count)]


def fit_simulator(
    train: Trajectories,
    domain: Domain,
    config: SimulatorConfig,
    options: FitOptions,
    most_updates: int | None = None,
) -> FittedSimulator:
    """On the CPU, whatever the device: its batches are small, and of no fixed shape."""
    with seeded(options.seed):
        sample = Sample.of(train, domain, config.simulator_events, options.seed)
        usual = min(max(_PASSES * len(sample.batches), _LEAST_UPDATES), most_updates or np.inf)
        posterior = Variational(sample, domain, config.user_dim)
        fit = posterior.fit(
            config.simulator_steps or int(usual), options.model_copy(update={"checkpoint": None})
        )
        with torch.no_grad():
            simulator = posterior.mean_simulator()
            population, hidden = Population.of(posterior, simulator, train.histories, domain)
            simulator = calibrated(simulator, posterior, hidden)
    inference = Inference(simulator, population, sample.slots, domain, config.drift)
    return FittedSimulator(inference, posterior, hidden, fit)
