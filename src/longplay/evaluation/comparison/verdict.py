"""Which model to try, and what to expect of it. It sees scores, never names."""

from collections.abc import Mapping

from longplay.evaluation.comparison.trust import trust_in_metrics
from longplay.evaluation.estimators.names import DECIDING
from longplay.evaluation.metrics.intervals import Draws, Estimate
from longplay.evaluation.metrics.names import LOWER_IS_BETTER, RANKING_CRITERIA
from longplay.evaluation.results import LogFacts, Scores, Verdict

_MOST_UNSUPPORTED = 0.25
_LEAVING_RATIOS = (0.75, 1.33)  # within these, the twin foresees held-out leavings well enough
_CANNOT_TELL = (
    "This log cannot tell whether any of these models would do better than what runs now."
)

Field = Mapping[str, Scores]


def decide_ratings(field: Field) -> Verdict:
    verdict = _ranked(field, "rmse", "on the validation events")
    verdict.confident = _against_rival(verdict, field, "rmse")
    return verdict


def decide(field: Field, facts: LogFacts, logged: Draws, in_world: bool) -> Verdict:
    """`logged` is the logging policy's return. An incumbent's takes its place, and is no pick."""
    current = next((scores for scores in field.values() if scores.incumbent), None)
    field = {label: scores for label, scores in field.items() if scores is not current}
    doubt = None if in_world else _why_not_the_twin(field, facts)
    usable = [name for name in RANKING_CRITERIA if _defined(field, name)]
    if doubt and not usable:
        reasons = [_CANNOT_TELL, doubt, "No validation event can be ranked either."]
        return Verdict(
            pick=next(iter(field)), confident=False, reasons=reasons, ordering=list(field)
        )
    metric = usable[0] if doubt else "return" if in_world else DECIDING
    where = {"return": "in the world", DECIDING: "by the twin"}.get(
        metric, "on the validation events"
    )
    verdict = _ranked(field, metric, where)
    if current:
        verdict.against, logged = "the current ranker", current.test[metric]
    if metric == DECIDING:
        _keep_to_the_evidence(verdict, field, logged)
    _against_rival(verdict, field, metric)
    if doubt:
        if current:
            _against_current(verdict, field[verdict.pick].test[metric] - logged)
        verdict.reasons += [_CANNOT_TELL, doubt]
    else:
        _claim_gain(verdict, field[verdict.pick], metric, facts, logged)
    _weigh_rl(verdict, field, metric, logged)
    verdict.trust = trust_in_metrics(field, facts, bool(doubt))
    if metric == DECIDING and verdict.gain and (verdict.gain.value or 0) <= 0:
        verdict.trust["i_hit_rate"] = (
            "A fair guide here, where no model is expected to beat the logger. It follows "
            "coverage too, and is blind to any harm that the logger does."
        )
    return verdict


def _defined(field: Field, metric: str) -> bool:
    return all(
        metric in scores.validation and not scores.validation[metric].reason
        for scores in field.values()
    )


def _why_not_the_twin(field: Field, facts: LogFacts) -> str | None:
    if not facts.recommended:
        return (
            "It does not record what was recommended, and reads like users' own choices. So the "
            "pick is the best at foreseeing what they choose and like."
        ) + (
            " The estimates of return assume that users would take whatever is shown, which the "
            "log cannot confirm."
        ) * bool(facts.twin_fit)
    if not _defined(field, DECIDING):
        reasons = (scores.validation.get(DECIDING, Draws()).reason for scores in field.values())
        return next(filter(None, reasons), "It is too small for a return to be estimated.")
    return None


def _ranked(field: Field, metric: str, where: str) -> Verdict:
    sign = 1 if metric in LOWER_IS_BETTER else -1
    ordering = sorted(field, key=lambda label: sign * field[label].validation[metric].value)
    value = field[ordering[0]].validation[metric].value
    reason = (
        f"{ordering[0]} has the best "
        f"{'return' if metric == DECIDING else metric} {where}: {value:.4g}."
    )
    return Verdict(
        pick=ordering[0], confident=False, reasons=[reason], metric=metric, ordering=ordering
    )


def _keep_to_the_evidence(verdict: Verdict, field: Field, logged: Draws) -> None:
    """Pass over the twin's favourite if the log cannot speak for it, or if it gains nothing.

    Where no model beats the logger, the best are those that can keep up its sessions when left to
    run. I-HitRate measures that, and the twin tells them apart poorly, so there both count.
    """

    def first_supported() -> str:
        supported = (
            m for m in verdict.ordering if (field[m].unsupported or 0) <= _MOST_UNSUPPORTED
        )
        return next(supported, verdict.ordering[0])

    pick, why = first_supported(), "the log does not support the picks of those above it"
    if field[pick].validation[DECIDING].value <= logged.value and _defined(field, "i_hit_rate"):
        by_twin = verdict.ordering
        by_hits = sorted(by_twin, key=lambda label: -field[label].validation["i_hit_rate"].value)
        verdict.ordering = sorted(by_twin, key=lambda m: by_twin.index(m) + by_hits.index(m))
        if (better := first_supported()) != pick:
            pick = better
            why = (
                f"none is expected to beat {verdict.against}, so I-HitRate counts as the twin does"
            )
    if pick != verdict.pick:
        verdict.reasons.append(f"{pick} is picked instead: {why}.")
        verdict.pick = pick
    verdict.ordering = [pick, *(label for label in verdict.ordering if label != pick)]


def _against_rival(verdict: Verdict, field: Field, metric: str) -> bool:
    """Pair the pick with each other model. Whether it beats them all."""
    own = field[verdict.pick].test[metric]
    verdict.pairs = {
        other: (own - field[other].test[metric]).estimate() for other in verdict.ordering[1:]
    }
    margins = {
        other: -gain.high if metric in LOWER_IS_BETTER else gain.low
        for other, gain in verdict.pairs.items()
        if gain.low is not None and gain.high is not None
    }
    if not margins:
        return False
    rival = min(margins, key=lambda other: margins[other])
    ending = "." if margins[rival] > 0 else ", so it is not shown to be the better one."
    verdict.reasons.append(
        f"In the test it differs from {rival}, its closest rival, by "
        f"{_signed(verdict.pairs[rival])}{ending}"
    )
    return margins[rival] > 0


def _against_current(verdict: Verdict, lead: Draws) -> None:
    gain = verdict.pairs["current"] = lead.estimate()
    if gain.low is not None and gain.high is not None:
        outcome = "better" if gain.low > 0 else "worse" if gain.high < 0 else "no better or worse"
        verdict.reasons.append(
            f"In the test its {verdict.metric} differs from the current ranker's by {_signed(gain)}, "
            f"so it ranks the candidates {outcome}."
        )


def _claim_gain(
    verdict: Verdict, pick: Scores, metric: str, facts: LogFacts, logged: Draws
) -> None:
    verdict.gain = gain = (pick.test[metric] - logged).estimate()
    if gain.low is None or gain.high is None:
        verdict.reasons.append(_CANNOT_TELL)
        return
    verdict.reasons.append(
        f"Against {verdict.against}'s {logged.value:.4g} a session (the sum of {facts.unit}), "
        f"expect {_signed(gain)}."
    )
    ratio = facts.twin_fit and facts.twin_fit.leaving_ratio
    if metric == DECIDING and not (ratio and _LEAVING_RATIOS[0] < ratio < _LEAVING_RATIOS[1]):
        verdict.reasons.append(
            f"{_CANNOT_TELL} The twin does not foresee when held-out users leave."
        )
    elif metric == DECIDING and (pick.unsupported or 0) > _MOST_UNSUPPORTED:
        verdict.reasons.append(
            f"{_CANNOT_TELL} It says nothing of {pick.unsupported:.0%} of the picks."
        )
    elif gain.low > 0:
        verdict.confident = True
        verdict.reasons.append("That is a gain worth an online test.")
    else:
        verdict.reasons.append(
            f"No model is expected to beat {verdict.against}." if gain.high < 0 else _CANNOT_TELL
        )
    if metric == DECIDING and not facts.recorded:
        verdict.reasons.append(
            "This assumes that the logged items were recommended: they look drawn from a shortlist."
        )


def _weigh_rl(verdict: Verdict, field: Field, metric: str, logged: Draws) -> None:
    rl, simple = (
        next((label for label in verdict.ordering if field[label].long_term == kind), None)
        for kind in (True, False)
    )
    if rl is None or simple is None:
        return
    gain = (field[rl].test[metric] - field[simple].test[metric]).estimate()
    if gain.low is None or gain.high is None:
        return
    if "@" in metric:
        outcome = "That measures prediction, so it does not show whether RL helps"
    elif gain.high <= 0:
        verdict.rl_helped, outcome = False, "RL did not help"
    elif gain.low <= 0:
        outcome = "RL is not shown to help"
    elif doubt := _why_not_rl(field, rl, metric, logged, verdict.against):
        outcome = doubt
    else:
        verdict.rl_helped, outcome = True, "RL helped"
    verdict.reasons.append(
        f"The best RL model, {rl}, differs from the best simpler one, {simple}, "
        f"by {_signed(gain)}. {outcome}."
    )


def _why_not_rl(field: Field, rl: str, metric: str, logged: Draws, against: str) -> str | None:
    """Why the lead of `rl` over the simpler models is no proof that looking ahead pays."""
    own = field[rl].test[metric]
    if own.value <= logged.value:
        return f"Neither is expected to beat {against}"
    myopic = [s for s in field.values() if s.family == field[rl].family and not s.long_term]
    if not myopic:
        return "To tell whether looking ahead is the cause, compare it with itself at gamma=0"
    leads = ((own - scores.test[metric]).estimate().low for scores in myopic)
    return None if all((low or 0) > 0 for low in leads) else "RL is not shown to help"


def _signed(gain: Estimate) -> str:
    return f"{gain.value:+.3g} (95% interval {gain.low:+.3g} to {gain.high:+.3g})"
