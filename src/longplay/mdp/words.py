"""Texts as their strongest words, by TF-IDF."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from scipy import sparse

from longplay.datasets.catalogue import folded
from longplay.datasets.ids import IdMap

_MOST_WORDS, _MOST_PER_TEXT, _MOST_LETTERS = 100_000, 48, 2000
_MOST_SHARED = 8000
_AT_A_TIME = 50_000  # texts; the vocabulary comes from twice as many
# Chinese and Japanese have no spaces, so there each character is a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_WORD = rf"[{_UNSPACED}]|[\w--[_{_UNSPACED}]]{{2,}}"


@dataclass(frozen=True)
class Vocabulary:
    """The commonest word comes first."""

    words: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    #: Each one's inverse document frequency.
    rarity: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    #: The first this many are in several texts, and so worth an embedding.
    n_shared: int = 0

    @classmethod
    def of(cls, texts: pl.Series) -> Vocabulary:
        texts = texts.gather_every(1 + len(texts) // (2 * _AT_A_TIME))
        counts = _words(texts)["word"].value_counts()
        counts = counts.sort("count", "word", descending=[True, False]).head(_MOST_WORDS)
        rarity = np.log((1 + len(texts)) / counts["count"].to_numpy())
        shared = min(int((counts["count"] > 1).sum()), _MOST_SHARED)
        return cls(counts["word"], rarity.astype(np.float32), shared)

    def bags(self, texts: pl.Series) -> tuple[np.ndarray, np.ndarray]:
        """(texts, up to 48) words, and their weights of length 1. Padding has a weight of 0.

        By hand: "red" is in both texts and "hat" in one, so they weigh log(3/2) and log(3).

        >>> texts = pl.Series(["Red hat", "red"])
        >>> words, weights = Vocabulary.of(texts).bags(texts)
        >>> words.tolist(), weights.astype(float).round(2).tolist()
        ([[1, 0], [0, 0]], [[0.94, 0.35], [1.0, 0.0]])
        """
        known, parts = IdMap(self.words), []
        for begin in range(0, len(texts), _AT_A_TIME):
            rows = _words(texts.slice(begin, _AT_A_TIME))
            word = known.indices(rows["word"])
            owner, word = rows["owner"].to_numpy()[word >= 0] + begin, word[word >= 0]
            found = pl.DataFrame({"item": owner, "label": word, "weight": self.rarity[word]})
            parts.append(strongest(found, _MOST_PER_TEXT))
        return padded(pl.concat(parts), len(texts))


def strongest(rows: pl.DataFrame, most: int) -> pl.DataFrame:
    """Of `item, label, weight`, each item's `most` heaviest, with a `slot`, scaled to length 1."""
    weight = pl.col("weight")
    return (
        rows.sort(["item", "weight", "label"], descending=[False, True, False])
        .with_columns(slot=pl.int_range(pl.len()).over("item"))
        .filter(pl.col("slot") < most, weight > 0)
        .with_columns(weight / (weight**2).sum().over("item").sqrt())
    )


def padded(rows: pl.DataFrame, n_items: int) -> tuple[np.ndarray, np.ndarray]:
    """The `strongest` labels and their weights, with a row for each item."""
    place = rows["item"].to_numpy(), rows["slot"].to_numpy()
    shape = n_items, place[1].max(initial=-1) + 1
    index, weights = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    index[place], weights[place] = rows["label"], rows["weight"]
    return index, weights


def as_matrix(labels: np.ndarray, weights: np.ndarray, *shape: int) -> sparse.csr_array:
    """The `padded` form as (items, labels) weights."""
    item, slot = np.nonzero(weights)
    return sparse.csr_array((weights[item, slot], (item, labels[item, slot])), shape)


def _words(texts: pl.Series) -> pl.DataFrame:
    """`owner, word`: each text's distinct words."""
    words = folded(pl.col("word").str.head(_MOST_LETTERS)).str.extract_all(_WORD).list.unique()
    return texts.to_frame("word").select(words).with_row_index("owner").explode("word").drop_nulls()
