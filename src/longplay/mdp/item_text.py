"""Items' titles, descriptions and tags as words and as vectors, beside any vectors of their own."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from longplay.datasets.catalogue import PLACEHOLDERS, Catalogue
from longplay.datasets.item_columns import (
    SEPARATOR,
    no_columns,
    pack_columns,
    typed,
    unpack_columns,
)
from longplay.datasets.text_model import TextModel
from longplay.mdp.words import Vocabulary
from longplay.storage.model_file import Arrays, pack_text, unpack_text

_MOST_TAGS = 32  # in an item's text
_MOST_EMBEDDED = 16  # words of an item
_SAMPLED = 1000  # cells that decide whether a column is text
_ADDRESS = r"\S+://\S*|\S+@\S+\.\S+|<[^>]*>"  # or markup
_ENCODED = "<text model>"  # the column of the text model's vectors


@dataclass(frozen=True)
class ItemText:
    """Each array and frame has a row for each item, or else is empty."""

    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    #: `Vocabulary.bags` of the texts.
    words: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.int32))
    weights: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    #: `item`, its `tags` joined by commas, and for a text model its whole `text`.
    texts: pl.DataFrame = field(default_factory=no_columns)
    #: `item`, and columns of vectors: the item table's, and the text model's.
    vectors: pl.DataFrame = field(default_factory=no_columns)
    #: The text model's name or folder.
    model: str | None = None

    @classmethod
    def of(
        cls,
        ids: pl.Series,
        catalogue: Catalogue | None,
        tags: pl.DataFrame | None = None,
        vocabulary: Vocabulary | None = None,
    ) -> ItemText:
        """`tags` are those that may be known. By default the vocabulary is these texts' own."""
        if catalogue is None and tags is None:
            return cls()
        catalogue = catalogue or Catalogue.blank()
        items = ids.to_frame("item")
        said = catalogue.tags if tags is None else _with_tags(catalogue.tags, tags)
        texts = _aligned(_aligned(items, _table_text(catalogue)), said)
        whole = pl.concat_str("text", "tags", separator=". ", ignore_nulls=True)
        texts = texts.with_columns(text=whole)
        vocabulary = vocabulary or Vocabulary.of(texts["text"])
        vectors, model = _aligned(items, catalogue.vectors), catalogue.text_model
        if model:
            vectors = vectors.with_columns(model.vectors(texts["text"]).alias(_ENCODED))
        kept = texts if model else texts.drop("text")
        return cls(
            vocabulary,
            *vocabulary.bags(texts["text"]),
            kept,
            vectors,
            model.name if model else None,
        )

    def updated(self, ids: pl.Series, catalogue: Catalogue) -> ItemText:
        """For more or changed items. Words keep their indices and rarities, and no new one counts."""
        vocabulary = self.vocabulary if len(self.vocabulary.words) else None
        new = ItemText.of(ids, catalogue, None, vocabulary)
        order = dict.fromkeys(self.vectors.columns + new.vectors.columns)
        return replace(new, vectors=new.vectors.select(*order))

    def kept_in(self, catalogue: Catalogue) -> Catalogue:
        """With what `of` needs, beside the table's cells, to make this again with no encoding."""
        if self.texts.is_empty():
            return catalogue
        model = None
        if self.model:
            encoded = self.vectors[_ENCODED]
            texts = self.texts["text"].filter(encoded.is_not_null())
            known = dict(zip(texts, encoded.drop_nulls().to_numpy(), strict=True))
            model = TextModel(self.model, known)
        tags, given = self.texts["item", "tags"], self.vectors.drop(_ENCODED, strict=False)
        return replace(catalogue, tags=tags.drop_nulls(), vectors=given, text_model=model)

    @cached_property
    def dimensions(self) -> pl.Series:
        """A name for each column of `dense`."""
        columns = self.vectors.drop("item").schema.items()
        names = [f"{name} {at}" for name, kind in columns for at in np.arange(kind.size)]  # type: ignore[attr-defined]
        return pl.Series(names, dtype=pl.String)

    def dense(self, n_seen: int) -> np.ndarray:
        """(items, dimensions): each column's vectors less their mean, at length 1, side by side.

        The mean is that of the first `n_seen` items, so adding an item moves no other.
        """
        blocks = [np.zeros((len(self.vectors), 0), np.float32)]
        for column in self.vectors.drop("item"):
            given = column.is_not_null().to_numpy()[:, None]
            rows = np.where(given, column.to_numpy(), np.float32(0))
            rows -= given * rows[:n_seen].sum(0) / np.float32(max(given[:n_seen].sum(), 1))
            blocks.append(_unit(rows))
        return np.hstack(blocks)

    def shared_words(self) -> tuple[np.ndarray, np.ndarray]:
        """`words` and `weights`, with only each item's 16 strongest shared words, at length 1."""
        weights = self.weights * (self.words < self.vocabulary.n_shared)
        slots = np.argsort(weights == 0, 1, stable=True)[:, :_MOST_EMBEDDED]
        words, weights = (np.take_along_axis(each, slots, 1) for each in (self.words, weights))
        return words * (weights > 0), _unit(weights)

    @property
    def described(self) -> np.ndarray:
        """Which items have a word or a vector."""
        has = self.vectors.select(pl.all().is_not_null()).drop("item")
        return np.any([self.weights.any(1), *has], axis=0)

    @property
    def describes(self) -> bool:
        return self.words.size > 0 or len(self.dimensions) > 0

    def to_arrays(self) -> Arrays:
        if self.texts.is_empty():
            return {}
        return {
            "vocabulary": pack_text(self.vocabulary.words),
            "rarity": self.vocabulary.rarity,
            "n_shared": np.array([self.vocabulary.n_shared]),
            "words": self.words,
            "weights": self.weights,
            "texts": pack_columns(self.texts),
            "vectors": pack_columns(self.vectors),
            "model": pack_text(pl.Series([self.model], dtype=pl.String)),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> ItemText:
        if not arrays:
            return cls()
        return cls(
            Vocabulary(
                unpack_text(arrays["vocabulary"]), arrays["rarity"], int(arrays["n_shared"][0])
            ),
            arrays["words"],
            arrays["weights"],
            unpack_columns(arrays["texts"]),
            unpack_columns(arrays["vectors"]),
            unpack_text(arrays["model"])[0],
        )


def _table_text(catalogue: Catalogue) -> pl.DataFrame:
    """`item, text`: its title, and then each of its other cells that is written in words."""
    titles = catalogue.titles
    cells = _aligned(titles.select("item"), catalogue.cells).drop("item")
    title = titles["title"].alias("<title>")
    apart = title.str.strip_chars(), titles["item"]
    others = [each for each in cells if _is_prose(each) and not any(map(each.equals, apart))]
    cell = pl.all().str.replace_all(_ADDRESS, " ").str.replace_all(SEPARATOR, ", ", literal=True)
    said = pl.all().str.contains(r"\w") & ~pl.all().is_in(PLACEHOLDERS)
    parts = pl.DataFrame([title, *others]).select(cell.str.strip_chars())
    parts = parts.select(pl.when(said).then(pl.all()))
    text = parts.select(pl.concat_str(pl.all(), separator=". ", ignore_nulls=True)).to_series()
    return titles.select("item", text=text.replace("", None))


def _is_prose(column: pl.Series) -> bool:
    """Whether most cells have a word of letters alone, as numbers, dates and codes do not."""
    cells = column.filter(column != "").head(_SAMPLED)
    worded = cells.str.contains(r"\b\p{L}{2,}\b").sum() > len(cells) / 2
    return worded and typed(cells).dtype == pl.String


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-6)


def _aligned(items: pl.DataFrame, table: pl.DataFrame) -> pl.DataFrame:
    return items.join(table, "item", "left", maintain_order="left")


def _with_tags(earlier: pl.DataFrame, tags: pl.DataFrame) -> pl.DataFrame:
    """`item, tags`: each item's most used tags, and then any earlier ones."""
    used = tags.group_by("item", "tag").agg(pl.col("weight").sum())
    used = used.sort("weight", "tag", descending=[True, False])
    older = earlier.select("item", tag=pl.col("tags").str.split(", ")).explode("tag")
    both = pl.concat([used["item", "tag"], older]).unique(maintain_order=True)
    return both.group_by("item").agg(tags=pl.col("tag").head(_MOST_TAGS).str.join(", "))
