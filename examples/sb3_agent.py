"""Train a Stable-Baselines3 agent online in a longplay world, and score it beside offline models.

python sb3_agent.py
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from stable_baselines3 import PPO

import longplay
from longplay.worlds.environments import WINDOW, WorldEnv

WORLD = Path(__file__).with_name("small_world.toml")


@dataclass
class Observations:
    """A batch of the environment's observations. A state must be indexable by row."""

    user: np.ndarray
    shown: np.ndarray
    feedback: np.ndarray

    def __getitem__(self, rows):
        return Observations(self.user[rows], self.shown[rows], self.feedback[rows])


class PPOPolicy:
    """The agent as a Policy. It counts users and items as the world does, and longplay by the log."""

    def __init__(self, config, domain):
        self.items = domain.item_ids.cast(int).to_numpy()
        self.users = domain.user_ids.cast(int).to_numpy()

    def fit(self, train, valid, options):
        env = WorldEnv(WORLD)
        self.agent = PPO("MultiInputPolicy", env, 3e-3, n_steps=512, gamma=0.5, seed=options.seed)
        self.agent.learn(6000)

    def start(self, histories):
        rows = len(histories)
        items, feedback = np.full((rows, WINDOW), -1), np.zeros((rows, WINDOW))
        for row in np.flatnonzero(histories.open):
            end = histories.offsets[row + 1]
            events = np.arange(histories.episode_offsets[histories.episode[end - 1]], end)
            events = events[::-1][:WINDOW]
            items[row, : len(events)] = self.items[histories.item[events]]
            feedback[row, : len(events)] = histories.feedback[events]
        return Observations(self.users[histories.user], items, feedback)

    def scores(self, state):
        with torch.no_grad():
            observed, _ = self.agent.policy.obs_to_tensor(vars(state))
            logits = self.agent.policy.get_distribution(observed).distribution.logits
        return logits.cpu().numpy()[:, self.items]

    def observe(self, state, items, feedback):
        return Observations(
            state.user,
            np.column_stack([self.items[items], state.shown[:, :-1]]),
            np.column_stack([feedback, state.feedback[:, :-1]]),
        )


def main():
    log = longplay.simulate(WORLD, "random", 5000)
    with tempfile.TemporaryDirectory() as out:
        models = ["ppo=sb3_agent:PPOPolicy", "random"]
        result = longplay.compare(
            log, models, world=WORLD, metrics="mean_feedback,return", out=out, refit=False
        )
    for name, model in result.models.items():
        print(name, model.error or {key: round(e.value, 2) for key, e in model.metrics.items()})
    return result


if __name__ == "__main__":
    main()
