"""Whether reinforcement learning helped on a log."""

from collections.abc import Mapping

from longplay.evaluation.metrics.intervals import Draws
from longplay.evaluation.results import MYOPIC, Scores, Verdict


def weigh_rl(
    verdict: Verdict, field: Mapping[str, Scores], logged: Draws
) -> tuple[bool | None, list[str]]:
    """`rl_helped`, and any sentence about it.

    It helped if the best model that looks ahead beats what runs now, the best simpler model, and
    itself with looking ahead turned off. A fit that was cut short is no evidence against its model.
    """
    rl, simple = (
        [label for label in verdict.ordering if field[label].long_term == kind]
        for kind in (True, False)
    )
    if not (rl and simple and verdict.gain and (metric := verdict.metric)):
        return None, []
    best, rival = rl[0], simple[0]
    own, lead = field[best].test[metric], _lead(field[best], field[rival].test[metric], metric)
    if lead == "behind":
        if any(field[label].undertrained for label in rl):
            return None, []
        return False, [f"RL did not help: {rival} beats {best}, the best model that looks ahead."]
    if any(field[label].undertrained for label in simple):
        return None, []
    if lead != "ahead":
        return None, [f"RL is not shown to help: {best} and {rival} are tied."]
    if not own.value > logged.value:
        return None, [f"{best} beats the simpler models, but not {verdict.against}."]
    myopic = [field[m].test[metric] for m in simple if field[m].family == field[best].family]
    myopic += [field[best].test[MYOPIC]] if MYOPIC in field[best].test else []
    if not myopic:
        return None, [f"To see whether looking ahead is why {best} leads, add it with gamma=0."]
    if all(_lead(field[best], each, metric) == "ahead" for each in myopic):
        return True, [f"RL helped: {best} beats {rival}, and itself without looking ahead."]
    return None, [f"RL is not shown to help: {best} may do as well without looking ahead."]


def _lead(scores: Scores, other: Draws, metric: str) -> str:
    gap = (scores.test[metric] - other).estimate()
    return "ahead" if (gap.low or 0) > 0 else "behind" if (gap.high or 0) < 0 else "tied"
