"""Users' attributes and a request's context, as small whole numbers. 0 is unknown."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from longplay.datasets.columns.cells import loose_numbers
from longplay.errors import LongplayError
from longplay.settings import Settings

MOST_FEATURES = 200
_MOST_VALUES, _MOST_NUMBERS, _BINS = 2000, 32, 12
_EMAIL_ADDRESS = r"[^@\s]@[^@\s]+\.\w\w"
_LEAST_SHARED = 0.2  # of an attribute's values. With fewer shared, it only tells users apart.


class ContextFeature(Settings):
    """One attribute (`user:NAME`) or one column of context (`context:NAME`)."""

    column: str
    #: Of a categorical one: its values. Of a numeric one: the bounds between its bins.
    values: tuple[str, ...] = ()
    edges: tuple[float, ...] | None = None

    @classmethod
    def of(cls, text: pl.Series) -> ContextFeature:
        """
        >>> age = ContextFeature.of(pl.Series("user:age", ["20", "30", "20"]))
        >>> age.codes(pl.Series(["99", None, "1"]))
        array([2, 0, 1], dtype=int16)
        """
        numbers = loose_numbers(text).drop_nulls()
        if len(numbers) <= 0.9 * text.count():  # a few words among numbers mean "unknown"
            feature, given = cls(column=text.name), _folded(text).drop_nulls()
            identifies = given.is_duplicated().sum() < _LEAST_SHARED * len(given)
            return feature if feature.of_user and identifies else feature.extended(text)
        levels = numbers.unique().sort().to_numpy()
        # Whole numbers may be codes, whose neighbours have nothing in common.
        coded = not (levels % 1).any() and len(levels) <= min(len(numbers) / 50, _MOST_VALUES)
        if len(levels) > _MOST_NUMBERS and not coded:
            shares = (np.arange(_BINS) + 0.5) / _BINS
            levels = np.unique([levels[0], *np.quantile(numbers.to_numpy(), shares), levels[-1]])
        return cls(column=text.name, edges=tuple((levels[1:] + levels[:-1]) / 2))

    @property
    def name(self) -> str:
        return self.column.partition(":")[2]

    @property
    def of_user(self) -> bool:
        return self.column.startswith("user:")

    @property
    def size(self) -> int:
        return 1 + (len(self.values) if self.edges is None else len(self.edges) + 1)

    def extended(self, text: pl.Series) -> ContextFeature:
        """With the commonest new values after its own. One that occurs once teaches nothing.

        The values are saved with the model, so an e-mail address is never one of them.
        """
        if self.edges is not None:
            return self
        counts = _folded(text).drop_nulls().alias("value").value_counts(name="n")
        value = pl.col("value")
        counts = counts.filter(
            pl.col("n") > 1, ~value.is_in(list(self.values)), ~value.str.contains(_EMAIL_ADDRESS)
        )
        new = counts.sort(["n", "value"], descending=[True, False])["value"]
        return self.model_copy(update={"values": (*self.values, *new)[:_MOST_VALUES]})

    def codes(self, text: pl.Series) -> np.ndarray:
        if self.edges is None:
            places = _folded(text).cast(pl.Enum(self.values), strict=False).to_physical()
            return (places.cast(pl.Int16) + 1).fill_null(0).to_numpy()
        numbers = loose_numbers(text).to_numpy()
        codes = np.where(np.isnan(numbers), 0, np.searchsorted(self.edges, numbers) + 1)
        return codes.astype(np.int16)

    @lru_cache(10_000)  # noqa: B019
    def code(self, text: str) -> int:
        return self.codes(pl.Series([text]))[0]


def find_context_features(
    events: pl.DataFrame, attributes: pl.DataFrame | None, earlier: Sequence[ContextFeature] = ()
) -> tuple[ContextFeature, ...]:
    """From the training events, and from those users who have one. `earlier` keep their codes."""
    columns = {each.name: each for each in events if each.name.startswith("context:")}
    if attributes is not None:
        trained = attributes.filter(pl.col("user").is_in(events["user"].unique().implode()))
        columns |= {each.name: each for each in trained.drop("user")}
    kept = [f.extended(columns.pop(f.column)) if f.column in columns else f for f in earlier]
    new = map(ContextFeature.of, columns.values())
    features = *kept, *(feature for feature in new if feature.size > 1)
    if len(features) > MOST_FEATURES:
        raise LongplayError(
            f"--users and --context have {len(features):,} columns, and the limit is {MOST_FEATURES}."
        )
    return features


def readable(attributes: pl.DataFrame, features: Sequence[ContextFeature]) -> pl.DataFrame:
    """The users' ids, and only those of their values that these features have a code for."""
    cells = (
        attributes[feature.column].set(
            pl.Series(feature.codes(attributes[feature.column]) == 0), None
        )
        for feature in features
        if feature.column in attributes and feature.size > 1
    )
    return attributes.select("user", *cells)


def coded(
    features: Sequence[ContextFeature], rows: pl.DataFrame, attributes: pl.DataFrame | None
) -> np.ndarray:
    """(rows, features), from the rows' own columns, or else from their users' attributes."""
    codes = np.zeros((len(rows), len(features)), np.int16)
    if attributes is not None:
        users = rows.select("user").join(
            attributes.select("user").with_row_index(), "user", "left", maintain_order="left"
        )
        known = users["index"].is_not_null().to_numpy()
        wanted, again = np.unique(users["index"].drop_nulls().to_numpy(), return_inverse=True)
    for column, feature in zip(codes.T, features, strict=True):
        if attributes is not None and feature.column in attributes:
            column[known] = feature.codes(attributes[feature.column].gather(wanted))[again]
        if feature.column in rows:
            given = rows[feature.column]
            np.copyto(column, feature.codes(given), where=given.is_not_null().to_numpy())
    return codes


def with_codes(
    events: pl.DataFrame, features: Sequence[ContextFeature], attributes: pl.DataFrame | None
) -> pl.DataFrame:
    """The events, with the column `codes`, an array of features, in place of their raw context."""
    if not features:
        return events
    plain = events.drop(pl.selectors.starts_with("context:"))
    return plain.with_columns(codes=pl.Series(coded(features, events, attributes)))


def _folded(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.to_lowercase()
