"""Sparse linear models of what the biases leave: over features, tags and an item's other raters.

Each weight is a Gaussian belief, updated by assumed-density filtering. It keeps a mean and its
certainty: the share of its prior variance that the data has explained.
"""

import numpy as np

from longplay.compiled import kernel, mix
from longplay.ratings.state import statistics as m
from longplay.ratings.state.statistics import RunningStatistics

# The prior variance of each model's weights, in the order of the first features after `baseline`.
_PRIORS = (0.06, 0.10, 0.03, 0.05, 0.15, 0.15, 0.02, 0.05)
EXPERTS = len(_PRIORS)
_MOST_TERMS = 2 * (m.FEATURE_SLOTS + m.TAG_SLOTS + m.RATERS) + 3


@kernel
def take_label(
    stats: RunningStatistics, u: int, i: int, label: int, weight: float, is_tag: bool
) -> None:
    """Give an item a label. Where its slots are full, the new one replaces the weakest."""
    begin, end = (
        (m.FEATURE_SLOTS, m.FEATURE_SLOTS + m.TAG_SLOTS) if is_tag else (0, m.FEATURE_SLOTS)
    )
    labels, weights, slot = stats.labels[i], stats.label_weight[i], begin
    for place in range(begin, end):
        if weights[place] and labels[place] == label:
            slot = place
            break
        if weights[place] < weights[slot]:
            slot = place
    weights[slot] = weight + weights[slot] * (labels[slot] == label)
    labels[slot] = label
    if not is_tag:
        stats.signature[i] |= np.uint64(1) << np.uint64(label % 64)
    elif u >= 0 and stats.user[u, m.COUNT]:
        stats.user[u, m.TAGS_GIVEN] += 1
        key = _key(EXPERTS - 1, u, label + 1)
        stats.keys[key % np.uint64(len(stats.keys))] = _fingerprint(key)


@kernel
def room_for_terms() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    keys, values = np.empty(_MOST_TERMS, np.uint64), np.empty(_MOST_TERMS, np.float32)
    return keys, values, np.empty(EXPERTS, np.int64)


@kernel
def find_terms(
    stats: RunningStatistics, u: int, i: int, keys: np.ndarray, values: np.ndarray, ends: np.ndarray
) -> None:
    """The sparse inputs of each linear model for this pair. Model `e`'s stop at `ends[e]`."""
    labels, weights, size = stats.labels[i], stats.label_weight[i], 0
    for expert in range(4):  # features and tags: this user's affinity, then everyone's
        begin, end = (m.FEATURE_SLOTS, len(labels)) if expert % 2 else (0, m.FEATURE_SLOTS)
        norm = np.sqrt(weights[begin:end].sum())
        for place in range(begin, end):
            if weights[place] > 0:
                keys[size] = _key(expert, u if expert < 2 else 0, labels[place])
                values[size], size = np.sqrt(weights[place]) / norm, size + 1
        ends[expert] = size
    count = min(int(stats.item[i, m.COUNT]), m.RATERS)
    for expert in (4, 5):  # the item's latest raters: by how they rated it, and that they did
        for place in range(count):
            keys[size] = _key(expert, u, stats.raters[i, place])
            strength = stats.rater_residual[i, place] if expert == 4 else 1.0
            values[size], size = strength / np.sqrt(count + 4.0), size + 1
        ends[expert] = size
    bias, popularity = 2.0 * stats.item[i, m.BIAS], np.log1p(stats.item[i, m.COUNT]) / 2 - 1.0
    for term, value in enumerate((bias, popularity)):
        keys[size], values[size], size = _key(6, u, term), value, size + 1
    ends[6], own = size, 0.0
    if stats.user[u, m.TAGS_GIVEN]:  # how many of the item's tags the user has used
        for place in range(m.FEATURE_SLOTS, len(labels)):
            key = _key(7, u, labels[place] + 1)
            slot = key % np.uint64(len(stats.keys))
            own += weights[place] > 0 and stats.keys[slot] == _fingerprint(key)
    keys[size], values[size], ends[7] = _key(7, 0, 0), np.log1p(own), size + 1


@kernel
def predict_residuals(
    held: np.ndarray,
    weights: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    ends: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each linear model's prediction of the residual, and its variance."""
    begin, mask = 0, np.uint64(len(held) - 1)
    for expert in range(EXPERTS):
        mean = variance = 0.0
        for term in range(begin, ends[expert]):
            slot = keys[term] & mask
            there = np.float32(held[slot] == _fingerprint(keys[term]))
            mean += there * weights[slot, 0] * values[term]
            variance += (1 - there * weights[slot, 1]) * values[term] ** 2
        out[expert, 0] = mean
        out[expert, 1] = _PRIORS[expert] * variance
        begin = ends[expert]


def label_terms(stats: RunningStatistics, u: int, i: int) -> tuple[np.ndarray, np.ndarray]:
    """The item's labels, and (labels, 4): what each adds to each of the four label models."""
    keys, values, ends = room_for_terms()
    slots = np.flatnonzero(stats.label_weight[i] > 0)
    find_terms(stats, u, i, keys, values, ends)
    keys, values = keys[: ends[3]], values[: ends[3]]
    place = keys % np.uint64(len(stats.keys))
    there = stats.keys[place] == [_fingerprint(key) for key in keys]
    own, everyones = (there * stats.weights[place, 0] * values).reshape(2, -1)
    is_tag = slots >= m.FEATURE_SLOTS
    return stats.labels[i, slots], np.column_stack(
        [own * ~is_tag, own * is_tag, everyones * ~is_tag, everyones * is_tag]
    )


@kernel
def update_weights(
    held: np.ndarray,
    weights: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    ends: np.ndarray,
    beliefs: np.ndarray,
    residual: float,
) -> None:
    begin, mask = 0, np.uint64(len(held) - 1)
    for expert in range(EXPERTS):
        error = residual - beliefs[expert, 0]
        gain = _PRIORS[expert] / (beliefs[expert, 1] + m.NOISE)
        for term in range(begin, ends[expert]):
            slot, fingerprint = keys[term] & mask, _fingerprint(keys[term])
            if held[slot] != fingerprint:
                held[slot], weights[slot, 0], weights[slot, 1] = fingerprint, 0, 0
            doubt = 1 - weights[slot, 1]
            weights[slot, 0] += gain * doubt * values[term] * error
            weights[slot, 1] += min(gain * doubt * values[term] ** 2, 1.0) * doubt
        begin = ends[expert]


@kernel
def _key(expert: int, owner: int, term: int) -> np.uint64:
    return mix(owner * EXPERTS + expert, term)


@kernel
def _fingerprint(key: np.uint64) -> np.uint32:
    return np.uint32(key >> np.uint64(32)) | np.uint32(1)
