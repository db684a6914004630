"""A pretrained sentence encoder, which is loaded only when it meets a text that is new to it."""

import sys
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from longplay.datasets.files.output import PathLike
from longplay.errors import LongplayError, logger, need_extra

_SAME = 0.98  # the least cosine between two runs of one model


class TextModel:
    def __init__(self, name: PathLike, known: dict[str, np.ndarray] | None = None) -> None:
        """`name` is a model's on the Hugging Face hub, or its folder. `known` are texts' vectors."""
        folder = Path(name).expanduser()
        self.name = str(folder.resolve() if folder.is_dir() else name)
        self._known = known or {}

    def vectors(self, texts: pl.Series) -> pl.Series:
        """One for each text, and null for an empty one."""
        if new := [text for text in texts.unique(maintain_order=True) if self._is_new(text)]:
            logger.info(f"Encoding {len(new):,} texts with {self.name}")
            self._known |= zip(new, self._encode(new), strict=True)
        if not self._known:
            raise LongplayError(
                "--text-model has no text to read: no titles, text columns or tags."
            )
        blank = np.zeros_like(next(iter(self._known.values())))
        found = pl.Series(np.stack([self._known.get(text, blank) for text in texts]))
        return pl.select(pl.when(texts != "").then(found)).to_series()

    def in_place_of(self, earlier: TextModel) -> Self:
        """For the same model in another place. It takes over what `earlier` has encoded."""
        if self.name != earlier.name:
            text, vector = next(iter(earlier._known.items()))
            own = self._encode([text])[0]
            if own.shape != vector.shape or own @ vector < _SAME:
                raise LongplayError(
                    f"{self.name} does not give the vectors of {earlier.name}, which the model "
                    "has learned to read. Leave --text-model out, or train afresh."
                )
        self._known |= earlier._known
        return self

    def __reduce__(self) -> tuple[type, tuple[str, dict[str, np.ndarray]]]:
        return TextModel, (self.name, self._known)

    def _is_new(self, text: str) -> bool:
        return bool(text) and text not in self._known

    def _encode(self, texts: list[str]) -> np.ndarray:
        shown = sys.stderr.isatty() and len(texts) > 1000
        found = self._encoder.encode(texts, normalize_embeddings=True, show_progress_bar=shown)
        return found.astype(np.float32)

    @cached_property
    def _encoder(self) -> Any:
        library = need_extra("sentence_transformers", "text")
        need_extra("transformers.utils.logging", "text").disable_progress_bar()
        try:
            return library.SentenceTransformer(self.name)
        except (OSError, ValueError) as error:
            raise LongplayError(
                f"Cannot load the text model {self.name}: {str(error).splitlines()[0]} "
                "Give --text-model a name on the Hugging Face hub, or a saved model's folder."
            ) from None
