"""Read an item table into titles, named features and vectors."""

from dataclasses import dataclass, field, replace

import polars as pl

from longplay.datasets.columns.cells import as_attribute, as_text, loose_numbers, read_ids
from longplay.datasets.columns.roles import LOG_ROLES, THINGS, Spellings, find_roles
from longplay.datasets.files.options import Reading, open_table
from longplay.datasets.files.output import PathLike
from longplay.datasets.files.sources import Source
from longplay.datasets.item_columns import SEPARATOR, as_cells, no_columns
from longplay.datasets.text_model import TextModel
from longplay.datasets.vector_columns import as_vectors
from longplay.errors import LongplayError

_ROLES: Spellings = {
    "item": (*LOG_ROLES["item"][:3], "id", *LOG_ROLES["item"][3:]),
    "title": (
        "title",
        "name",
        *(n + end for end in ("title", "name") for n in ["item", *THINGS.split()]),
    ),
}
PLACEHOLDERS = ["", "(no genres listed)"]
_BINS = 8


@dataclass(frozen=True)
class Catalogue:
    #: `item`, `title`: one row per item.
    titles: pl.DataFrame
    #: `item`, `name`: one row for each feature that an item has, such as `genres: comedy`.
    features: pl.DataFrame
    #: `item`, and each of the table's columns as text: one row per item.
    cells: pl.DataFrame = field(default_factory=no_columns)
    #: `item`, and each of the table's columns of vectors, which are not among the `cells`.
    vectors: pl.DataFrame = field(default_factory=no_columns)
    #: `item`, `tags`: those that an earlier model read, joined by commas.
    tags: pl.DataFrame = field(default_factory=lambda: _blank("tags"))
    text_model: TextModel | None = None

    @classmethod
    def blank(cls) -> Catalogue:
        return cls(_blank("title"), _blank("name"))

    def read_by(self, text_model: PathLike | None) -> Catalogue:
        return replace(self, text_model=TextModel(text_model)) if text_model else self

    def refuse_text_model(self) -> None:
        if self.text_model:
            raise LongplayError("Rating models read no text. Leave --text-model out.")


def _blank(column: str) -> pl.DataFrame:
    return pl.DataFrame(schema={"item": pl.String, column: pl.String})


def read_catalogue(source: Source, item_column: str | None = None) -> Catalogue:
    """The id is the column named like the log's, or like an item's, or else the first."""
    table = open_table(source, _ROLES, Reading(), [item_column or "item"])
    remembered = {"item": item_column} if table.has_header and item_column else None
    roles = find_roles(table, _ROLES, {}, remembered)
    roles.setdefault("item", table.columns[0])
    if not table.has_header and len(table.columns) > 1:
        roles["title"] = table.columns[1]
    ids = read_ids(table, roles["item"])
    others = (as_vectors(table.frame[name]) for name in table.columns if name not in roles.values())
    vectors = [column for column in others if column is not None]
    table = replace(table, frame=table.frame.drop(column.name for column in vectors))
    first = ids.is_not_null() & ids.is_first_distinct()
    title = read_ids(table, roles["title"]) if "title" in roles else ids.clear(len(ids))
    year = title.str.extract(r"\((\d{4})\)$").cast(pl.Int32)
    span = (year // 3 * 3).cast(pl.String) + "-" + (year // 3 * 3 + 2).cast(pl.String)
    named = {"decade": year // 10 * 10, "years": span}
    columns = {name: values.cast(pl.String) for name, values in named.items()} | {
        name: _values(table.frame[name]) for name in table.columns if name not in roles.values()
    }
    features = pl.concat(
        pl.DataFrame({"item": ids, "name": values.str.split(SEPARATOR)})
        .explode("name")
        .with_columns(name=folded(pl.col("name")))
        .filter(~pl.col("name").is_in(PLACEHOLDERS))
        .with_columns(name=f"{column}: " + pl.col("name"))
        for column, values in columns.items()
    )
    # A feature of one item alone, such as its address, says nothing about any other.
    shared = features.drop_nulls().unique(maintain_order=True).filter(pl.len().over("name") > 1)
    names = {} if table.has_header else {column: role for role, column in roles.items()}
    cells = {names.get(name, name): as_cells(table.frame[name]) for name in table.columns}
    titles, rows = pl.DataFrame({"item": ids, "title": title}), pl.DataFrame(cells | {"item": ids})
    given = pl.DataFrame([ids.alias("item"), *vectors])
    return Catalogue(titles.filter(first), shared, rows.filter(first), given.filter(first))


def folded(text: pl.Expr) -> pl.Expr:
    return (
        text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars()
    )


def _values(column: pl.Series) -> pl.Series:
    """A column as text: lists joined by `|`, flags only where set, and many numbers in bins."""
    if isinstance(column.dtype, pl.List | pl.Array):
        return as_cells(column)
    text = as_attribute(as_cells(column))
    numbers = loose_numbers(text)
    if not numbers.count() or numbers.count() < (text != "").sum():
        return text
    if numbers.drop_nulls().is_in([0.0, 1.0]).all():
        return as_text(numbers.set(numbers == 0, None))
    if numbers.n_unique() <= 4 * _BINS:
        return as_text(numbers)
    if numbers.n_unique() > 0.95 * numbers.count() and (numbers == numbers.round()).all():
        return text  # another id
    bins = (numbers.rank("min") - 1) * _BINS // numbers.count() + 1
    return "bin " + bins.cast(pl.String)
