"""Go on from a fitted model with newer events, users and items."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from longplay.datasets.attributes import updated
from longplay.datasets.columns.scales import just_above
from longplay.datasets.log import Log
from longplay.datasets.splits import TRAIN, unsplit
from longplay.errors import LongplayError, logger
from longplay.mdp.context import find_context_features, with_codes
from longplay.mdp.dataset import Dataset
from longplay.mdp.events import Events
from longplay.mdp.fit import FitOptions
from longplay.mdp.provenance import decide_provenance
from longplay.mdp.rules import Rules, RuleSettings
from longplay.model import corrections
from longplay.model.card import Origin
from longplay.model.event_merge import NEW, stacked
from longplay.model.predictor import Predictor
from longplay.model.recipes import recipe_of
from longplay.model.recommender import Recommender
from longplay.model.side_tables import merged_catalogue
from longplay.policies.names import NEXT_ITEM_MODELS
from longplay.ratings.encoder import RatingLog
from longplay.ratings.names import RATING_MODELS

_SHARE = 0.15  # of the updates of the last fit from scratch
_MOST_TURNS = 20


def continue_recommender(
    earlier: Recommender, log: Log, steps: int | None, options: FitOptions
) -> Recommender:
    """A network makes `steps` more updates. Any other model is fitted anew on all the events."""
    earlier = corrections.recommender_without(earlier, log.forgotten)
    rules, attributes = earlier.card.rules, updated(earlier.attributes, log.attributes)
    features = find_context_features(log.events, attributes, rules.context_features)
    if len(features) > len(rules.context_features) or tuple(log.reading.goal) != rules.goal:
        raise LongplayError(
            "--from keeps a model's attributes, context and goal. To change them, train afresh."
        )
    frame = _joined(earlier, replace(log, events=with_codes(log.events, features, attributes)))
    afresh = (earlier.events.feedback == 1).all() and (frame["feedback"] <= 0).any()
    if afresh:
        frame = _with_first_ignored_rows(frame, earlier)
    whole = replace(
        log,
        events=frame.drop("part"),
        columns=_columns(earlier.card.origin, log),
        catalogue=merged_catalogue(earlier, log.catalogue),
        attributes=attributes,
        user_is=earlier.card.origin.user_is,
        zero_is_ignored=log.zero_is_ignored or rules.feedback.zero_is_ignored,
    )
    if rules.feedback.kind == "none" and not afresh:
        whole = replace(whole, events=whole.events.drop("feedback"))
    given = RuleSettings(
        episode=rules.episode, repeats=rules.repeats, recommended=rules.recommended_setting
    )
    split = unsplit(whole)
    dataset, origin = Dataset.of(split, given, features=features), Origin.of(split)
    recipe = recipe_of(earlier.card, NEXT_ITEM_MODELS)
    if afresh:
        model = Recommender.fit(recipe, dataset, origin, options)
        return replace(model, retired=earlier.retired)
    # The weights have learned to read feedback on the old scale.
    feedback = rules.feedback.model_copy(update={"zero_is_ignored": whole.zero_is_ignored})
    is_first_traffic = log.traffic and not rules.feedback.zero_is_ignored
    if is_first_traffic and origin.weighs_events and feedback.threshold is None:
        # Beside purchases a view was not liked. Beside picks that were passed over, it is.
        feedback = feedback.model_copy(update={"least_liked": just_above(0)})
    # Recommendations that it holds are still there, whatever the newer events look like.
    provenance = (rules if rules.recommended else dataset.domain.rules).provenance
    dataset = dataset.with_rules(
        dataset.domain.rules.with_provenance(provenance), feedback=feedback
    )

    turns = _turns(dataset.events.users.indices(frame["user"]), (frame["part"] != TRAIN).to_numpy())
    updates = earlier.card.fit.updates

    def prime(policy: Any) -> None:
        if hasattr(policy, "go_on_from"):
            policy.go_on_from(earlier.policy, steps or max(round(_SHARE * updates), 1), turns)

    model = Recommender.fit(recipe, dataset, origin, options, prime)
    model.card.fit.updates = updates
    return replace(model, retired=earlier.retired)


def nothing_new(origin: Origin) -> Log:
    """A log like a model's own, with no events."""
    schema = {"user": pl.String, "item": pl.String, "feedback": pl.Float64, "time": pl.Int64}
    events = pl.DataFrame(schema=schema)
    return Log(events, origin.columns, reading=origin.reading, user_is=origin.user_is)


def _columns(origin: Origin, log: Log) -> dict[str, str]:
    """The server's names for its columns say nothing of the user's own files."""
    return log.columns | origin.columns if log.traffic else origin.columns | log.columns


def _turns(users: np.ndarray, new: np.ndarray) -> np.ndarray:
    """How often to read each user: new events about as much as the old, which must not be lost."""
    more = min((~new).sum() / max(new.sum(), 1), _MOST_TURNS)
    return (1 + more * np.bincount(users, new) / np.bincount(users)).round().astype(int)


def _with_first_ignored_rows(frame: pl.DataFrame, earlier: Recommender) -> pl.DataFrame:
    """As clicks. The stored events lack their own ignored rows, so they say nothing of click rates."""
    logger.warning(
        "The model has seen only what was taken, and this log has ignored rows too. So it is fitted "
        "afresh on both, as clicks."
    )
    frame = frame.with_columns(feedback=(pl.col("feedback") > 0).cast(pl.Float64))
    if earlier.events.propensity is not None:
        return frame
    shown = pl.col("recommended").fill_null(True) if "recommended" in frame else pl.lit(True)
    return frame.with_columns(recommended=shown & (pl.col("part") == NEW))


def continue_predictor(
    earlier: Predictor, log: Log, steps: int | None, options: FitOptions
) -> Predictor:
    """It is fitted anew. Any items or tags that come with the log take the place of the model's."""
    log, held = corrections.real_ratings(log), earlier.rating_log
    held = corrections.without_corrected(corrections.ratings_without(held, log.forgotten), log)
    earlier = replace(earlier, rating_log=held)
    rating_log, events, _ = held.meet(log.events.filter(~earlier.holds(log)))
    rating_log = rating_log.holding(events)
    if log.catalogue or log.tags is not None:
        given = RatingLog.of(log)
        rating_log = replace(
            rating_log, labels=given.labels, items=rating_log.items.extended(given.items.ids)
        )
    sizes = dict.fromkeys(["trained_events", "stored_events"], len(rating_log.events))
    origin = Origin.of(unsplit(log)) if len(log) else earlier.card.origin
    origin = origin.model_copy(update=sizes | {"columns": _columns(earlier.card.origin, log)})
    return Predictor.fit(recipe_of(earlier.card, RATING_MODELS), rating_log, origin, options)


def _joined(earlier: Recommender, log: Log) -> pl.DataFrame:
    """The stored events and the log's others, in time order."""
    events, origin, new = earlier.events, earlier.card.origin, log.events
    stored = events.decode(np.arange(len(events.users)), earlier.card.rules.goal)
    stored = corrections.with_later_feedback(stored, earlier, log)
    clicks = earlier.card.rules.feedback.kind == "click"
    if clicks and events.own is not None and "feedback" not in new:  # more of users' own choices
        new = new.with_columns(feedback=1.0, recommended=False)
    for role in ("feedback", "time"):
        if role in origin.columns and role not in new:
            raise LongplayError(f"{log.name} has no {role} column, as the model's own log had.")
    if (held := earlier.users.hold(log)).any():
        logger.warning(f"{held.sum():,} events that the model already holds are not added again.")
        new = new.filter(~held)
    if not earlier.users.shared_with(log):  # these ids only look like the stored ones
        new = new.with_columns(user=pl.col("user") + f" ({origin.stored_events})")
    return stacked(*_with_own_choices_marked(stored, new, earlier.card.rules))


def _with_own_choices_marked(
    stored: pl.DataFrame, new: pl.DataFrame, rules: Rules
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Where own choices meet recommendations, a row with no mark would pass for a recommendation."""
    if not len(new) or rules.recommended_basis == "set":
        return stored, new
    events = Events.encode(new, np.full(len(new), NEW, np.uint8))
    newer = decide_provenance(events, rules.feedback, "auto")
    if "recommended" not in stored:
        if not rules.recommended and newer.basis == "recorded":
            stored = stored.with_columns(recommended=False)
    elif not newer.recommended and not rules.feedback.ignored(events.feedback).any():
        new = new.with_columns(recommended=False)
    return stored, new
