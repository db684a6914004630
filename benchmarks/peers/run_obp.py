"""Open Bandit Pipeline's four estimates, with intervals. Runs in its own environment."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from obp import ope


def main(folder):
    job, data = json.loads((folder / "job.json").read_text()), np.load(folder / "input.npz")
    rows, chances = len(data["item"]), data["chances"]
    feedback = {
        "n_rounds": rows,
        "n_actions": len(chances),
        "action": data["item"],
        "position": data["position"],
        "reward": data["feedback"],
        "pscore": data["propensity"],
        "context": np.zeros((rows, 1)),
    }
    estimators = [
        ope.InverseProbabilityWeighting(estimator_name="ips"),
        ope.SelfNormalizedInverseProbabilityWeighting(estimator_name="snips"),
        ope.DirectMethod(),
        ope.DoublyRobust(),
    ]
    modelled, seconds = data["tables"][data["fold"]], []
    for _ in range(5):
        began = time.perf_counter()
        test = ope.OffPolicyEvaluation(feedback, estimators)
        policy = np.tile(chances, (rows, 1, 1))
        values = test.estimate_policy_values(policy, modelled)
        test.estimate_intervals(policy, modelled, n_bootstrap_samples=job["resamples"])
        seconds.append(time.perf_counter() - began)
    (folder / "result.json").write_text(json.dumps({"values": values, "seconds": min(seconds)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
