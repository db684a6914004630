"""Pick a model from the scores alone."""

from collections.abc import Mapping

from longplay.studies.contest import Entry
from longplay.studies.results import Verdict


def decide(entries: Mapping[str, Entry], criteria: list[str]) -> Verdict:
    """The best on validation, by the first of `criteria` that is defined there."""
    validation = {label: entry.validation for label, entry in entries.items()}
    test = {label: entry.test for label, entry in entries.items()}
    usable = [name for name in criteria if not any(s[name].reason for s in validation.values())]
    if not usable:
        reason = "No validation event can be ranked, so this log cannot tell the models apart."
        return Verdict(pick=next(iter(validation)), confident=False, reasons=[reason])
    metric = usable[0]
    sign = -1 if metric == "rmse" else 1
    pick, *others = sorted(validation, key=lambda label: -sign * validation[label][metric].value)
    where = "in the world" if metric == "return" else "on the validation events"
    reasons = [f"{pick} has the best {metric} {where}: {validation[pick][metric].value:.4g}."]
    gains = {other: (test[pick][metric] - test[other][metric]).estimate() for other in others}
    margins = {
        other: min(sign * gain.low, sign * gain.high)
        for other, gain in gains.items()
        if gain.low is not None and gain.high is not None
    }
    confident = bool(margins) and min(margins.values()) > 0
    if margins:
        rival = min(margins, key=lambda other: margins[other])
        gain = gains[rival]
        reasons.append(
            f"In the test it differs from {rival}, its closest rival, by {gain.value:+.3g} (paired "
            f"95% interval {gain.low:+.3g} to {gain.high:+.3g})"
            + ("." if confident else ", so it is not shown to be the better one.")
        )
    if "@" in metric:
        reasons.append("Ranking metrics reward guessing the log, not longer or better sessions.")
    return Verdict(pick=pick, confident=confident, reasons=reasons)
