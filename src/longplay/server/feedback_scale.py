"""The feedback that a model takes: the range of its numbers, and what a named event is worth."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from longplay.datasets.columns.cells import as_words
from longplay.datasets.columns.event_names import WORDS, with_weights
from longplay.errors import LongplayError
from longplay.mdp.feedback import Feedback
from longplay.model.card import Card

_HEADROOM = 100  # an amount may be this many times the largest that the model has seen


class Answer(NamedTuple):
    feedback: float
    #: Its name, unless it was sent as a number.
    event: str | None = None


class FeedbackScale:
    def __init__(self, card: Card, kind: str, levels: Sequence[float]) -> None:
        self.kind, values, reading = kind, np.array(levels), card.origin.reading
        rule = Feedback.describe(values, kind, levels[-1]) if card.scale else card.rules.feedback
        if kind == "rating":
            self.low, self.high = float(np.nextafter(rule.foot, np.inf)), max(rule.scale, *levels)
            self.range = f"a rating above {rule.foot:g} and up to {self.high:g}"
        else:
            room = _HEADROOM if kind == "amount" else 1
            self.low, self.high = room * min(levels[0], 0), room * max(levels[-1], 1)
            self.range = f"a number from {self.low:g} to {self.high:g}"
        if kind == "amount" and card.origin.weighs_events:
            usual = WORDS
        else:  # any sign of interest is a click, which counts as the least that is liked
            liked = values[rule.liked(values) & (values > 0)]
            click = float(liked[0]) if len(liked) else max(rule.scale, 1.0)
            usual = {word: click * (weight > 0) for word, weight in WORDS.items()}
        self.words = with_weights(usual, reading.weights | reading.goal)

    def read(self, feedback: float | str) -> Answer:
        """0 is in every range: it is a pick that was passed over."""
        if isinstance(feedback, str):
            if (value := self.words.get(_word(feedback))) is not None:
                return Answer(value, feedback)
            try:
                feedback = float(feedback)
            except ValueError:
                raise LongplayError(
                    f"The event {feedback!r} has no weight. Send a usual name such as click, skip "
                    f"or purchase, one that --weights gave the model, or {self.range}."
                ) from None
        if feedback and not self.low <= feedback <= self.high:
            raise LongplayError(
                f'Feedback of {feedback:g} is off this model\'s scale. Send {self.range}, or "click".'
            )
        return Answer(feedback)

    def combined(self, answers: Sequence[Answer]) -> float:
        """One pick's feedback, from its answers in order.

        A number, or an event that is worth nothing, replaces what came before. Other events add
        up, each worth once. No event changes a rating.
        """
        numbers = [each.feedback for each in answers if each.event is None]
        if self.kind == "rating" and numbers and numbers[-1]:
            return numbers[-1]
        values: set[float] = set()
        for feedback, event in answers:
            values = {feedback} if event is None or feedback <= 0 else values | {feedback}
        return sum(value for value in values if value > 0) or answers[-1].feedback


@lru_cache(1024)
def _word(name: str) -> str:
    return as_words(pl.Series([name]))[0]
