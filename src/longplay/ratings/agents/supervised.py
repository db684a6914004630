"""The control for the RL agents."""

from torch import Tensor

from longplay.ratings.agents.agent import Agent, AgentConfig, mlp
from longplay.ratings.events import Scale


class SupervisedAgent(Agent):
    """The same state and network as `ddpg`'s actor, with a plain squared error."""

    def __init__(self, config: AgentConfig, scale: Scale) -> None:
        super().__init__(config, scale)
        self.network = mlp(config, 1)

    def act(self, states: Tensor) -> Tensor:
        return states[:, 0] + self.network(states)[:, 0]

    def loss(self, states: Tensor, ratings: Tensor, batch: Tensor) -> Tensor:
        return (self.act(states[batch]) - ratings[batch]).square().mean()
