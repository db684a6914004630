"""Judge an online test from a server's decisions. The user is the unit, as in the split."""

import numpy as np
import polars as pl
from pydantic import BaseModel

from longplay.errors import LongplayError, logger
from longplay.evaluation.metrics.intervals import Estimate
from longplay.evaluation.metrics.sequential import Lift, Totals, lift, split_p_value, users_needed
from longplay.mdp.episodes import PAUSE

CONTROL, CHALLENGER = ARMS = "control", "challenger"
DECIDING = "feedback_per_user"
#: Each metric's numerator and denominator, among a user's totals.
METRICS = {
    DECIDING: ("feedback", "users"),
    "feedback_per_session": ("feedback", "sessions"),
    "click_rate": ("clicked", "lists"),
    "session_length": ("lists", "sessions"),
    "return_visits": ("returns", "users"),
}
_SPLIT_ALPHA = 0.001  # a false alarm voids a test, and a real fault soon passes any level
_SMALL_LIFT = 0.05
_LOOKS = 20


class Arm(BaseModel):
    users: int
    lists: int
    #: The versions that it served, the earliest first.
    models: list[str]
    metrics: dict[str, Estimate]


class SplitCheck(BaseModel):
    """Whether the log holds the users that the split should have given."""

    #: The challenger's share of the users.
    planned: float
    observed: float
    p_value: float
    users_in_both_arms: int
    ok: bool


class Experiment(BaseModel):
    arms: dict[str, Arm]
    #: The challenger's relative gain in feedback for each user: 0.5 is +50%.
    lift: Estimate
    #: The same for each metric. Only `lift` decides the winner.
    lifts: dict[str, Estimate]
    #: The challenger's feedback for each user, less the control's.
    difference: Estimate
    winner: str | None
    split: SplitCheck
    conclusion: str
    notes: list[str]
    #: `lift` as it stood after so many lists.
    progress: dict[int, Estimate]
    report: str | None = None


def judge_experiment(decisions: pl.DataFrame, name: str) -> Experiment:
    """Of the log's latest test: the decisions with the last share and salt."""
    split = decisions.drop_nulls(["arm", "share"]).sort("time", maintain_order=True)
    if split.is_empty():
        raise LongplayError(
            f"{name} holds no online test. Run one with: longplay serve FILE --challenger FILE "
            "--log LOG."
        )
    tested = split.filter(pl.col(key).eq_missing(pl.col(key).last()) for key in ("share", "salt"))
    users = _user_totals(tested)
    arms = {arm: _arm(tested.filter(arm=arm), users.filter(arm=arm)) for arm in ARMS}
    lifts, check = {metric: _lift(users, metric) for metric in METRICS}, _check(users, tested)
    difference, relative = lifts[DECIDING]
    winner = _leader(difference) if check.ok else None
    notes = [
        f"The {name} served {len(arm.models)} models, which are judged together."
        for name, arm in arms.items()
        if len(arm.models) > 1
    ]
    if left_out := len(decisions) - len(tested):
        notes.append(
            f"{left_out:,} lists are left out: they had no split, or another share or salt."
        )
    if check.ok and not winner:
        notes += _users_to_come(users, check.planned)
    ends = np.unique(np.linspace(0, len(tested), _LOOKS + 1, dtype=int)[1:]).tolist()
    return Experiment(
        arms=arms,
        lift=relative,
        lifts={metric: found.relative for metric, found in lifts.items()},
        difference=difference,
        winner=winner,
        split=check,
        conclusion=_conclusion(winner, lifts[DECIDING]) if check.ok else _fault(check),
        notes=notes,
        progress={end: _lift(_user_totals(tested[:end]), DECIDING).relative for end in ends if end},
    )


def warn_of_several_models(decisions: pl.DataFrame, name: str) -> None:
    counts = decisions["model"].drop_nulls().value_counts(sort=True, normalize=True)
    if len(counts) > 1:
        shares = ", ".join(f"{model} served {share:.0%}" for model, share in counts.head(3).rows())
        remedy = " To compare its arms, use `longplay experiment`." * bool(decisions["arm"].count())
        logger.warning(
            f"{name} mixes {len(counts)} models ({shares}). A pick's propensity is that of the model "
            f"that made it, so estimates need each of them to have explored.{remedy}"
        )


def percent(estimate: Estimate) -> str:
    """
    >>> percent(Estimate(value=0.5, low=-0.012, high=1.1)), percent(Estimate(value=2))
    ('+50.0% (-1.2% to +110.0%)', '+200.0% (too few users to bound it)')
    """
    if estimate.value is None:
        return "none"
    if estimate.low is None:
        return f"{estimate.value:+.1%} (too few users to bound it)"
    return f"{estimate.value:+.1%} ({estimate.low:+.1%} to {estimate.high:+.1%})"


def _user_totals(decisions: pl.DataFrame) -> pl.DataFrame:
    """A session is an `episode`, or where the request named none, lists with no pause between."""
    episode = pl.col("episode")
    pauses = pl.col("time").filter(episode.is_null()).diff().fill_null(PAUSE) >= PAUSE
    users = decisions.group_by("arm", "user").agg(
        pl.col("feedback", "clicked").sum(),
        lists=pl.len(),
        sessions=episode.drop_nulls().n_unique() + pauses.sum(),
    )
    return users.with_columns(users=1, returns=pl.col("sessions") - 1)


def _totals(users: pl.DataFrame, metric: str) -> Totals:
    return Totals(*(users[name].cast(pl.Float64).to_numpy() for name in METRICS[metric]))


def _lift(users: pl.DataFrame, metric: str) -> Lift:
    return lift(*(_totals(users.filter(arm=arm), metric) for arm in ARMS))


def _arm(decisions: pl.DataFrame, users: pl.DataFrame) -> Arm:
    return Arm(
        users=len(users),
        lists=len(decisions),
        models=decisions["model"].drop_nulls().unique(maintain_order=True).to_list(),
        metrics={
            metric: _totals(users, metric).estimate(1 if metric == "click_rate" else np.inf)
            for metric in METRICS
        },
    )


def _check(users: pl.DataFrame, decisions: pl.DataFrame) -> SplitCheck:
    planned, challengers = decisions["share"][-1], len(users.filter(arm=CHALLENGER))
    p_value = split_p_value(challengers, len(users), planned)
    in_both = len(users) - users["user"].n_unique()
    return SplitCheck(
        planned=planned,
        observed=challengers / len(users),
        p_value=p_value,
        users_in_both_arms=in_both,
        ok=p_value >= _SPLIT_ALPHA and not in_both,
    )


def _leader(difference: Estimate) -> str | None:
    if difference.low is None or difference.high is None:
        return None
    return CHALLENGER if difference.low > 0 else CONTROL if difference.high < 0 else None


def _conclusion(winner: str | None, found: Lift) -> str:
    difference, relative = found
    if difference.value is None:
        return f"No winner yet. {difference.reason}"
    size = percent(relative) if relative.value is not None else f"{difference.value:+.3g}"
    verdict = {
        CHALLENGER: "The challenger wins: serve it to everyone.",
        CONTROL: "The control wins: stop the test.",
        None: "No winner yet.",
    }[winner]
    return f"{verdict} The challenger changes the feedback for each user by {size}."


def _fault(check: SplitCheck) -> str:
    if check.users_in_both_arms:
        cause = f"{check.users_in_both_arms:,} users are in both arms, which no split gives"
    else:
        cause = (
            f"the challenger has {check.observed:.1%} of the users, and should have "
            f"{check.planned:.1%}. Look for requests that fail or time out in one arm"
        )
    return f"Do not trust this test: {cause}."


def _users_to_come(users: pl.DataFrame, share: float) -> list[str]:
    both = _totals(users, DECIDING)
    if both.mean <= 0 or not both.variance:
        return []
    needed = users_needed(_SMALL_LIFT, both.variance**0.5 / both.mean, share)
    arm = "each arm" if share == 0.5 else "the smaller arm"
    return [f"To show a lift of {_SMALL_LIFT:.0%} would take about {needed:,} users in {arm}."]
