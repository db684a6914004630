"""Pick a model from the scores alone."""

from collections.abc import Mapping

from longplay.metrics.intervals import Draws
from longplay.studies.results import Verdict

Scores = Mapping[str, Mapping[str, Draws]]


def decide(validation: Scores, test: Scores, criteria: list[str]) -> Verdict:
    """The best on validation, by the first of `criteria` that is defined there."""
    usable = [name for name in criteria if not any(s[name].reason for s in validation.values())]
    if not usable:
        reason = "No validation event can be ranked, so this log cannot tell the models apart."
        return Verdict(pick=next(iter(validation)), confident=False, reasons=[reason])
    metric = usable[0]
    pick, *others = sorted(validation, key=lambda label: -validation[label][metric].value)
    where = "in the world" if metric == "return" else "on the validation events"
    reasons = [f"{pick} has the best {metric} {where}: {validation[pick][metric].value:.4g}."]
    gains = {other: (test[pick][metric] - test[other][metric]).estimate() for other in others}
    measured = {other: gain for other, gain in gains.items() if gain.low is not None}
    confident = False
    if measured:
        rival = min(measured, key=lambda other: measured[other].low or 0.0)
        gain = measured[rival]
        confident = (gain.low or 0.0) > 0
        reasons.append(
            f"In the test it differs from {rival}, its closest rival, by {gain.value:+.3g} (paired "
            f"95% interval {gain.low:+.3g} to {gain.high:+.3g})"
            + ("." if confident else ", so it is not shown to be the better one.")
        )
    if metric != "return":
        reasons.append("Ranking metrics reward guessing the log, not longer or better sessions.")
    return Verdict(pick=pick, confident=confident, reasons=reasons)
