"""Which offline metrics deserve trust on a log, in words."""

from collections.abc import Mapping

from longplay.evaluation.estimators.names import DECIDING, estimators_of
from longplay.evaluation.metrics.intervals import Draws
from longplay.evaluation.results import LogFacts, Scores


def trust_in_metrics(field: Mapping[str, Scores], facts: LogFacts, doubted: bool) -> dict[str, str]:
    best = max(field.values(), key=lambda scores: scores.validation.get(DECIDING, Draws(0)).value)
    coverages = [scores.test["coverage@10"].value for scores in field.values()]
    narrow = min(coverages) < 0.2 * max(coverages)
    negative = f"{facts.negative_share:.0%} of events are not liked"
    trust = {
        "ndcg": "Do not choose by it: it rewards copying the logger, faults and all."
        if not doubted
        else "The best guide left here, though it rewards copying the logger."
        if facts.recommended
        else "Trust it for foreseeing users' own choices, and not for longer sessions.",
        "preference_correlation": f"Distrust it: only {negative}."
        if facts.negative_share < 0.2
        else f"A fair guide to the next feedback, as {negative}. Blind to later harm.",
        "i_hit_rate": "Distrust it: it follows coverage, which runs from "
        f"{min(coverages):.0%} to {max(coverages):.0%} here."
        if narrow
        else "A fair guide if the logger was good, as the models' coverage is alike.",
    }
    if fit := facts.twin_fit:
        leaving = (
            f" and foresees {fit.leaving_ratio:.0%} of their leavings" if fit.leaving_ratio else ""
        )
        replayed = (
            f" Replayed in it, their episodes give {fit.return_ratio:.0%} of their return."
            if fit.return_ratio
            else ""
        )
        stance = "Only under the assumption above" if doubted else "The best guide here"
        trust[DECIDING] = (
            f"{stance}. It explains {max(fit.feedback_r2, 0):.0%} of held-out users' feedback{leaving}."
        ) + replayed
    if support := best.support:
        source = "estimated" if support.estimated_propensities else "logged"
        trust[", ".join(estimators_of("step"))] = (
            f"Per step only, never evidence about sessions. With {source} "
            "propensities, the twin's favourite has "
            f"{support.effective_sample_size:,.0f} effective events and "
            f"{support.unsupported_share:.0%} of its picks unsupported."
        )
    return trust
