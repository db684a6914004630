"""Step SARDINE's single-item simulators under a random policy. Runs in its own environment."""

import json
import sys
import time
from pathlib import Path

import gymnasium
import sardine  # noqa: F401  (registers the environments)


def steps_per_second(name):
    env = gymnasium.make(f"sardine/{name}-v0")
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(20_000)]
    began = time.perf_counter()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return len(actions) / (time.perf_counter() - began)


if __name__ == "__main__":
    fastest = max(map(steps_per_second, ["SingleItem-Static", "SingleItem-BoredInf"]))
    (Path(sys.argv[1]) / "result.json").write_text(json.dumps({"steps_per_second": fastest}))
