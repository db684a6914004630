"""Explanations with raw ids and titles."""

import numpy as np
import polars as pl

from longplay.errors import LongplayError
from longplay.explanations.events import leave_out
from longplay.explanations.results import EventEffect, Explanation, FeatureEffect, TagEffect
from longplay.explanations.sentences import about_pick, about_rating
from longplay.explanations.shares import grouped_shares, rating_shares
from longplay.mdp.histories import Histories
from longplay.mdp.policy import Domain, Policy, SplitsValue
from longplay.ratings.encoder import RatingLog
from longplay.ratings.events import RatingModel, Scale
from longplay.selection.choices import Choices
from longplay.selection.selector import Selector


def explain_pick(
    policy: Policy,
    domain: Domain,
    user: str,
    seen: Histories,
    item: int | None,
    selector: Selector,
    choices: Choices,
    key: np.ndarray,
) -> Explanation:
    """For `item`, or else for the top pick. `seen` and `choices` have one row."""
    state, info = policy.start(seen), domain.items
    scores = policy.scores(state)
    item = int(selector.top(scores, choices, 1, key)[0, 0]) if item is None else item
    if item < 0:
        raise none_left(user)
    open_scores, earlier = scores[0, ~choices.barred[0]], seen.feedback[seen.item == item]
    effects = leave_out(policy, seen, item, scores[0], choices.barred[0], info)
    order = np.argsort(-effects.by_event, kind="stable")
    places, graded = effects.events[order], domain.rules.feedback.kind != "none"
    ids = domain.item_ids.gather(seen.item[places])
    titles = info.titles_of(seen.item[places])
    by_context = zip(domain.rules.context_features, effects.by_context, strict=False)
    found = Explanation(
        user=user,
        item=domain.item_ids[item],
        title=info.titles_of(np.array([item]))[0],
        score=scores[0, item],
        rank=None if choices.barred[0, item] else 1 + (open_scores > scores[0, item]).sum(),
        choices=len(open_scores),
        had=len(earlier) > 0,
        feedback=earlier[-1] if len(earlier) and graded else None,
        because=[
            EventEffect(
                item=raw,
                title=title,
                feedback=seen.feedback[place] if graded else None,
                ago=len(seen.item) - place,
                ignored=domain.rules.feedback.ignored(seen.feedback[place]),
                effect=effect,
            )
            for raw, title, place, effect in zip(
                ids, titles, places, effects.by_event[order], strict=True
            )
        ],
        tags=_tags(dict(zip(effects.labels.tolist(), effects.by_label, strict=True)), info.names),
        features=_features({f.name: effect for f, effect in by_context if effect}),
        ignores_history=effects.ignores_history,
    )
    if isinstance(policy, SplitsValue):
        now, later = policy.value_parts(state, np.array([item]))
        found.now, found.later = float(now[0]), float(later[0])
    found.sentence = about_pick(found)
    return found


def explain_rating(
    model: RatingModel, scale: Scale, rating_log: RatingLog, user: str, item: str
) -> Explanation:
    rating_log, pairs, _ = rating_log.meet(pl.DataFrame({"user": [user], "item": [item]}))
    new = {"user": [rating_log.users.unused("new")], "item": [rating_log.items.unused("new")]}
    rating_log = rating_log.meet(pl.DataFrame(new))[0]
    base, features, labels = rating_shares(model, scale, rating_log.data(), pairs)
    titles = rating_log.labels.titles.filter(item=item)["title"]
    events = rating_log.events
    by_user, of_item = events.user == pairs.user[0], events.item == pairs.item[0]
    earlier = events.rating[by_user & of_item]
    found = Explanation(
        user=user,
        item=item,
        title=titles[0] if len(titles) else None,
        score=base + sum(features.values()) + sum(labels.values()),
        base=base,
        had=len(earlier) > 0,
        feedback=earlier[-1] if len(earlier) else None,
        features=_features(features),
        groups=_features(grouped_shares(features)),
        tags=_tags(labels, rating_log.labels.names.ids),
    )
    unknown = ["user"] * (not by_user.any()) + ["item"] * (not of_item.any())
    found.sentence = about_rating(found, unknown)
    return found


def none_left(user: str) -> LongplayError:
    return LongplayError(f"No item is left to show {user!r}. Name one with --item.")


def _features(effects: dict[str, float]) -> list[FeatureEffect]:
    order = sorted(effects, key=lambda name: -effects[name])
    return [FeatureEffect(feature=name, effect=effects[name]) for name in order]


def _tags(effects: dict[int, float], names: pl.Series) -> list[TagEffect]:
    """A label is named `column: value`. Tags and genres go by their value alone."""
    order = sorted(effects, key=lambda label: -effects[label])
    return [TagEffect(tag=plain_label(names[label]), effect=effects[label]) for label in order]


def plain_label(name: str) -> str:
    """
    >>> plain_label("genres: drama"), plain_label("decade: 1990")
    ('drama', 'decade: 1990')
    """
    column, _, value = name.partition(": ")
    return value if column.lower().rstrip("s") in ("tag", "genre", "column 3") else name
