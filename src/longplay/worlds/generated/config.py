"""What a random world is made of, and how that is drawn."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from longplay.settings import Settings

#: The settings through which a pick changes what comes after it, each off at 0, and how often each
#: is drawn.
LASTING = {
    "boredom": 0.16,
    "monotony": 0.12,
    "delayed_feedback": 0.24,
    "delayed_leaving": 0.16,
    "time_cost": 0.18,
    "influence": 0.08,
    "impatience": 0.06,
}
LARGEST_SLATE, MOST_DIMENSIONS, MOST_BROWSED = 10, 32, 10

_USUAL_LOG = 200_000  # events, in which a returning user is to have several sessions


class RandomConfig(Settings):
    """Sizes are in logits of liking, unless they say otherwise."""

    population: int = Field(0, ge=0, description="The seed of the users and the items.")
    users: int = Field(1000, ge=1, le=20_000)
    returning: float = Field(1, ge=0, le=1, description="The share of users who have a history.")
    items: int = Field(200, ge=2, le=5000)
    topics: int = Field(8, ge=1, le=100)
    dimensions: int = Field(8, ge=2, le=MOST_DIMENSIONS)
    scatter: float = Field(0.5, ge=0, description="How far items and users lie from their topics.")
    quality: float = Field(0.7, ge=0, description="The spread of what all users agree on.")
    taste: float = Field(0.7, ge=0, description="The spread of what they do not.")
    generosity: float = Field(0, ge=0, description="The spread of users' own levels of feedback.")
    mood: float = Field(0, ge=0, le=1, description="The share of taste that is new each session.")
    drift: float = Field(0, ge=0, le=1, description="The share of it that is new at each step.")
    browsing: int = Field(0, ge=0, le=MOST_BROWSED, description="Own choices as a session opens.")

    feedback: Literal["click", "rating", "watch", "autoplay"] = "click"
    rate: float = Field(0.2, gt=0, lt=1, description="The mean liking of a logged row.")
    tail: float = Field(1, ge=0, le=2, description="The spread of the log of watch time.")
    slate: int = Field(1, ge=1, le=LARGEST_SLATE)
    position_bias: float = Field(0, ge=0, description="Position p is looked at with p ** -this.")
    cascade: bool = Field(False, description="Whether a user stops at the first row they take.")
    cap: int = Field(60, ge=1, le=1000, description="The most steps of a session.")
    leaving: float = Field(0.05, ge=0, le=1, description="The base chance of leaving at a step.")

    by_takes: bool = Field(False, description="Whether only what is taken has lasting effects.")
    boredom: float = Field(0, ge=0, description="What a topic loses once the user is sated.")
    monotony: float = Field(0, ge=0, description="What such a topic adds to the log of leaving.")
    tolerance: float = Field(0.5, gt=0, description="The share of recent items that sates them.")
    boredom_power: float = Field(1, ge=1, description="1 for a slope, more for a cliff.")
    boredom_memory: float = Field(5, gt=0, description="Its half-life, in steps.")
    wear: float = Field(0, ge=0, description="What a repeat loses. At 0, a repeat earns nothing.")
    delayed_feedback: float = Field(0, ge=0, description="What full goodwill adds to every item.")
    delayed_leaving: float = Field(0, ge=0, description="What it takes from the log of leaving.")
    goodwill_memory: float = Field(10, gt=0, description="Its half-life, in steps.")
    merits: Literal["graded", "few-harm", "few-help"] = "graded"
    conflict: float = Field(0, ge=-1, le=1, description="Correlation of appeal with harm and cost.")
    by_topic: float = Field(0, ge=0, le=1, description="The share of those that a topic shares.")
    budget: float = Field(0, ge=0, description="A session's time, in mean steps; 0 for no limit.")
    time_cost: float = Field(0, ge=0, description="The spread of the log of items' time costs.")
    influence: float = Field(0, ge=0, le=1, description="How far taste moves to an item at a step.")
    impatience: float = Field(0, ge=0, description="What poor picks add to the log of leaving.")

    knows_quality: float = Field(1, ge=0, description="The logger's weight on quality.")
    knows_taste: float = Field(1, ge=0, description="Its weight on the user's taste.")
    knows_state: bool = Field(False, description="Whether it sees mood, drift and boredom too.")
    prejudice: float = Field(0.5, ge=0, description="The spread of its fixed errors about items.")
    sharpness: float = Field(1, ge=0, le=10, description="The inverse temperature of its softmax.")
    explores: float = Field(0, ge=0, le=1, description="The share of its picks that are uniform.")
    propensities: bool = Field(True, description="Whether its log has them. No slates' log does.")

    @model_validator(mode="after")
    def _has_enough_items(self) -> Self:
        if self.items < (least := self.cap * self.slate + self.browsing):
            raise ValueError(f"a session can use {least} items, so raise items or lower cap")
        return self

    @property
    def lasting(self) -> tuple[str, ...]:
        """The lasting effects that are on."""
        return tuple(name for name in (*LASTING, "wear") if getattr(self, name))


def draw_config(seed: int) -> RandomConfig:
    """Each part has its own stream, so that a change to one leaves the others' draws alone."""
    feedback = _draw_feedback(np.random.default_rng([seed, 11]))
    slate, rng = feedback["slate"], np.random.default_rng([seed, 12])
    length = _log_uniform(rng, 10, 60) if slate == 1 else _log_uniform(rng, 6, 25)
    session = _draw_session(np.random.default_rng([seed, 13]), length, feedback)
    values = (
        feedback
        | session
        | _draw_population(rng, length * slate, session["cap"] * slate)
        | _draw_logger(np.random.default_rng([seed, 14]))
    )
    rounded = {name: float(f"{x:.3g}") for name, x in values.items() if isinstance(x, float)}
    return RandomConfig.parse(values | rounded | {"population": seed})


def _draw_feedback(rng: np.random.Generator) -> dict[str, Any]:
    kind = str(rng.choice(["click", "rating", "watch", "autoplay"], p=[0.45, 0.2, 0.25, 0.1]))
    in_slates = kind in ("click", "watch") and rng.random() < 0.5
    slate = int(rng.integers(2, 7)) if in_slates else 1
    rates = {
        "click": _log_uniform(rng, 0.01, 0.5 / slate),
        "rating": rng.uniform(0.45, 0.7),
        "watch": _log_uniform(rng, 0.15, 0.6) / slate,
        "autoplay": rng.uniform(0.2, 0.5),
    }
    return {
        "feedback": kind,
        "rate": rates[kind],
        "tail": rng.uniform(0.6, 1.4),
        "slate": slate,
        "position_bias": rng.uniform(0, 1) * in_slates,
        "cascade": in_slates and rng.random() < 0.4,
    }


def _draw_session(
    rng: np.random.Generator, length: float, feedback: dict[str, Any]
) -> dict[str, Any]:
    """How a session ends, and what in it lasts."""
    sizes = {
        "boredom": rng.uniform(1, 4),
        "monotony": rng.uniform(1, 2.5),
        "delayed_feedback": rng.uniform(0.7, 2),
        "delayed_leaving": rng.uniform(0.6, 1.5),
        "time_cost": rng.uniform(0.4, 0.9),
        "influence": _log_uniform(rng, 0.02, 0.15),
        "impatience": rng.uniform(0.3, 1),
    }
    count = rng.choice(4, p=[0.3, 0.3, 0.25, 0.15])
    names = rng.choice([*LASTING], count, replace=False, p=[*LASTING.values()])
    effects = {str(name): sizes[name] for name in names}
    timed = "time_cost" in effects
    leaves = bool(effects.keys() & {"monotony", "delayed_leaving", "impatience"})
    leaves |= not timed and rng.random() < 0.6
    # Effects that came only with rare clicks would be too small to matter.
    often_taken = feedback["rate"] * feedback["slate"] > 0.2
    can_skip = feedback["feedback"] in ("click", "watch")
    return effects | {
        "cap": round(length * (3 if leaves or timed else 1)),
        "leaving": leaves / length / (1 + timed),
        "budget": timed * length * (1 + leaves / 2),
        "by_takes": bool(can_skip and often_taken and rng.random() < 0.7),
        "tolerance": rng.uniform(0.25, 0.6),
        "boredom_power": float(rng.choice([1, 2, 6])),
        "boredom_memory": _log_uniform(rng, 2, 10),
        "wear": rng.uniform(0.5, 2) * bool(effects and rng.random() < 0.25),
        "goodwill_memory": _log_uniform(rng, 2, length / 2),
        "merits": str(rng.choice(["graded", "few-harm", "few-help"])),
        "conflict": rng.uniform(-0.2, 0.9),
        "by_topic": rng.uniform(0, 1),
    }


def _draw_population(rng: np.random.Generator, usual_rows: float, most_rows: int) -> dict[str, Any]:
    spread, personal = rng.uniform(0.8, 1.6), rng.uniform(0.1, 0.9)
    sessions_each = _log_uniform(rng, 3, 20)
    return {
        "users": int(np.clip(_USUAL_LOG / usual_rows / sessions_each, 200, 4000)),
        "returning": float(rng.choice([0, rng.uniform(0.3, 0.8), 1], p=[0.3, 0.35, 0.35])),
        "items": max(round(_log_uniform(rng, 80, 800)), 2 * most_rows),
        "topics": int(rng.integers(4, 21)),
        "dimensions": int(rng.integers(4, 17)),
        "scatter": rng.uniform(0.1, 1),
        "quality": spread * (1 - personal) ** 0.5,
        "taste": spread * personal**0.5,
        "generosity": rng.uniform(0, 0.7),
        "mood": rng.uniform(0.1, 0.7) * (rng.random() < 0.5),
        "drift": _log_uniform(rng, 0.005, 0.05) * (rng.random() < 0.3),
        "browsing": int(rng.integers(1, 5)) * (rng.random() < 0.3),
    }


def _draw_logger(rng: np.random.Generator) -> dict[str, Any]:
    explores = rng.choice([0, rng.uniform(0.05, 0.5), 1], p=[0.35, 0.55, 0.1])
    return {
        "knows_quality": rng.uniform(0, 1),
        "knows_taste": rng.uniform(0.3, 1) * (rng.random() < 0.75),
        "knows_state": rng.random() < 0.5,
        "prejudice": rng.uniform(0.1, 0.7),
        "sharpness": _log_uniform(rng, 0.8, 4),
        "explores": float(explores),
        "propensities": rng.random() < 0.6,
    }


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())
