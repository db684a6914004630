"""How to carry out a verdict's action: the size of an online test, or what to collect."""

from longplay.evaluation.results import LogFacts, Verdict

_EXPLORE = 0.1
_DRAWS_AN_ITEM = 10
_LEAST_GAIN = 5.0  # percent: no more events are asked for than would show this much
_TO_STANDARD_ERROR, _POWER = 1 / 3.92, 2.8  # from a 95% interval; the errors that 80% power needs


def next_step(verdict: Verdict, facts: LogFacts) -> str | None:
    online = verdict.users_needed and f"about {_rounded(verdict.users_needed):,} users in each arm"
    if verdict.action != "collect":
        return f"An online test needs {online}." if online else None
    steps = [
        f"Log about {_rounded(events_needed(verdict, facts)):,} "
        f"{'more ' * facts.recommended}recommendations, ignored ones too, with {_EXPLORE:.0%} of "
        f"picks drawn at random and their propensities (serve --explore {_EXPLORE} --log FILE).",
        *[f"Or test it online, with {online}."] * bool(online),
    ]
    if verdict.undertrained or facts.twin_cut_short:
        steps.insert(0, "First compare again with a larger --budget.")
    return " ".join(steps)


def events_needed(verdict: Verdict, facts: LogFacts) -> float:
    """Enough for the draws to reach each item a few times, and for the gain to stand out."""
    needed, gain = _DRAWS_AN_ITEM * facts.items / _EXPLORE, verdict.gain_percent
    if gain and gain.value is not None and gain.low is not None and gain.high is not None:
        error = (gain.high - gain.low) * _TO_STANDARD_ERROR
        growth = (_POWER * error / max(abs(gain.value), _LEAST_GAIN)) ** 2
        needed = max(needed, facts.events * (growth - 1))
    return needed


def _rounded(count: float) -> int:
    """
    >>> _rounded(7), _rounded(12_345)
    (7, 12000)
    """
    return round(float(f"{count:.2g}"))
