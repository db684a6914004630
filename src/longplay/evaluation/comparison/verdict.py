"""Which model to try, and what to do next. It sees scores, never names."""

from collections.abc import Mapping

import numpy as np

from longplay.evaluation.comparison.advice import next_step
from longplay.evaluation.comparison.looking_ahead import weigh_rl
from longplay.evaluation.comparison.trust import trust_in_metrics
from longplay.evaluation.estimators.names import DECIDING
from longplay.evaluation.metrics.intervals import Draws, Estimate
from longplay.evaluation.metrics.names import LOWER_IS_BETTER, RANKING_CRITERIA
from longplay.evaluation.metrics.sequential import users_needed
from longplay.evaluation.results import LogFacts, Scores, Verdict

_MOST_UNSUPPORTED = 0.25
_MOST_REASONS = 3

Field = Mapping[str, Scores]


def decide_ratings(field: Field) -> Verdict:
    verdict = _ranked(field, "rmse")
    verdict.confident, rivalry = _against_rivals(verdict, field)
    best = f"{verdict.pick} has the least error on the validation ratings.{rivalry}"
    verdict.reasons = [best, *_cut_short(verdict.undertrained)]
    return verdict


def decide(field: Field, facts: LogFacts, logged: Draws, in_world: bool) -> Verdict:
    """`logged` is the logging policy's return. An incumbent's takes its place, and is no pick."""
    current = next((scores for scores in field.values() if scores.incumbent), None)
    field = {label: scores for label, scores in field.items() if scores is not current}
    doubt = None if in_world else _why_no_return(field, facts)
    ranking = next((name for name in RANKING_CRITERIA if _defined(field, name)), None)
    metric = ranking if doubt else "return" if in_world else DECIDING
    verdict = _ranked(field, metric)
    if current:
        verdict.against, logged = "the current ranker", current.test.get(metric or "", Draws())
    elif not facts.recommended:
        verdict.against = None
    reasons = [_why_the_pick(verdict, field)]
    if doubt:
        reasons += [doubt, *(_against_current(verdict, field, logged) if current else ())]
    else:
        reasons += _claim_gain(verdict, field[verdict.pick], facts, logged)
    verdict.rl_helped, about_rl = weigh_rl(verdict, field, logged)
    reasons += [*_cut_short(verdict.undertrained), *about_rl]
    if metric == DECIDING and not facts.recorded:
        reasons.append("This assumes that the logged items were recommended, as they seem to be.")
    verdict.reasons, verdict.notes = reasons[:_MOST_REASONS], reasons[_MOST_REASONS:]
    verdict.action = verdict.action or "collect"
    verdict.next_step = next_step(verdict, facts)
    verdict.trust = trust_in_metrics(field[verdict.pick], field, facts, bool(doubt))
    return verdict


def _defined(field: Field, metric: str) -> bool:
    return all(
        metric in scores.validation and not scores.validation[metric].reason
        for scores in field.values()
    )


def _why_no_return(field: Field, facts: LogFacts) -> str | None:
    if not facts.recommended:
        return (
            "The log reads like users' own choices, and not like their answers to recommendations."
        )
    if not _defined(field, DECIDING):
        reasons = (scores.validation.get(DECIDING, Draws()).reason for scores in field.values())
        return next(filter(None, reasons), "The log is too small for a return to be estimated.")
    return None


def _ranked(field: Field, metric: str | None) -> Verdict:
    ordering, sign = list(field), 1 if metric in LOWER_IS_BETTER else -1
    if metric:
        ordering.sort(key=lambda label: sign * field[label].validation[metric].value)
    return Verdict(
        pick=ordering[0],
        confident=False,
        reasons=[],
        metric=metric,
        ordering=ordering,
        undertrained=[label for label, scores in field.items() if scores.undertrained],
    )


def _why_the_pick(verdict: Verdict, field: Field) -> str:
    """Also passes over a favourite that the log cannot speak for."""
    favourite = verdict.pick
    if not verdict.metric:
        return f"No validation event can be ranked, so {favourite} is only the first model named."
    if verdict.metric == DECIDING:
        supported = (label for label in verdict.ordering if _is_supported(field[label]))
        verdict.pick = next(supported, favourite)
        verdict.ordering.sort(key=lambda label: label != verdict.pick)
    if verdict.pick != favourite:
        why = f"is the best of those that the log can judge: it seldom shows {favourite}'s picks"
    elif len(field) == 1:
        why = "is the only model compared"
    else:
        best = {DECIDING: "is expected to earn the most", "return": "earns the most in the world"}
        why = best.get(verdict.metric, "is the best at foreseeing what users choose and like")
    return f"{verdict.pick} {why}.{_against_rivals(verdict, field)[1]}"


def _is_supported(scores: Scores) -> bool:
    return (scores.unsupported or 0) <= _MOST_UNSUPPORTED


def _against_rivals(verdict: Verdict, field: Field) -> tuple[bool, str]:
    """Pair the pick with each other model on the test. Whether it beats them all, and a sentence."""
    metric = verdict.metric
    assert metric
    own = field[verdict.pick].test[metric]
    verdict.pairs = {
        other: (own - field[other].test[metric]).estimate() for other in verdict.ordering[1:]
    }
    margins = {
        other: -gain.high if metric in LOWER_IS_BETTER else gain.low
        for other, gain in verdict.pairs.items()
        if gain.low is not None and gain.high is not None
    }
    if close := [other for other, margin in margins.items() if margin <= 0]:
        return False, f" The test does not show it to be better than {_listed(close, 'or')}."
    beats_all = bool(margins) and not margins.keys() & verdict.undertrained
    return beats_all, " The test confirms its lead." * beats_all


def _against_current(verdict: Verdict, field: Field, current: Draws) -> list[str]:
    if not verdict.metric:
        return []
    lead = verdict.pairs["current"] = (
        field[verdict.pick].test[verdict.metric] - current
    ).estimate()
    if lead.low is None or lead.high is None:
        return []
    outcome = "better than" if lead.low > 0 else "worse than" if lead.high < 0 else "tied with"
    return [f"Its order of the candidates is {outcome} the current ranker's."]


def _claim_gain(verdict: Verdict, pick: Scores, facts: LogFacts, logged: Draws) -> list[str]:
    """Set the gain and the action. Gives what stands in the way of a claim."""
    assert verdict.metric
    own, offline = pick.test[verdict.metric], verdict.metric == DECIDING
    verdict.gain = gain = (own - logged).estimate()
    verdict.gain_percent = _percent_over(own, logged)
    if gain.low is None or gain.high is None:
        return [gain.reason] if gain.reason else []
    if (percent := verdict.gain_percent.value or 0) > 0 and facts.variation:
        verdict.users_needed = users_needed(percent / 100, facts.variation)
    if gain.high < 0:
        # A model, or a twin, that had more time might tell another story.
        if not (verdict.undertrained or (offline and facts.twin_cut_short)):
            verdict.action = "keep"
    elif offline and not _is_supported(pick):
        return [f"{pick.unsupported:.0%} of its picks are items that the log seldom shows."]
    elif gain.low > 0:
        verdict.action, verdict.confident = "test", True
    cut_short = offline and facts.twin_cut_short
    return ["The budget cut short the simulator that judges the models."] * cut_short


def _percent_over(own: Draws, base: Draws) -> Estimate:
    if own.reason or base.reason:
        return (own - base).estimate()
    size = min(len(own.replicates), len(base.replicates))
    if not np.nanmin(base.replicates) > 0:
        return Estimate(reason="What runs now may earn nothing, so a gain has no percentage.")
    replicates = 100 * (own.replicates[:size] / base.replicates[:size] - 1)
    return Draws(100 * (own.value / base.value - 1), replicates).estimate()


def _cut_short(undertrained: list[str]) -> list[str]:
    if not undertrained:
        return []
    names = _listed(undertrained, "and")
    return [f"The budget cut short {names}, which may do better with more time."]


def _listed(names: list[str], joint: str) -> str:
    """
    >>> _listed(["a"], "or"), _listed(["a", "b", "c"], "or")
    ('a', 'a, b or c')
    """
    return f" {joint} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
