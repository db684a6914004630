"""What an item is worth to a user of a learned simulator: now, later, and for what it would reveal."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longplay.learning.hardware import seeded
from longplay.mdp.policy import Domain
from longplay.mdp.trajectories import Trajectories
from longplay.storage.model_file import Arrays, nested, section
from longplay.twin.belief import expected
from longplay.twin.fit import FittedSimulator
from longplay.twin.inference import Inference, Knowledge
from longplay.twin.simulator import ENGAGED, STEP, Simulator
from longplay.twin.steps import Slates
from longplay.twin.traces import DECAYS, LATEST_STEPS, Traces

_WIDTH, _MOST_PICKS, _COMPARED = 64, 100_000, 256
_SATED_FOR = 3  # steps: with no more than these to come, an item's toll is halved


class Forecast(NamedTuple):
    """For every slot, shown in the best position."""

    outcomes: Tensor  # (rows, slots, outcomes) expected
    reward: Tensor  # (rows, slots)
    information: Tensor  # (rows, slots) nats that the answer would give of the user


class Prices(nn.Module):
    """The rest of an episode's return if the user stays, then what each input adds to it."""

    centre: Tensor
    spread: Tensor
    unit: Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__()
        size = len(DECAYS) * inputs + 2 * LATEST_STEPS + 3
        self.layers = nn.Sequential(
            nn.Linear(size, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU()
        )
        self.out = nn.Linear(_WIDTH, inputs)
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))
        self.register_buffer("unit", torch.zeros(inputs))

    def forward(self, state: Tensor) -> Tensor:
        standard = ((state - self.centre) / self.spread).clamp(-5, 5)
        return self.out(self.layers(standard)) * self.unit


@dataclass(frozen=True)
class Planner:
    inference: Inference
    prices: Prices
    #: The reward is these times 1, the first outcome, and the product of the outcomes.
    rewards: Tensor
    #: The reward that one nat of knowledge of the user is worth.
    curiosity: float

    @classmethod
    def of(
        cls, twin: FittedSimulator, train: Trajectories, rewards: np.ndarray, curiosity: float
    ) -> Planner:
        """With prices of zero. `rewards` are those of `train`'s events."""
        simulator = twin.inference.simulator
        outcomes = simulator.outcomes
        picks = np.flatnonzero(train.credited)
        picks = picks[:: 1 + len(picks) // _MOST_PICKS]
        feedback = torch.from_numpy(train.feedback.tamed(train.histories.feedback[picks]))[:, None]
        ones = torch.ones_like(feedback)
        values = outcomes.observed(Slates(ones.long(), ones, feedback))[0]
        terms = torch.cat([ones, *outcomes.engagement(values)], 1).double().numpy()
        weights = torch.from_numpy(np.linalg.lstsq(terms, rewards[picks])[0]).float()
        planner = cls(twin.inference, Prices(simulator.n_inputs), weights, 0.0)
        # Knowing the user is worth as much as users differ in what they would get from an item.
        users = twin.hidden[torch.randint(len(twin.hidden), (_COMPARED,))]
        slots = torch.multinomial(twin.posterior.shown.shares, _COMPARED, replacement=True)
        logits = (
            torch.einsum("ud,sod->uso", users, simulator.loading[slots]) + simulator.bias[slots]
        )
        spread = float(planner.reward(logits.sigmoid()).var(0).mean().sqrt())
        return replace(planner, curiosity=curiosity * spread)

    @classmethod
    def from_arrays(cls, arrays: Arrays, domain: Domain) -> Planner:
        inference = Inference.from_arrays(section("inference", arrays), domain)
        with seeded(0):  # so that loading takes nothing from the host's random numbers
            prices = Prices(inference.simulator.n_inputs)
        prices.load_state_dict({k: torch.tensor(v) for k, v in section("prices", arrays).items()})
        return cls(
            inference, prices, torch.tensor(arrays["rewards"]), float(arrays["curiosity"][0])
        )

    def to_arrays(self) -> Arrays:
        prices = {name: weight.numpy() for name, weight in self.prices.state_dict().items()}
        own = {"rewards": self.rewards.numpy(), "curiosity": np.array([self.curiosity])}
        return own | nested("prices", prices) | nested("inference", self.inference.to_arrays())

    def totals(self, known: Knowledge) -> Tensor:
        """(rows, slots) values, against each row's mean."""
        values = torch.add(*self.values(known)[:2])
        return values - values.mean(1, keepdim=True)

    @property
    def simulator(self) -> Simulator:
        return self.inference.simulator

    def values(self, known: Knowledge) -> tuple[Tensor, Tensor, Tensor]:
        """(rows, slots) rewards now, and later; and the state that the prices were read from."""
        simulator, forecast = self.simulator, self.forecast(known)
        state = self.state(known.traces, forecast)
        likeness = simulator.likeness(known.traces.kinds, simulator.kind)
        prices, slopes = self.prices(state)[..., None], simulator.leaving_slopes[ENGAGED:]
        ramps = simulator.ramps(known.traces.kinds, simulator.kind)
        onward = prices[:, STEP].clamp(min=0)
        ahead = onward / (onward + _SATED_FOR * forecast.reward.amax(1, keepdim=True).abs() + 1e-9)
        tolls = ahead[..., None] * (ramps @ self._tolls)
        sated = ramps @ simulator.satiation[:, -1] + tolls[..., -1]
        places = known.traces.recent.shape[2]
        usual = simulator.leaving_after_a_mean_step(known.traces)[:, None]
        usual = usual - slopes @ simulator.centre[ENGAGED:] / places

        def worth(outcomes: Tensor) -> Tensor:
            """Leaving at once is too far from linear for a price, and is worked out in full."""
            priced, leaving = torch.zeros(1), usual
            inputs = simulator.item_inputs(simulator.push, sated, likeness, torch.ones(1), outcomes)
            for index, added in enumerate(inputs):
                priced = priced.addcmul(prices[:, ENGAGED + index], added)
                leaving = leaving + slopes[index] * added
            return priced + prices[:, STEP] * (-leaving).sigmoid()

        outcomes = forecast.outcomes
        if simulator.outcomes.has_take:
            taken = F.pad(outcomes[..., 1:], (1, 0), value=1.0)
            later = worth(torch.zeros_like(outcomes[:1])).lerp(worth(taken), outcomes[..., 0])
        else:
            later = worth(outcomes)
        tolled = self.reward((outcomes.logit(1e-6) - tolls[..., :-1]).sigmoid())
        later = later + tolled - forecast.reward + self.curiosity * forecast.information
        return forecast.reward, later, state

    @cached_property
    def _tolls(self) -> Tensor:
        """Like `Simulator.satiation`: what an item adds to that of the later ones of its kind.

        If a kind keeps its share s, that is s times the slope of satiation, as in a congestion toll.
        """
        rises = self.simulator.satiation
        slopes = (rises + torch.cat([rises[1:], rises[-1:]])) / 2
        tolls = torch.arange(1, len(rises) + 1)[:, None] * slopes
        return tolls.diff(dim=0, prepend=torch.zeros_like(tolls[:1]))

    def forecast(self, known: Knowledge) -> Forecast:
        simulator, (logits, variance) = self.simulator, self.inference.logits(known)
        means, slopes = expected(logits, variance)
        noise = simulator.dispersion[:, None] * means * (1 - means) + 1e-9
        gains, outcomes = (slopes.square() * variance / noise).log1p() / 2, means.transpose(1, 2)
        # A size is seen only if the item is taken.
        information = (
            gains[:, 0] + means[:, 0] * gains[:, 1] if simulator.outcomes.width > 1 else gains[:, 0]
        )
        return Forecast(outcomes, self.reward(outcomes), information)

    def reward(self, outcomes: Tensor) -> Tensor:
        first, product = self.simulator.outcomes.engagement(outcomes)
        return self.rewards[0] + self.rewards[1] * first + self.rewards[2] * product

    def state(self, traces: Traces, forecast: Forecast) -> Tensor:
        simulator = self.simulator
        summaries = (
            simulator.leaving_logits(traces).clamp(-10, 10),
            simulator.moods(traces)[:, 0],
            forecast.reward.amax(1),
        )
        parts = traces.sums.flatten(1), traces.latest.flatten(1), torch.stack(summaries, 1)
        return torch.cat(parts, 1)
