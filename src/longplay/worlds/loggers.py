"""The policies that write a world's logs. They rank items by true relevance."""

from functools import cache

import numpy as np

from longplay.compiled import kernel, uniform
from longplay.worlds.dynamics import (
    BAND_DRAW,
    MEMORY,
    PICK_DRAW,
    TRACE,
    Visits,
    boost,
    first_draw,
    lasting_effects,
    repeat_factor,
)
from longplay.worlds.population import ITEM_CLUSTERS, Population

#: Each logger's bands of ranks, in thousandths of the catalogue. One is drawn for each episode.
BANDS = {
    "expert": [(0, 15)],
    "mixed": [(0, 150), (0, 250), (900, 1000)],
    "random": [(0, 1000)],
    "greedy": [(0, 0)],
    "oracle": [(0, 0)],
}

_DROPPED_BITS = 12  # of a float32: leaves 2,048 table entries for each doubling


def pick(
    world: Population, visits: Visits, rows: np.ndarray, logger: str
) -> tuple[np.ndarray, np.ndarray]:
    """The logger's items, and the chance of each within its episode's band."""
    bands = np.array(BANDS[logger]) * len(world.bait) // 1000
    bands[:, 1] = np.maximum(bands[:, 1], bands[:, 0] + 1)
    return _pick(world, visits, rows, bands, logger == "oracle", *_boost_table())


def relevances(world: Population, visits: Visits, row: int) -> np.ndarray:
    """Each item's relevance under the mood and the trace as they stand."""
    relevance, scratch = np.zeros((2, len(world.bait)), np.float32)
    _relevances(world, visits, row, relevance, scratch, *_boost_table())
    return relevance


@cache
def _boost_table() -> tuple[np.ndarray, int]:
    """`boost`, looked up by a satiation's leading bits, and the bits of the first entry."""
    low, high = np.array([2.0**-14, 2.0**18], np.float32).view(np.int32) >> _DROPPED_BITS
    middles = np.arange(low, high, dtype=np.int32) << _DROPPED_BITS | 1 << _DROPPED_BITS - 1
    return np.array([boost(x) for x in middles.view(np.float32)], np.float32), int(low)


@kernel
def _pick(
    world: Population,
    visits: Visits,
    rows: np.ndarray,
    bands: np.ndarray,
    far_sighted: bool,
    boosts: np.ndarray,
    first: int,
) -> tuple[np.ndarray, np.ndarray]:
    n_items = len(world.bait)
    items, propensities = np.empty(len(rows), np.int32), np.empty(len(rows))
    relevance, scratch = np.zeros(n_items, np.float32), np.zeros(n_items, np.float32)
    for index in range(len(rows)):
        row = rows[index]
        key = visits.key[row]
        band = int(len(bands) * uniform(key, BAND_DRAW))
        size = bands[band, 1] - bands[band, 0]
        rank = bands[band, 0] + int(size * uniform(key, first_draw(visits.step[row]) + PICK_DRAW))
        propensities[index] = 1 / size
        if size == n_items:
            items[index] = rank
            continue
        _relevances(world, visits, row, relevance, scratch, boosts, first)
        if far_sighted:
            _look_ahead(world, visits, row, relevance)
        items[index] = _at_rank(relevance, rank)
    return items, propensities


@kernel
def _relevances(
    world: Population,
    visits: Visits,
    row: int,
    out: np.ndarray,
    trace: np.ndarray,
    boosts: np.ndarray,
    first: int,
) -> None:
    """Fill `out`. `trace` is scratch space that is all zero before and after."""
    user, bait, bits = visits.user[row], world.bait, out.view(np.int32)
    out[:] = 0
    for cluster in range(ITEM_CLUSTERS):
        mood, share = visits.mood[row, cluster], world.by_cluster[cluster]
        for item in range(len(out)):
            out[item] += share[item] * mood
    taste = world.taste[user]
    for item in range(len(out)):
        out[item] = taste[item] * boosts[np.uint64((bits[item] >> _DROPPED_BITS) - first)]
    for lag in range(MEMORY):
        item = visits.heard[row, (visits.clock[row] - 1 - lag) % MEMORY]
        if item >= 0:
            trace[item] += TRACE[lag]
    for item in visits.heard[row]:
        if item >= 0:
            out[item] *= repeat_factor(trace[item])
            trace[item] = 0
    lift, dulled = lasting_effects(world, visits.fatigue[row])
    for item in range(len(out)):
        out[item] = (out[item] + np.float32(lift) * bait[item]) * np.float32(dulled)


@kernel
def _look_ahead(world: Population, visits: Visits, row: int, relevance: np.ndarray) -> None:
    """The oracle's view: no bait (only bait, where a taste for it grows), and no boredom."""
    shunned = -2.0 if world.growth else 2.0
    for item in range(len(relevance)):
        boredom = world.boredom_leaves * visits.sameness[row, world.genre[item]] ** 2
        relevance[item] -= shunned * world.bait[item] + 20 * boredom


@kernel
def _at_rank(values: np.ndarray, rank: int) -> int:
    """The index of the value with `rank` others before it, by bisection: counting vectorises."""
    low, high, above = np.float32(-64), np.float32(64), np.int32(0)
    for _ in range(40):
        middle, count = (low + high) / np.float32(2), np.int32(0)
        for index in range(len(values)):
            count = np.int32(count + np.int32(values[index] > middle))
        if count > rank:
            low = middle
        else:
            high, above = middle, count
        if count == rank + 1 and above == rank:
            break
    for index in range(len(values)):  # what is left between the bounds is one value, or a tie
        if low < values[index] <= high:
            if above == rank:
                return index
            above += np.int32(1)
    return 0
