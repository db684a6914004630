"""Estimate a policy that is only a table."""

from typing import Any

from longplay.datasets.files.sources import Source, located
from longplay.datasets.log_reader import LogLike, read_log
from longplay.datasets.policy_table import read_policy
from longplay.evaluation.policy_table import PolicyEstimate, estimate_table


def estimate(log: LogLike, policy: Source, *, seed: int = 0, **reading: Any) -> PolicyEstimate:
    """The feedback per row that `policy` would have got on a log with propensities.

    `policy` is a table of item, position and probability, or a log that the policy wrote.
    """
    events = read_log(log, **reading)
    policy = located(policy, encoding=reading.get("encoding"))
    return estimate_table(events, read_policy(policy, events.columns), seed)
