"""Which past events, and which labels, move an item's score: by leaving them out."""

from dataclasses import dataclass, replace

import numpy as np

from longplay.mdp.histories import Histories
from longplay.mdp.items import ItemInfo
from longplay.mdp.policy import Policy, ScoresVariants, batches

LAST_EVENTS = 100
_ALTERNATIVES = 50


@dataclass(frozen=True)
class Effects:
    #: Places in the history, and what each event adds to the item's lead over the alternatives.
    events: np.ndarray
    by_event: np.ndarray
    #: The item's labels, and what the events that share each add together.
    labels: np.ndarray
    by_label: np.ndarray
    #: What each attribute, and each column of context, adds against not knowing it.
    by_context: np.ndarray
    ignores_history: bool


def leave_out(
    policy: Policy,
    history: Histories,
    item: int,
    scores: np.ndarray,
    barred: np.ndarray,
    info: ItemInfo,
) -> Effects:
    """`history` has one row. The alternatives are the 50 best other items that could be shown."""
    size = len(history.item)
    shared = max(size - LAST_EVENTS, 0)
    events, labels = np.arange(shared, size), np.empty(0, int)
    dropped = np.eye(len(events), dtype=bool)
    if info.has_labels:
        labels, past = info.labels[item][info.weights[item] > 0], history.item[events]
        has = ((info.labels[past] == labels[:, None, None]) & (info.weights[past] > 0)).any(2)
        labels, dropped = labels[has.any(1)], np.vstack([dropped, has[has.any(1)]])
    features = 0 if history.context is None else history.context.shape[1]
    kept = np.ones((1 + len(dropped) + features, size), bool)
    kept[1 : 1 + len(dropped), shared:] = ~dropped
    # The episode stays open even where its only event is left out, or that would count as its effect.
    variants = history[np.zeros(len(kept), int)].keep(kept.ravel())
    variants = replace(variants, open=history.open & (variants.lengths > 0))
    if variants.context is not None:
        np.fill_diagonal(variants.context[-features:], 0)
    rivals = np.where(barred | (np.arange(len(scores)) == item), -np.inf, scores)
    columns = np.argpartition(-rivals, min(_ALTERNATIVES, len(scores) - 1))[:_ALTERNATIVES]
    columns = np.append(item, columns[np.isfinite(rivals[columns])])
    cut = 1 + len(dropped)
    parts = [_scores(policy, variants[b], shared)[:, columns] for b in batches(cut, len(scores))]
    parts += [policy.scores(policy.start(variants[cut:]))[:, columns]] if features else []
    found = np.concatenate(parts)
    lead = found[:, 0] - (found[:, 1:].mean(1) if len(columns) > 1 else 0)
    effects = (lead[0] - lead[1:]).astype(float)
    return Effects(
        events,
        effects[: len(events)],
        labels,
        effects[len(events) : len(dropped)],
        effects[len(dropped) :],
        size > 0 and bool((found[:cut] == found[0]).all()),
    )


def _scores(policy: Policy, variants: Histories, shared: int) -> np.ndarray:
    if isinstance(policy, ScoresVariants):
        return policy.scores_of_variants(variants, shared)
    return policy.scores(policy.start(variants))
