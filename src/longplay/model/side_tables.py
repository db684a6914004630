"""A fitted model with a newer table of items or of users, and no new events."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from longplay.datasets.attributes import updated
from longplay.datasets.catalogue import Catalogue, read_catalogue
from longplay.datasets.ids import IdMap
from longplay.datasets.item_columns import with_rows
from longplay.datasets.labels import Labels
from longplay.datasets.log import Log
from longplay.datasets.splits import TRAIN
from longplay.datasets.vector_columns import with_vectors
from longplay.errors import LongplayError, logger
from longplay.mdp.context import find_context_features, readable
from longplay.mdp.dataset import Dataset
from longplay.mdp.fit import FitOptions
from longplay.mdp.policy import Domain, Saved
from longplay.model.predictor import Predictor
from longplay.model.recipes import recipe_of
from longplay.model.recommender import Recommender
from longplay.policies.names import NEXT_ITEM_MODELS
from longplay.ratings.names import RATING_MODELS

_RAREST = 0.2  # of the items with events: unless ids were hidden, a new item starts from their mean
_DESCRIBING = "by_label", "by_word", "by_vector"


def recommender_with_items(
    earlier: Recommender, given: Catalogue, options: FitOptions
) -> Recommender:
    """A network keeps its weights. Any other model is fitted again if there are new items."""
    card, events, old = earlier.card, earlier.events, earlier.domain
    # The model's items keep their indices. Those that it only stores events of must come last.
    known = IdMap(old.item_ids).extended(given.titles["item"])
    items = known.extended(events.items.ids)
    events = replace(events, items=items, item=items.indices(events.items.ids)[events.item])
    info = old.items.updated(known, old.n_items, merged_catalogue(earlier, given) or given)
    domain = Domain.of(events, len(known), card.n_users, card.rules, info)
    _note_undescribed(domain, old)
    recipe = recipe_of(card, NEXT_ITEM_MODELS)
    # A user's own class may have learned from the features that have changed.
    stands = (
        len(known) == old.n_items and isinstance(earlier.policy, Saved) and ":" not in card.model
    )
    if not stands and not hasattr(earlier.policy, "go_on_from"):
        model = Recommender.fit(recipe, Dataset(events, domain), card.origin, options)
        return replace(model, attributes=earlier.attributes, retired=earlier.retired)
    policy = recipe.build(domain, card.seed, options.device)
    policy.load_arrays(_grown_weights(earlier, policy))
    card = card.model_copy(update={"n_items": len(known)})
    return replace(earlier, card=card, policy=policy, events=events, domain=domain).indexed()


def with_users(earlier: Recommender, given: pl.DataFrame) -> Recommender:
    """With the newer values of the attributes that it reads."""
    features = earlier.card.rules.context_features
    names = {feature.column for feature in features if feature.of_user}
    found = {feature.column for feature in find_context_features(given.select("user"), given)}
    if found - names or not names & set(given.columns):
        have = ", ".join(feature.name for feature in features if feature.of_user) or "none"
        raise LongplayError(
            f"--from keeps a model's attributes ({have}). To change them, train afresh."
        )
    attributes = updated(earlier.attributes, given)
    assert attributes is not None
    return replace(earlier, attributes=readable(attributes, features))


def merged_catalogue(earlier: Recommender, given: Catalogue | None) -> Catalogue | None:
    """The model's own titles and labels, changed where `given` says otherwise."""
    ids, info = earlier.domain.item_ids, earlier.domain.items
    if not len(info.titles) and not info.is_described:
        return given
    item, slot = np.nonzero(info.weights)
    titles = {"item": ids, "title": info.titles if len(info.titles) else None}
    features = {"item": ids.gather(item), "name": info.names.gather(info.labels[item, slot])}
    own = Catalogue(pl.DataFrame(titles).cast(pl.String), pl.DataFrame(features), info.cells)
    own = info.text.kept_in(own)
    return own if given is None else _merged(own, given)


def _merged(older: Catalogue, newer: Catalogue) -> Catalogue:
    """What the newer table has no column for, such as an item's tags, stays as it was."""
    cells, model = with_rows(older.cells, newer.cells), newer.text_model or older.text_model
    if newer.text_model and older.text_model:
        model = newer.text_model.in_place_of(older.text_model)
    vectors = with_vectors(older.vectors, newer.vectors)
    if len(older.cells) and len(newer.cells) and cells.shape != newer.cells.shape:
        newer = read_catalogue(cells, "item")  # what is a feature depends on all the rows
    column = pl.col("name").str.split(": ").list.first()
    columns = newer.features.select(column).to_series().unique().implode()
    replaced = pl.col("item").is_in(newer.titles["item"].implode()) & column.is_in(columns)
    return Catalogue(
        older.titles.update(newer.titles, on="item", how="full"),
        pl.concat([newer.features, older.features.filter(~replaced)]),
        cells,
        vectors,
        older.tags,
        model,
    )


def _note_undescribed(domain: Domain, old: Domain) -> None:
    info = domain.items
    familiar = ((info.labels < len(old.items.names)) & (info.weights > 0)).any(1)
    familiar |= info.text.described
    if len(bare := np.flatnonzero(~familiar[old.n_items :])):
        logger.warning(
            f"{len(bare):,} new items, such as {domain.item_ids[old.n_items + int(bare[0])]!r}, have "
            "no feature or word that the model knows. A value counts only if two rows of the table "
            "have it, so give the whole table."
        )


def _grown_weights(earlier: Recommender, policy: Any) -> dict[str, np.ndarray]:
    """The network's weights in `policy`'s shapes. A new label adds nothing until it is learned."""
    network: Any = earlier.policy
    old, events, n_items = network.to_arrays(), earlier.events, earlier.card.n_items
    counts = np.bincount(events.item[events.part == TRAIN])
    rare = np.flatnonzero(counts <= np.quantile(counts, _RAREST))
    grown, described = dict(old), any(old[name].any() for name in old if name.endswith(_DESCRIBING))
    as_hidden = described and earlier.card.settings.get("hidden_ids")
    for name, weight in policy.to_arrays().items():
        describes = name.endswith(_DESCRIBING)
        own = old.get(name, weight[:0] if describes else weight)
        if own.shape == weight.shape:
            grown[name] = own
            continue
        if describes:
            row = np.zeros_like(weight[0])
        elif own.shape == (n_items, *weight.shape[1:]):
            row = own[rare].mean(0).astype(own.dtype)
            row = np.zeros_like(row) if as_hidden and own.dtype.kind == "f" else row
        else:
            raise LongplayError(
                f"{earlier.card.model} cannot take new items without training, since its weight "
                f"{name} does not have one row for each item. Give a log too."
            )
        grown[name] = np.concatenate([own, np.repeat(row[None], len(weight) - len(own), 0)])
    return grown


def predictor_with_items(earlier: Predictor, given: Catalogue, options: FitOptions) -> Predictor:
    given.refuse_text_model()
    rating_log, labels = earlier.rating_log, earlier.rating_log.labels
    rows = labels.rows.with_columns(name=labels.names.ids.gather(labels.rows["label"]))
    is_feature = pl.col("label") < labels.n_features
    own = Catalogue(labels.titles, rows.filter(is_feature)["item", "name"], labels.cells)
    catalogue = _merged(own, given)
    tags = rows.filter(~is_feature).with_columns(tag=pl.col("name").str.strip_prefix("tag: "))
    times = pl.DataFrame(schema={"time": pl.Int64} if rating_log.timed else {})
    labels = Labels.of(Log(times, catalogue=catalogue, tags=tags), None, len(labels.names))
    rating_log = replace(
        rating_log, labels=labels, items=rating_log.items.extended(given.titles["item"])
    )
    return Predictor.fit(
        recipe_of(earlier.card, RATING_MODELS), rating_log, earlier.card.origin, options
    )
