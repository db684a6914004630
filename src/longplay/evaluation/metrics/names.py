"""The metrics' names, and how to read each."""

from collections.abc import Iterable

from longplay.errors import LongplayError, unknown
from longplay.evaluation.estimators.names import ESTIMATORS

MAX_K = 1000

LIST_TRAITS = {
    "variety": "How unlike two items of a list are, from 0 to 1: by features, or else by audiences.",
    "novelty": "How rare the listed items are, in bits: 1 is had by half the users, 2 by a quarter.",
    "popularity_bias": "How popular the listed items are, over those that users chose. 1 is no bias.",
}
RANKING = {
    "ndcg": "How high the list puts the item that the user had next: 1 for first place.",
    "ndcg_liked": "NDCG over only the events that the user liked.",
    "precision": "Hits over recommendations made. Volovikova et al. call this the hit rate.",
    "recall": "The share of held-out events whose item is in the list.",
    "hit_rate": "The share of lists with a hit. With one target per list, it equals recall.",
    "mrr": "One over the next item's place in the list, or 0 if it is not there.",
    "coverage": "The share of the catalogue that is in any list.",
    **LIST_TRAITS,
}
NEW_ITEMS = {
    "ndcg_new": "NDCG among the items with no training event, over the events that took one."
}
INTERACTIVE = {
    "i_hit_rate": "The share of an episode's liked items that the policy finds when left to run.",
    "i_hit_rate_disliked": "The same, for the items that the user did not like. Lower is better.",
    "i_hit_rate_history": "The same, for all that the user liked in their whole history.",
    "i_hit_rate_static": "The same, picking at the logged states with no feedback loop.",
    "preference_correlation": "Whether scores rise with the user's feedback, from -1 to 1.",
}
WITHIN_SLATES = {
    "slate_ndcg": "How high the policy puts the taken rows of a shown slate, net of position bias.",
}
ONLINE = {
    "return": "The sum of the feedback in an episode, in the simulated world.",
    "mean_feedback": "The feedback per step there.",
    "length": "The number of steps until the user leaves there.",
}
ERRORS = {
    "rmse": "The root of the mean squared error, over all test ratings. Lower is better.",
    "mae": "The mean absolute error. Lower is better.",
}
LOWER_IS_BETTER = (*ERRORS, "i_hit_rate_disliked", "popularity_bias")
#: What picks a model where no return can be estimated: the first that is defined.
RANKING_CRITERIA = ["ndcg_liked@10", "ndcg@10"]
DEFAULT = (*(f"{name}@10" for name in RANKING), *INTERACTIVE)


def parse_metrics(names: str | Iterable[str] | None, online: bool) -> list[str]:
    """Check the names, and give each ranking metric its K.

    >>> parse_metrics("ndcg, recall@5", online=False)
    ['ndcg@10', 'recall@5']
    """
    if names is None:
        return [*(ONLINE if online else ()), *DEFAULT]
    parsed, known = [], [*DEFAULT, *NEW_ITEMS, *WITHIN_SLATES, *ONLINE, *ESTIMATORS]
    for name in names.split(",") if isinstance(names, str) else names:
        family, at, k = name.strip().lower().partition("@")
        if family not in RANKING | NEW_ITEMS and (at or family not in known):
            raise unknown("metric", name, known)
        if family in ONLINE and not online:
            raise LongplayError(f"The metric {family!r} is measured in a world. Add --world.")
        if at and not (k.isdecimal() and 1 <= int(k) <= MAX_K):
            raise LongplayError(f"In {name!r}, K must be a whole number from 1 to {MAX_K}.")
        parsed.append(f"{family}@{int(k or 10)}" if family in RANKING | NEW_ITEMS else family)
    return list(dict.fromkeys(parsed))


def lower_is_better(name: str) -> bool:
    """
    >>> [lower_is_better(name) for name in ("popularity_bias@10", "rmse", "ndcg@10")]
    [True, True, False]
    """
    return name.partition("@")[0] in LOWER_IS_BETTER


def how_to_read(name: str) -> str:
    whole, _, part = name.partition("/")
    if part:
        return f"{whole}, for the goal's part {part} alone, without its weight."
    if name in ESTIMATORS:
        return (ESTIMATORS[name].method.__doc__ or "").partition("\n")[0]
    return (RANKING | NEW_ITEMS | INTERACTIVE | WITHIN_SLATES | ONLINE | ERRORS)[
        name.partition("@")[0]
    ]


def with_parts(names: list[str], goal: Iterable[str]) -> list[str]:
    """
    >>> with_parts(["mrr@10", "twin"], ["click"])
    ['mrr@10', 'twin', 'twin/click']
    """
    by_part = {"ndcg", *(name for name, each in ESTIMATORS.items() if each.by_part)}
    split = [name for name in names if name.partition("@")[0] in by_part]
    return [*names, *(f"{name}/{part}" for name in split for part in goal)]
