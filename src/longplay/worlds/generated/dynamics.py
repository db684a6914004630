"""How a random world's users answer, and what that does to them.

liking = sigmoid(offset + generosity + quality + taste . item - boredom - wear + goodwill)
"""

from typing import Any, NamedTuple

import numpy as np

from longplay.compiled import kernel, mix, normal, uniform
from longplay.worlds.generated.catalogue import Catalogue
from longplay.worlds.generated.config import RandomConfig

# Each session has its own stream of random numbers: 256 for its start, then 256 a step.
_TASTE, _MOOD, _GENEROSITY, _BUDGET, _BROWSING = 0, 70, 140, 142, 144
_DRIFT, _ANSWERS, _LEAVING, PICKS = 0, 70, 120, 128

_SPENT = 30.0  # logits that an item loses once it is used up
_WEAR_KEPT, _PLEASURE_KEPT = 0.9, 0.7
_STEP_COST = 0.25  # the share of a mean step's time that passes whatever is shown
_CHOOSINESS = 2.0  # the inverse temperature of a user's own choices


class Visits(NamedTuple):
    """The hidden state of a batch of sessions."""

    user: np.ndarray
    key: np.ndarray
    step: np.ndarray
    usual_taste: np.ndarray  # (rows, dimensions)
    taste: np.ndarray  # the same now, after mood, drift and influence
    satiation: np.ndarray  # (rows, topics) each topic's share of the latest items
    trace: np.ndarray  # (rows, items) times shown, fading where repeats wear
    generosity: np.ndarray
    goodwill: np.ndarray
    pleasure: np.ndarray  # of the latest steps; 1 under the logger
    time_left: np.ndarray
    #: Sums over the session of the chances behind its feedback, which are less noisy than it is.
    liking: np.ndarray
    expected: np.ndarray

    @classmethod
    def blank(cls, config: RandomConfig, users: np.ndarray) -> Visits:
        widths = config.dimensions, config.dimensions, config.topics, config.items
        tables = (np.zeros((len(users), width), np.float32) for width in widths)
        counters, levels = np.zeros((2, len(users)), np.int64), np.zeros((6, len(users)))
        return cls._make([users.astype(np.int64), *counters, *tables, *levels])


@kernel
def first_draw(step: int) -> int:
    return 256 * (step + 1)


@kernel
def begin(sizes: Any, items: Catalogue, visits: Visits, rows: np.ndarray, keys: np.ndarray) -> None:
    """Start sessions. A user who is not one of the regulars is someone new each time."""
    for index in range(len(rows)):
        row, key = rows[index], keys[index]
        person = key
        if visits.user[row] < sizes.regulars:
            person = np.int64(mix(np.int64(sizes.population), visits.user[row]) >> np.uint64(1))
        visits.key[row], visits.step[row] = key, 0
        visits.usual_taste[row] = _draw_taste(sizes, items.centres, person, _TASTE)
        visits.taste[row] = visits.usual_taste[row]
        _renew(visits.taste[row], _draw_taste(sizes, items.centres, key, _MOOD), sizes.mood)
        visits.generosity[row] = sizes.generosity * normal(person, _GENEROSITY)
        visits.time_left[row] = sizes.budget * (0.7 + 0.6 * uniform(key, _BUDGET))
        visits.satiation[row], visits.trace[row] = 0, 0
        visits.goodwill[row], visits.pleasure[row] = 0, 1
        visits.liking[row], visits.expected[row] = 0, 0


@kernel
def _draw_taste(sizes: Any, centres: np.ndarray, key: int, draw: int) -> np.ndarray:
    """A first interest, a second, and some of the user's own."""
    first = int(len(centres) * uniform(key, draw))
    second = int(len(centres) * uniform(key, draw + 1))
    taste = centres[first] + np.float32(uniform(key, draw + 2)) * centres[second]
    for axis in range(len(taste)):
        taste[axis] += sizes.scatter / np.sqrt(len(taste)) * normal(key, draw + 4 + 2 * axis)
    _normalise(taste)
    return taste


@kernel
def _renew(taste: np.ndarray, fresh: np.ndarray, share: float) -> None:
    for axis in range(len(taste)):
        taste[axis] = np.sqrt(1 - share) * taste[axis] + np.sqrt(share) * fresh[axis]
    _normalise(taste)


@kernel
def _normalise(vector: np.ndarray) -> None:
    vector /= np.float32(np.sqrt((vector * vector).sum()) + 1e-9)


@kernel
def sated(sizes: Any, satiation: float) -> float:
    """From 0 to 1, for a topic with this share of the latest items."""
    return min(satiation / sizes.tolerance, 1.0) ** sizes.boredom_power


@kernel
def personal_logits(
    sizes: Any, items: Catalogue, visits: Visits, row: int, now: bool, begin: int, out: np.ndarray
) -> None:
    """Taste for the items from `begin` on: the usual one, or that of `now` less boredom and wear."""
    end = begin + len(out)
    taste = visits.taste[row] if now else visits.usual_taste[row]
    out[:] = 0
    for axis in range(len(taste)):
        weight = np.float32(sizes.taste * np.sqrt(len(taste)) * taste[axis])
        along = items.vectors[axis, begin:end]
        for item in range(len(out)):
            out[item] += weight * along[item]
    if not now:
        return
    trace, loss = visits.trace[row, begin:end], np.float32(sizes.wear or _SPENT)
    for item in range(len(out)):
        out[item] -= loss * trace[item]
    if sizes.boredom:
        lost = np.array([sizes.boredom * sated(sizes, share) for share in visits.satiation[row]])
        topic = items.topic[begin:end]
        for item in range(len(out)):
            out[item] -= lost[topic[item]]


@kernel
def likings(
    sizes: Any, items: Catalogue, visits: Visits, row: int, begin: int, out: np.ndarray
) -> None:
    """How much the user would like each item from `begin` on, from 0 to 1."""
    personal_logits(sizes, items, visits, row, True, begin, out)
    goodwill = sizes.delayed_feedback * np.tanh(visits.goodwill[row])
    level, one = np.float32(sizes.offset + visits.generosity[row] + goodwill), np.float32(1)
    quality = items.quality[begin:]
    for item in range(len(out)):
        out[item] = one / (one + np.exp(-(out[item] + quality[item] + level)))


@kernel
def step(
    sizes: Any, items: Catalogue, visits: Visits, rows: np.ndarray, slates: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Show each row a slate. Returns the feedback, who left, and who reached the cap."""
    feedback = np.zeros(slates.shape, np.float32)
    left, capped = np.empty(len(rows), np.bool_), np.empty(len(rows), np.bool_)
    liking, doses = np.empty(1, np.float32), np.empty(slates.shape[1])
    usual_takes, looks = sizes.rate * sizes.slate, items.exposure / items.exposure.sum()
    for index in range(len(rows)):
        row, slate = rows[index], slates[index]
        key, draw = visits.key[row], first_draw(visits.step[row])
        looking, pleased, bored = True, 0.0, 0.0
        for place, item in enumerate(slate):
            likings(sizes, items, visits, row, item, liking)
            chance = liking[0] * items.exposure[place] * looking
            answer = _answer(sizes, chance, items.worth[item], key, draw + _ANSWERS + 5 * place)
            feedback[index, place], taken = answer, answer > 0
            looking = looking and not (sizes.cascade and taken)
            doses[place] = taken / usual_takes if sizes.by_takes else looks[place]
            pleased += (1.0 * taken if sizes.by_takes else chance) / usual_takes
            bored += looks[place] * sated(sizes, visits.satiation[row, items.topic[item]])
            visits.trace[row, item] += 1
            visits.liking[row] += chance
            visits.expected[row] += sizes.rated + chance * items.worth[item]
        _change(sizes, items, visits, row, slate, doses)
        visits.pleasure[row] += (1 - _PLEASURE_KEPT) * (pleased - visits.pleasure[row])
        urge = sizes.impatience * (1 - min(visits.pleasure[row], 2.0)) + sizes.monotony * bored
        urge -= sizes.delayed_leaving * np.tanh(visits.goodwill[row])
        visits.step[row] += 1
        left[index] = uniform(key, draw + _LEAVING) < sizes.leaving * np.exp(urge)
        left[index] |= sizes.budget > 0 and visits.time_left[row] <= 0
        capped[index] = not left[index] and visits.step[row] >= sizes.cap
    return feedback, left, capped


@kernel
def _answer(sizes: Any, chance: float, worth: float, key: int, draw: int) -> float:
    """Feedback whose mean is `chance * worth`, and one star more for a rating."""
    if sizes.rated:
        return 1.0 + sum([uniform(key, draw + star) < chance for star in range(4)])
    amount = 1.0 * (uniform(key, draw) < chance) if sizes.skippable else chance
    if sizes.timed:
        amount *= worth * np.exp(sizes.tail * normal(key, draw + 1) - sizes.tail**2 / 2)
    return amount


@kernel
def _change(
    sizes: Any, items: Catalogue, visits: Visits, row: int, slate: np.ndarray, doses: np.ndarray
) -> None:
    """What a slate leaves behind. Under the logger, a slate's `doses` add up to 1 on average."""
    taste, satiation, trace = visits.taste[row], visits.satiation[row], visits.trace[row]
    satiation *= np.float32(sizes.boredom_kept)
    visits.goodwill[row] *= sizes.goodwill_kept
    visits.time_left[row] -= _STEP_COST if sizes.time_cost else 1.0
    for place, item in enumerate(slate):
        dose = doses[place]
        satiation[items.topic[item]] += (1 - sizes.boredom_kept) * dose
        visits.goodwill[row] += (1 - sizes.goodwill_kept) * dose * items.merit[item]
        if sizes.time_cost:
            visits.time_left[row] -= (1 - _STEP_COST) * dose * items.cost[item]
        if sizes.influence:
            taste += np.float32(sizes.influence * dose) * items.vectors[:, item]
            _normalise(taste)
    if sizes.wear:
        trace *= np.float32(_WEAR_KEPT)
    if sizes.drift:
        draw = first_draw(visits.step[row]) + _DRIFT
        _renew(taste, _draw_taste(sizes, items.centres, visits.key[row], draw), sizes.drift)


@kernel
def browse(
    sizes: Any, items: Catalogue, visits: Visits, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The items that users find for themselves as a session opens, and their feedback."""
    chosen = np.empty((len(rows), int(sizes.browsing)), np.int32)
    feedback, liking = np.empty(chosen.shape, np.float32), np.empty(1, np.float32)
    logits = np.empty(len(items.quality), np.float32)
    for index, row in enumerate(rows):
        for turn in range(chosen.shape[1]):
            key, draw = visits.key[row], _BROWSING + 5 * turn
            personal_logits(sizes, items, visits, row, True, 0, logits)
            weights = np.exp(_CHOOSINESS * (logits + items.quality))
            item = drawn(weights, uniform(key, draw + 4) * weights.sum())
            likings(sizes, items, visits, row, item, liking)
            chance = 1.0 if sizes.skippable else liking[0]  # no one skips their own choice
            chosen[index, turn] = item
            feedback[index, turn] = _answer(sizes, chance, items.worth[item], key, draw)
            visits.trace[row, item] += 1
    return chosen, feedback


@kernel
def drawn(weights: np.ndarray, mass: float) -> int:
    """The index at which the running sum of `weights` passes `mass`."""
    for index in range(len(weights)):
        mass -= weights[index]
        if mass < 0:
            return index
    return int(weights.argmax())  # rounding left a little over
