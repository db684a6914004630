"""How a simulated user answers an item (Volovikova, Kuderov and Panov, 2023), in batched kernels."""

from typing import NamedTuple

import numpy as np

from longplay.compiled import kernel, normal, uniform
from longplay.worlds.population import ITEM_CLUSTERS, Population

MEMORY = 128  # steps that the listening trace remembers; 0.9 ** 128 is about a millionth
TRACE = (0.9 ** np.arange(MEMORY)).astype(np.float32)
_BREAK = 7  # a break fades the trace as much as this many steps
_SAMENESS_DECAY = 0.7
_FADED = np.tile(TRACE[::-1], 2)

_ANCHOR_MEANS, _ANCHOR_SPREADS = (0.20, 0.37, 0.58, 0.75), (0.08, 0.10, 0.03, 0.05)

# Each episode has its own stream of random numbers: 64 for its start, then 8 a step.
_SATISFACTION_DRAW, _CAP_DRAW, BAND_DRAW = 32, 34, 35
_LEAVE_DRAW, PICK_DRAW = 4, 5


class Visits(NamedTuple):
    """The hidden state of a batch of users."""

    user: np.ndarray
    key: np.ndarray
    step: np.ndarray
    cap: np.ndarray
    mood: np.ndarray  # (rows, clusters) satiation
    sameness: np.ndarray  # (rows, genres) each genre's share of the latest items
    satisfaction: np.ndarray
    fatigue: np.ndarray
    heard: np.ndarray  # (rows, MEMORY) a ring of the latest items
    clock: np.ndarray  # where the ring is written next

    @classmethod
    def blank(cls, users: np.ndarray) -> Visits:
        rows = len(users)
        key, step, cap, clock = np.zeros((4, rows), np.int64)
        mood = np.zeros((rows, ITEM_CLUSTERS), np.float32)
        heard = np.full((rows, MEMORY), -1, np.int32)
        satisfaction, fatigue = np.zeros((2, rows))
        hidden = mood, mood.copy(), satisfaction, fatigue, heard, clock
        return cls(users.astype(np.int64), key, step, cap, *hidden)


@kernel
def begin(visits: Visits, rows: np.ndarray, keys: np.ndarray, drift: float) -> None:
    """Start an episode, with the mood moved `drift` of the way to a fresh one."""
    for index in range(len(rows)):
        row, key = rows[index], keys[index]
        visits.key[row], visits.step[row], visits.fatigue[row] = key, 0, 0
        for cluster in range(ITEM_CLUSTERS):
            kept = (1 - drift) * visits.mood[row, cluster]
            visits.mood[row, cluster] = kept + drift * (0.15 + uniform(key, cluster))
        visits.sameness[row] = 0
        visits.satisfaction[row] = 4 + 0.15 * normal(key, _SATISFACTION_DRAW)
        visits.cap[row] = 70 + int(100 * uniform(key, _CAP_DRAW))
        for _ in range(_BREAK):
            visits.heard[row, visits.clock[row] % MEMORY] = -1
            visits.clock[row] += 1


@kernel
def first_draw(step: int) -> int:
    return 64 + 8 * step


@kernel
def boost(satiation: float) -> float:
    """Above 1 for a cluster that the user is hungry for, and down to 1/5 once they are sated."""
    if satiation <= 1:
        return np.exp(np.log(1.2) * (1 - satiation) / (1 + satiation))  # 1.2 ^ tanh(-ln x / 2)
    return np.exp(np.log(5.0) * np.tanh(-np.log(satiation) / 3))


@kernel
def repeat_factor(trace: float) -> float:
    return (trace - 1) ** -0.15 if trace >= 2 else 1.0


@kernel
def lasting_effects(world: Population, fatigue: float) -> tuple[float, float]:
    """What bait adds to relevance, and the factor on all relevance, after this much bait."""
    return world.bait_lift + world.growth * fatigue, 1 - world.fatigue_dulls * fatigue


@kernel
def step(
    world: Population, visits: Visits, rows: np.ndarray, items: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Show each row an item. Returns the ratings, who left, and who reached the cap."""
    ratings = np.empty(len(rows), np.float32)
    left, capped = np.empty(len(rows), np.bool_), np.empty(len(rows), np.bool_)
    heard = visits.heard
    mood = visits.mood
    membership = world.membership
    speed = world.speed
    for index in range(len(rows)):
        row, item = rows[index], items[index]
        user = visits.user[row]
        key = visits.key[row]
        draw = first_draw(visits.step[row])
        slot = visits.clock[row] % MEMORY
        heard[row, slot] = item
        trace, shift = np.float32(0), np.uint64(MEMORY - 1 - slot)
        for place in range(MEMORY):
            trace += _FADED[shift + np.uint64(place)] * np.float32(heard[row, place] == item)
        satiation = np.float32(0)
        for cluster in range(ITEM_CLUSTERS):
            share = membership[item, cluster]
            grown = mood[row, cluster] * (np.float32(1) + share * speed[user, cluster])
            mood[row, cluster] = min(max(grown, np.float32(1e-4)), np.float32(1e4))
            satiation += share * mood[row, cluster]
        bait, fatigue = world.bait[item], visits.fatigue[row]
        relevance = world.taste[user, item] * boost(satiation) * repeat_factor(trace)
        lift, dulled = lasting_effects(world, fatigue)
        relevance = (relevance + lift * bait) * dulled
        fatigue += (1 - world.fatigue_decay) * (bait - fatigue)
        rating = _rate(relevance, key, draw)
        satisfaction = visits.satisfaction[row] + 0.9 * (rating - visits.satisfaction[row])
        gap = 5 - satisfaction
        leaving = 0.008 + 0.008 * gap * (gap + 1) / 2 + world.fatigue_leaves * fatigue
        if world.boredom_leaves:
            leaving += world.boredom_leaves * visits.sameness[row, world.genre[item]] ** 2
            visits.sameness[row] *= _SAMENESS_DECAY
            visits.sameness[row, world.genre[item]] += 1 - _SAMENESS_DECAY
        visits.fatigue[row], visits.satisfaction[row] = fatigue, satisfaction
        visits.clock[row] += 1
        visits.step[row] += 1
        ratings[index], left[index] = rating, uniform(key, draw + _LEAVE_DRAW) < leaving
        capped[index] = not left[index] and visits.step[row] >= visits.cap[row]
    return ratings, left, capped


@kernel
def _rate(relevance: float, key: int, draw: int) -> int:
    """The rating whose noisy anchor is nearest. Box-Muller gives two anchors from two draws."""
    rating, nearest = 0, np.inf
    for pair in (0, 2):
        radius = np.sqrt(np.float32(-2) * np.log(np.float32(uniform(key, draw + pair))))
        angle = np.float32(2 * np.pi * uniform(key, draw + pair + 1))
        for level, noise in ((pair, radius * np.cos(angle)), (pair + 1, radius * np.sin(angle))):
            distance = abs(_ANCHOR_MEANS[level] + _ANCHOR_SPREADS[level] * noise - relevance)
            if distance < nearest:
                rating, nearest = level + 2, distance
    return rating
