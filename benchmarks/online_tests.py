"""How often an online test finds a winner: python -m benchmarks.online_tests.

Each cell is 200 simulated tests with `users_needed` users, each looked at 20 times as users arrive.
"""

import numpy as np

from longplay.evaluation.metrics.sequential import Totals, lift, users_needed

TESTS, LOOKS, GAIN = 200, 20, 0.3
HEADER = "| feedback | share | users needed | equal arms | planted lift |\n" + "|---" * 5 + "|"


def arriving(totals):
    return [totals[: len(totals) * look // LOOKS] for look in range(1, LOOKS + 1)]


def returning(rng, users, scale):
    """Users go on clicking after they arrive, each at their own rate, so their totals keep moving."""
    arrival, rates = np.arange(users) * LOOKS // users, scale * rng.gamma(0.5, 0.4, users)
    present = arrival <= np.arange(LOOKS)[:, None]
    totals = rng.poisson(rates * present).cumsum(0)
    return [each[here] for each, here in zip(totals, present, strict=True)]


# (rng, users, 1 + the lift) -> the users' totals at each look
FEEDBACK = {
    "a click, at 5%": lambda rng, n, scale: arriving(rng.random(n) < 0.05 * scale),
    "log-normal, sigma 1.5": lambda rng, n, scale: arriving(scale * rng.lognormal(0, 1.5, n)),
    "Pareto, tail index 2.5": lambda rng, n, scale: arriving(scale * rng.pareto(2.5, n)),
    "clicks of returning users": returning,
}


def first_winner(control, challenger):
    """1 for the challenger, -1 for the control, or 0."""
    for look in zip(control, challenger, strict=True):
        found = lift(*map(Totals.per_user, look)).difference
        if found.value and not found.low <= 0 <= found.high:
            return np.sign(found.value)
    return 0


def main():
    rng = np.random.default_rng(1000)
    print(HEADER)
    for name, draw in FEEDBACK.items():
        usual = draw(rng, 500_000, 1)[-1]
        for share in (0.5, 0.1):
            needed = users_needed(GAIN, usual.std() / usual.mean(), share)
            controls = round(needed * (1 - share) / share)
            equal, planted = (
                np.array(
                    [
                        first_winner(draw(rng, controls, 1), draw(rng, needed, scale))
                        for _ in range(TESTS)
                    ]
                )
                for scale in (1, 1 + GAIN)
            )
            found = f"{np.mean(equal != 0):.1%} | {np.mean(planted > 0):.1%}"
            print(f"| {name} | {share} | {needed:,} | {found} |", flush=True)


if __name__ == "__main__":
    main()
