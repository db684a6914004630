"""A shop: slates with position bias, searches, attributes that matter, and bait that ends visits."""

from typing import NamedTuple

import numpy as np
import polars as pl
from pydantic import Field
from scipy.special import expit, softmax

from longplay.compiled import uniforms
from longplay.settings import Settings
from longplay.worlds.protocol import Outcome

EXPOSURE = np.array([1.0, 0.7, 0.5, 0.35, 0.25])
PURCHASE_WORTH = 4  # on top of the click's 1
_SEGMENTS, _CATEGORIES = np.array(["student", "family", "trade", "senior"]), 10
_MOST_SLATES = 30
#: The top share of the catalogue that each logger draws from. One is chosen for each episode.
_BANDS = {"expert": [0.05], "mixed": [0.15, 0.4, 1], "random": [1], "greedy": [0], "oracle": [0]}
# Each episode has its own stream of random numbers: 32 for its start, then 32 a slate.
_MISSION, _DEVICE, _SEARCH, _BAND = range(4)
_CLICKS, _PURCHASES, _LEAVING, _PICKS = 0, 8, 16, 17


class ShopConfig(Settings):
    population: int = Field(0, ge=0, description="Which users and items are drawn.")
    users: int = Field(2000, ge=1, le=100_000)
    items: int = Field(500, ge=100, le=5000)
    bait_share: float = Field(0.25, ge=0, le=0.5)
    bait_leaves: float = Field(0.4, ge=0, le=1, description="Chance that a click on bait ends it.")


class Visits(NamedTuple):
    user: np.ndarray
    key: np.ndarray
    step: np.ndarray
    mission: np.ndarray  # the category that the user came for
    on_phone: np.ndarray
    shown: np.ndarray  # (rows, items) times in this episode


class Shop:
    """A visit opens with a search. Then each slate's rows are looked at, clicked and bought."""

    loggers = tuple(_BANDS)
    slate_size = len(EXPOSURE)

    def __init__(self, config: ShopConfig) -> None:
        rng = np.random.default_rng([config.population, 8])
        self.config, self.n_users, self.n_items = config, config.users, config.items
        segment = rng.integers(len(_SEGMENTS), size=config.users)
        age = rng.integers(18, 80, config.users)
        self.attributes = pl.DataFrame(
            {"user": np.arange(config.users).astype(str), "segment": _SEGMENTS[segment], "age": age}
        )
        self.taste = (
            rng.normal(0, 0.5, (len(_SEGMENTS), _CATEGORIES))[segment]
            + np.outer((age - 49) / 18, rng.normal(0, 0.3, _CATEGORIES))
            + rng.normal(0, 0.25, (config.users, _CATEGORIES))
        )
        self.category = rng.permutation(config.items) % _CATEGORIES
        self.bait = rng.random(config.items) < config.bait_share
        self.quality = rng.normal(-2.2, 0.5, config.items) + 0.9 * self.bait
        self.suits_phone = rng.normal(0, 0.25, config.items)

    def visit(self, users: np.ndarray, keys: np.ndarray) -> Visits:
        numbers = np.zeros((4, len(users)), np.int64)
        shown = np.zeros((len(users), self.n_items), np.int8)
        visits = Visits(users.astype(np.int64), *numbers, shown)  # type: ignore[call-arg]
        self.come_back(visits, np.arange(len(users)), keys)
        return visits

    def come_back(self, visits: Visits, rows: np.ndarray, keys: np.ndarray) -> None:
        visits.key[rows], visits.step[rows], visits.shown[rows] = keys, 0, 0
        visits.mission[rows] = _drawn(self.taste[visits.user[rows]], uniforms(keys, _MISSION))
        visits.on_phone[rows] = uniforms(keys, _DEVICE) < 0.6

    def context(self, visits: Visits, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {"device": np.where(visits.on_phone[rows], "phone", "desktop")}

    def opening(self, visits: Visits, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        elsewhere = self.category != visits.mission[rows, None]
        items = _drawn(self.quality - 50 * elsewhere, uniforms(visits.key[rows], _SEARCH))
        visits.shown[rows, items] = 1
        return items, np.ones(len(rows), np.float32)

    def outcomes(self, feedback: np.ndarray) -> dict[str, np.ndarray]:
        return {"click": (feedback > 0).astype(np.int8), "purchase": (feedback > 1).astype(np.int8)}

    def appeal(self, visits: Visits, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The chance of a click on each of (rows, ·) items, if it is looked at."""
        row, category = rows[:, None], self.category[items]
        logit = self.quality[items] + self.taste[visits.user[row], category]
        logit += 1.2 * (category == visits.mission[row])
        logit += self.suits_phone[items] * (2 * visits.on_phone[row] - 1)
        return expit(logit - 0.7 * visits.shown[row, items])

    def step(self, visits: Visits, rows: np.ndarray, items: np.ndarray) -> Outcome:
        keys, first = visits.key[rows, None], 32 * (visits.step[rows, None] + 1)
        places = first + np.arange(self.slate_size)
        clicked = uniforms(keys, places + _CLICKS) < EXPOSURE * self.appeal(visits, rows, items)
        bought = clicked & (uniforms(keys, places + _PURCHASES) < 0.1)
        let_down = (clicked & self.bait[items]).sum(1)
        staying = (0.9 + 0.04 * clicked.any(1)) * (1 - self.config.bait_leaves) ** let_down
        left = uniforms(keys, first + _LEAVING)[:, 0] >= staying
        visits.shown[rows[:, None], items] += 1
        visits.step[rows] += 1
        feedback = (clicked + PURCHASE_WORTH * bought).astype(np.float32)
        return Outcome(feedback, left, ~left & (visits.step[rows] >= _MOST_SLATES))

    def pick(self, visits: Visits, rows: np.ndarray, logger: str) -> tuple[np.ndarray, np.ndarray]:
        """Each slate is an even draw from the band, so a position's propensity is exact."""
        appeal = self.appeal(visits, rows, np.arange(self.n_items)[None])
        ranking = np.argsort(2 * self.bait * (logger == "oracle") - appeal, 1)
        keys, shares = visits.key[rows], np.array(_BANDS[logger])
        ranks = np.tile(np.arange(self.slate_size), (len(rows), 1))
        band = (len(shares) * uniforms(keys, _BAND)).astype(int)
        sizes = (shares[band] * self.n_items).astype(int)
        for place in range(self.slate_size * shares.any()):
            random_draws = uniforms(keys, 32 * (visits.step[rows] + 1) + _PICKS + place)
            rank = (random_draws * (sizes - place)).astype(int)
            for taken in np.sort(ranks[:, :place], 1).T:
                rank += rank >= taken
            ranks[:, place] = rank
        chances = np.broadcast_to(1 / sizes.clip(1)[:, None], ranks.shape)
        return np.take_along_axis(ranking, ranks, 1), chances


def _drawn(logits: np.ndarray, random_draws: np.ndarray) -> np.ndarray:
    return (softmax(logits, 1).cumsum(1)[:, :-1] < random_draws[:, None]).sum(1)
