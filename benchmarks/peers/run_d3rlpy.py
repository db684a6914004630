"""Train d3rlpy's discrete algorithms on windows of 10 events. Runs in d3rlpy's own environment."""

import dataclasses
import json
import sys
import time
from pathlib import Path

import d3rlpy
import numpy as np
import torch
from torch import nn

WINDOW, DIM, HIDDEN = 10, 64, 128  # the sizes of longplay's window encoder


class Window(nn.Module):
    def __init__(self, n_items):
        super().__init__()
        self.items = nn.Embedding(n_items + 1, DIM, padding_idx=0)
        nn.init.normal_(self.items.weight[1:], std=0.1)
        inputs = WINDOW * (DIM + 1)
        self.mlp = nn.Sequential(
            nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU()
        )

    def forward(self, x):
        items = self.items(x[:, :WINDOW].long().clamp(min=0)).flatten(1)
        return self.mlp(torch.cat([items, x[:, WINDOW:]], 1))


@dataclasses.dataclass
class WindowFactory(d3rlpy.models.EncoderFactory):
    n_items: int = 0

    def create(self, observation_shape):
        return Window(self.n_items)

    @staticmethod
    def get_type():
        return "window"


def fitted_q(algo, dataset, first_states, job):
    """DiscreteFQE's undiscounted value of the first states, after each span of training."""
    config = d3rlpy.ope.FQEConfig(
        encoder_factory=WindowFactory(job["n_items"]),
        batch_size=256,
        gamma=1.0,
        learning_rate=1e-3,
        target_update_interval=20,
    )
    fqe, found, began = d3rlpy.ope.DiscreteFQE(algo, config), [], time.perf_counter()
    fqe.build_with_dataset(dataset)
    for until in job["fqe_checkpoints"]:
        while time.perf_counter() - began < until:
            fqe.update(dataset.sample_transition_batch(256))
        found.append(
            [until, float(fqe.predict_value(first_states, algo.predict(first_states)).mean())]
        )
    return found


def main(folder):
    job = json.loads((folder / "job.json").read_text())
    data = dict(np.load(folder / "input.npz"))
    d3rlpy.seed(0)
    dataset = d3rlpy.dataset.MDPDataset(
        data["states"],
        data["actions"],
        data["rewards"],
        data["terminals"],
        data["timeouts"],
        action_space=d3rlpy.ActionSpace.DISCRETE,
        action_size=job["n_items"],
    )
    window, size = WindowFactory(job["n_items"]), job.get("batch_size", 256)
    common = {"encoder_factory": window, "batch_size": size}
    if job["model"] == "bc":
        config = d3rlpy.algos.DiscreteBCConfig(**common)
    elif job["model"] == "bcq":
        config = d3rlpy.algos.DiscreteBCQConfig(**common)
    elif job["model"] == "sac":
        config = d3rlpy.algos.DiscreteSACConfig(
            actor_encoder_factory=window, critic_encoder_factory=window, batch_size=size
        )
    else:  # longplay's gamma and alpha; d3rlpy's own rate and target interval learn far slower
        config = d3rlpy.algos.DiscreteCQLConfig(
            gamma=0.9, alpha=0.3, learning_rate=1e-3, target_update_interval=100, **common
        )
    algo = config.create(device=job["device"])
    algo.build_with_dataset(dataset)
    algo.update(dataset.sample_transition_batch(size))
    seconds, steps, checkpoints, arrays = 0.0, 0, [], {}
    for until in job["checkpoints"]:
        began = time.perf_counter() - seconds
        while seconds < until:
            algo.update(dataset.sample_transition_batch(size))
            seconds, steps = time.perf_counter() - began, steps + 1
        checkpoints.append({"seconds": seconds, "transitions": steps * size})
        if "queries" in data:
            with torch.no_grad():
                x = torch.tensor(data["queries"], device=job["device"])
                if job["model"] == "bc":
                    scores = algo.impl.modules.imitator(x).logits
                else:
                    scores = algo.impl.q_function[0](x).q_value
            arrays[f"scores{len(arrays)}"] = scores.cpu().numpy()
    result = {"checkpoints": checkpoints}
    if "fqe_checkpoints" in job:
        result["fqe"] = fitted_q(algo, dataset, data["first_states"], job)
        arrays |= {
            name: value.cpu().numpy()
            for name, value in algo.impl.modules.imitator.state_dict().items()
        }
    np.savez(folder / "output.npz", **arrays)
    (folder / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
