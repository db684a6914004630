"""Build a large catalogue's retriever, and search no further with it than its lists need."""

from dataclasses import replace

import numpy as np

from longplay.errors import logger
from longplay.mdp.histories import Histories
from longplay.selection.retrieval import Retrievable, Retriever
from longplay.selection.selector import Lists, Selector

LEAST_ITEMS = 200_000
CHECKED_USERS = 100
_RECALL, _LEAST_RECALL = 0.99, 0.97
_PROBES = (4, 8, 16, 32, 64)


def fit_retriever(
    policy: Retrievable, selector: Selector, seen: Histories, histories: Histories
) -> Retriever | None:
    """The quickest that finds these users' exact top 10. None if even the widest misses much."""
    asked = seen, histories, 10, np.arange(len(seen))
    exact = Lists.joined(selector.next_lists(policy, *asked)).items
    retriever = Retriever.of(policy)
    for probes in _PROBES:
        retriever = replace(retriever, probes=probes)
        found = Lists.joined(retriever.next_lists(selector, *asked)).items
        if (recall := (exact[:, :, None] == found[:, None]).any(2).mean()) >= _RECALL:
            break
    if recall < _LEAST_RECALL:
        logger.info(f"An index finds only {recall:.0%} of the top 10, so lists score every item.")
        return None
    logger.info(f"Lists come from an index, which finds {recall:.1%} of the exact top 10.")
    return retriever
