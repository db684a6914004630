"""A random world's own policies: the logger that was drawn for it, and its oracles."""

from typing import Any

import numpy as np

from longplay.compiled import kernel, uniform
from longplay.worlds.generated.catalogue import Catalogue
from longplay.worlds.generated.dynamics import (
    PICKS,
    Visits,
    drawn,
    first_draw,
    likings,
    personal_logits,
    sated,
)

#: What the oracle weighs beside the feedback now, and the lasting effects that each answers to.
CONCERNS = {
    "merit": ("delayed_feedback", "delayed_leaving"),
    "cost": ("time_cost",),
    "satiation": ("boredom", "monotony"),
    "pull": ("influence",),
    "liking": ("impatience",),
}


@kernel
def sample(
    sizes: Any, items: Catalogue, visits: Visits, rows: np.ndarray, explores: float
) -> tuple[np.ndarray, np.ndarray]:
    """Fill each position from a softmax mixed with a uniform draw. Also gives each draw's chance."""
    slates = np.empty((len(rows), len(items.exposure)), np.int32)
    chances, weights = np.empty(slates.shape), np.empty(len(items.quality), np.float32)
    free, reputation = np.empty_like(weights), items.reputation
    knows, sharpness = np.float32(sizes.knows_taste), np.float32(sizes.sharpness)
    for index, row in enumerate(rows):
        key, draw = visits.key[row], first_draw(visits.step[row]) + PICKS
        personal_logits(sizes, items, visits, row, sizes.knows_state > 0, 0, weights)
        trace, repeats = visits.trace[row], sizes.wear > 0
        for item in range(len(weights)):
            free[item] = repeats or trace[item] == 0
            logit = sharpness * (knows * weights[item] + reputation[item])
            weights[item] = free[item] * np.exp(min(max(logit, np.float32(-60)), np.float32(60)))
        for place in range(slates.shape[1]):
            total, count = weights.sum(), free.sum()
            random_draws = uniform(key, draw + 2 * place)
            if uniform(key, draw + 2 * place + 1) < explores:
                item = drawn(free, random_draws * count)
            else:
                item = drawn(weights, random_draws * total)
            slates[index, place] = item
            chances[index, place] = explores / count + (1 - explores) * weights[item] / total
            weights[item], free[item] = 0, 0
    return slates, np.minimum(chances, 1.0)


@kernel
def plan(
    sizes: Any, items: Catalogue, visits: Visits, rows: np.ndarray, concerns: np.ndarray
) -> np.ndarray:
    """The slates with the most expected feedback now, plus `concerns` times what they leave behind.

    What is left behind is in units of the best feedback to be had now. It counts for less as the
    session's end comes near.
    """
    slates = np.empty((len(rows), len(items.exposure)), np.int32)
    liking, value = np.empty((2, len(items.quality)), np.float32)
    for_merit, for_cost, for_satiation, for_pull, for_liking = concerns
    worth, merit, cost, pull, topic = items.worth, items.merit, items.cost, items.pull, items.topic
    for index, row in enumerate(rows):
        likings(sizes, items, visits, row, 0, liking)
        np.multiply(liking, worth, value)
        if concerns.any():
            best, most_liked = value.max(), liking.max()
            steps_left = sizes.cap - visits.step[row] - 1
            if sizes.budget:
                steps_left = min(steps_left, visits.time_left[row])
            goodwill = for_merit * (1 - sizes.goodwill_kept**steps_left)
            goodwill /= np.cosh(visits.goodwill[row]) ** 2  # the slope of tanh
            influence = for_pull * (1 - (1 - sizes.influence) ** steps_left)
            after = sizes.boredom_kept * visits.satiation[row] + 1 - sizes.boredom_kept
            sating = for_satiation * np.array([sated(sizes, share) for share in after])
            sating *= 1 - sizes.boredom_kept**steps_left
            for item in range(len(value)):
                later = goodwill * merit[item] + influence * pull[item] - for_cost * cost[item]
                dose = liking[item] / most_liked if sizes.by_takes else 1.0
                later -= sating[topic[item]]
                value[item] += best * (dose * later + for_liking * liking[item] / most_liked)
        if not sizes.wear:
            trace = visits.trace[row]
            for item in range(len(value)):
                value[item] = -np.inf if trace[item] else value[item]
        for place in range(slates.shape[1]):
            slates[index, place] = item = int(value.argmax())
            value[item] = -np.inf
    return slates
