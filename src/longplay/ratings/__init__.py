"""Rating prediction: the state, its environment, the agents and the baselines."""
