"""Which offline metrics deserve trust on a log, in words."""

from collections.abc import Mapping

from longplay.evaluation.estimators.names import DECIDING, SIMULATED, estimators_of
from longplay.evaluation.results import LogFacts, Scores
from longplay.twin.fidelity import TwinFit


def trust_in_metrics(
    pick: Scores, field: Mapping[str, Scores], facts: LogFacts, doubted: bool
) -> dict[str, str]:
    coverages = [scores.test["coverage@10"].value for scores in field.values()]
    narrow = min(coverages) < 0.2 * max(coverages)
    negative = f"{facts.negative_share:.0%} of events are not liked"
    trust = {
        "ndcg": "Trust it for foreseeing users' own choices, and not for longer sessions."
        if not facts.recommended
        else "The best guide left here, though it rewards copying the logging policy."
        if doubted
        else "Do not choose by it: it rewards copying the logging policy, faults and all.",
        "preference_correlation": f"Distrust it: only {negative}."
        if facts.negative_share < 0.2
        else f"A fair guide to the next feedback, as {negative}. Blind to later harm.",
        "i_hit_rate": "Distrust it: it follows coverage, which runs from "
        f"{min(coverages):.0%} to {max(coverages):.0%} here."
        if narrow
        else "A fair guide if the logged items were good, as the models' coverage is alike.",
    }
    if fit := facts.twin_fit:
        assumption = " It assumes that users take whatever is shown." * (not facts.recommended)
        withheld = SIMULATED in pick.test and pick.test[SIMULATED].reason
        trust[SIMULATED] = withheld or _fidelity(fit) + assumption
        if not doubted:
            trust[DECIDING] = "The best offline guide: the twin, corrected by its held-out errors."
    if (support := pick.support) and facts.recommended:
        source = "estimated" if support.estimated_propensities else "logged"
        trust[", ".join(estimators_of("step"))] = (
            f"Per step only, never evidence about sessions. With {source} propensities, "
            f"{support.effective_sample_size:,.0f} events in effect match the pick's, and "
            f"{support.unsupported_share:.0%} of its picks are unsupported."
        )
    return trust


def _fidelity(fit: TwinFit) -> str:
    ratios = {"leavings": fit.leaving_ratio, "return": fit.return_ratio}
    foreseen = " and ".join(
        f"{ratio:.2f} times their {of}" for of, ratio in ratios.items() if ratio
    )
    explained = f"It explains {max(fit.feedback_r2, 0):.0%} of held-out users' feedback"
    return f"{explained}, and foresees {foreseen}." if foreseen else f"{explained}."
