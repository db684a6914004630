"""A model of who is shown what, so that the logging policy's knowledge is not taken for an effect.

A logging policy knows things that the log does not show. Users who are shown an item therefore differ
from those who are not, and answer differently whatever the item does. The controls here take up that
difference while the simulator is fitted, as in Mundlak (1978), and are then left out.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longplay.twin.fitting.posterior import Posterior
from longplay.twin.fitting.sample import EpisodeBatch
from longplay.twin.simulator import PUSHES, STEP, Simulator, rows_of
from longplay.twin.traces import DECAYS, Traces

_MOST_CELLS = 200_000  # episodes times items, in one softmax


class Choice(nn.Module):
    """P(item | user) = share(item) * (e + (1 - e) * softmax(user . vector(item) + lift(item)))"""

    shares: Tensor

    def __init__(self, counts: Tensor) -> None:
        super().__init__()
        self.register_buffer("shares", (counts + 1e-3) / (counts + 1e-3).sum())
        self.lift = nn.Parameter(torch.zeros(len(counts)))
        self.random = nn.Parameter(torch.tensor(-1.0))

    def forward(
        self, user: Tensor, sharpness: Tensor, vector: Tensor, episode: Tensor, slot: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The log-likelihood of each choice over its share; some slots, and their chances."""
        query = sharpness * F.pad(user, (0, 1), value=1.0)
        keys = torch.cat([vector, self.lift[:, None]], 1)
        size = max(_MOST_CELLS // len(user), 256)
        among, weights, own = torch.arange(len(keys)), self.shares, None
        if len(keys) > size:  # the logged item is always counted, or its chance could pass 1
            among = torch.multinomial(self.shares, size, replacement=True)
            weights, own = torch.full((size,), 1 / size), self.shares[slot].log()
        logits = query @ rows_of(keys, among).T + weights.log()
        total = logits.logsumexp(1)
        logged, over = (rows_of(query, episode) * rows_of(keys, slot)).sum(1), total[episode]
        over = over if own is None else torch.logaddexp(over, logged + own)
        random, aimed = F.logsigmoid(self.random), F.logsigmoid(-self.random)
        with torch.no_grad():
            chances = torch.lerp((logits - total[:, None]).exp(), weights, random.exp())
        return torch.logaddexp(random, aimed + logged - over), among, chances


class Controls(nn.Module):
    def __init__(self, dim: int, pushes: int, outcomes: int) -> None:
        super().__init__()
        self.by_episode = Posterior(torch.zeros(dim + pushes, dim), 0.3, pooled=False)
        self.by_slate = Posterior(torch.zeros(dim + pushes, dim), 0.3, pooled=False)
        shape = len(DECAYS), pushes + 2, outcomes + 1
        # With no prior: a control that was held back would leave its work to the effects.
        self.by_expected = nn.Parameter(torch.zeros(shape))

    def of_episodes(self, simulator: Simulator, batch: EpisodeBatch) -> Tensor:
        """(episodes, dim): what each episode's picks tell of its user."""
        _, sums, counts = self._shown(simulator, batch)
        sums, counts = (_by_episode(batch, part) for part in (sums, counts))
        return sums / (counts + 1) @ self.by_episode()

    def of_picks(self, simulator: Simulator, batch: EpisodeBatch) -> Tensor:
        """(steps, places, dim): what the episode's other steps tell, and the slate's other items."""
        shown, sums, counts = self._shown(simulator, batch)
        others, n_others = (
            rows_of(_by_episode(batch, part), batch.episode) - part for part in (sums, counts)
        )
        usual = others / (n_others + 1)
        told = (usual @ self.by_episode())[:, None]
        if shown.shape[1] == 1:
            return told
        mates = (sums[:, None] - shown) / (counts[:, None] - 1).clamp(min=1) - usual[:, None]
        return told + mates @ self.by_slate()

    def of_steps(
        self, simulator: Simulator, traces: Traces, batch: EpisodeBatch, expected: Tensor
    ) -> Tensor:
        """(steps, outcomes + 1): what picks like the `expected` ones go with, as an episode wears on."""
        weights = rows_of(
            0.3 * expected @ self.by_expected.transpose(0, 1).flatten(1), batch.episode
        )
        elapsed = traces.sums[:, :, STEP].detach() * simulator.scale
        return (weights.unflatten(1, (len(DECAYS), -1)) * elapsed[..., None]).sum(1)

    def _shown(self, simulator: Simulator, batch: EpisodeBatch) -> tuple[Tensor, Tensor, Tensor]:
        slates = batch.steps.slates
        shown = (slates.exposure > 0).float()[..., None]
        vector = simulator.vector.detach()
        vector = (vector - vector.mean(0)) / (vector.std() * math.sqrt(2) + 1e-6)
        described = rows_of(torch.cat([vector, simulator.push.detach()], 1), slates.slot) * shown
        return described, described.sum(1), shown.sum(1)


def beyond_expected(
    simulator: Simulator, traces: Traces, batch: EpisodeBatch, pushes: Tensor
) -> Traces:
    """Less the (episodes, pushes) that each user was expected to be shown.

    The controls take up that part, so only the rest is evidence. A posterior that treats weights as
    independent would count it all, and be sure of effects that are only noise.
    """
    pushes, exposure = rows_of(pushes, batch.episode), batch.steps.slates.exposure
    shown = exposure.sum() / exposure[:, 0].count_nonzero().clamp(min=1)
    expected = shown * pushes / simulator.spread[PUSHES : PUSHES + pushes.shape[1]]
    expected = F.pad(expected, (PUSHES, pushes.shape[1]))[:, None]
    return traces._replace(sums=traces.sums - expected * traces.sums[..., STEP, None].detach())


def _by_episode(batch: EpisodeBatch, values: Tensor) -> Tensor:
    return values.new_zeros(len(batch.visits), values.shape[1]).index_add(0, batch.episode, values)
