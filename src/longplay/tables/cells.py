"""Read a column's cells as ids or numbers."""

from collections.abc import Mapping

import polars as pl

from longplay.tables.table import Table

#: Text that a spreadsheet would run, with any apostrophes that already guard it.
FORMULA = r"'*[=+\-@\t\r]"

#: How exports spell a missing value.
MISSING = ["NA", "N/A", "null", "NULL", "None", "NaN", "nan", "\\N"]

#: The feedback that a word stands for, unless --weights says otherwise. Words are folded.
WORDS = {
    **dict.fromkeys(["true", "yes", "y", "up", "thumbsup", "thumbup", "👍", "like", "liked"], 1.0),
    **dict.fromkeys(
        ["false", "no", "n", "down", "thumbsdown", "thumbdown", "👎", "dislike", "disliked"], 0.0
    ),
    **dict.fromkeys(["impression", "skip", "removefromcart"], 0.0),
    **dict.fromkeys(["view", "pageview", "pv", "click", "play"], 1.0),
    **dict.fromkeys(["addtocart", "cart", "fav", "favorite", "favourite", "wishlist"], 3.0),
    **dict.fromkeys(["transaction", "purchase", "buy", "order"], 10.0),
}


def read_ids(table: Table, column: str) -> pl.Series:
    """Ids as text. Blank cells are null."""
    values = table.frame[column]
    if table.separator:
        values = values if table.bare else values.str.strip_chars()
        if values.head(9).str.ends_with(".0").any() and values.str.contains(r"^(\d+\.0)?$").all():
            values = values.str.strip_suffix(".0")  # whole numbers that were saved as floats
        if table.bare:
            return values
        if values.str.starts_with("'").any():
            values = values.str.replace(f"^'({FORMULA})", "${1}")
    text = as_text(values)
    return text.set(text == "", None)


def as_text(values: pl.Series) -> pl.Series:
    """Ids of any type as text. A frame holds whole numbers as floats once one is missing.

    >>> as_text(pl.Series([7.0, None])).to_list()
    ['7', None]
    """
    if values.dtype.is_float():
        values = values.fill_nan(None)
        if (values == values.round()).all():
            values = values.cast(pl.Int128, strict=False)
    return values.cast(pl.String)


def text_of(value: object) -> str | None:
    """
    >>> text_of(7.0), text_of(True), text_of(None)
    ('7', 'true', None)
    """
    return as_text(pl.Series([value]))[0]


def read_numbers(table: Table, column: str, words: Mapping[str, float] | None = None) -> pl.Series:
    """Finite numbers. Blank cells are null; anything else is an error that gives its line."""
    values = table.frame[column]
    remedy = "or give it a value with --weights" if words else "or name another column in --columns"
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        numbers = values.cast(pl.Float64).fill_nan(None)
        bad = numbers.is_infinite()
    else:
        text = values.cast(pl.String)
        numbers = text.cast(pl.Float64, strict=False)
        if numbers.null_count() > text.null_count():
            named = as_words(text).replace_strict(
                words or {}, default=None, return_dtype=pl.Float64
            )
            text = _plain_numbers(
                table, column, named.cast(pl.String).fill_null(text.str.strip_chars())
            )
            numbers = text.cast(pl.Float64, strict=False)
        bad = (text != "") & ~numbers.is_finite().fill_null(False)
    table.refuse(column, bad, f"is not a number. Correct it, {remedy}.")
    table.refuse(column, ~numbers.is_between(-1e30, 1e30), "is too large. Correct or rescale it.")
    return numbers


def loose_numbers(cells: pl.Series) -> pl.Series:
    """The cells that are finite numbers, with a decimal point or comma. The rest are null."""
    if not cells.dtype.is_numeric():
        cells = cells.cast(pl.String).str.strip_chars().str.replace(",", ".", literal=True)
    numbers = cells.cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite().fill_null(True), None)


def as_words(text: pl.Series) -> pl.Series:
    """
    >>> as_words(pl.Series(["Add to_Cart"])).to_list()
    ['addtocart']
    """
    return text.cast(pl.String).str.to_lowercase().str.replace_all(r"[\s_-]", "")


def _plain_numbers(table: Table, column: str, text: pl.Series) -> pl.Series:
    """Rewrite thousands separators and decimal commas."""
    text = text.str.replace_all("[\u00a0\u202f]", "")
    if text.str.contains(r"^\d{1,3}(\.\d{3}){2,}$").any():  # points between thousands
        text = text.str.replace_all(r"\.", "")
    commas = text.filter(text.str.contains(",", literal=True))
    grouped = commas.str.contains(r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$")
    if commas.is_empty():
        return text
    if not grouped.all():
        comma_decimal = text.str.contains(r"^[-+]?(\d*|\d{1,3}(\.\d{3})+),\d+$")
        return text.zip_with(~comma_decimal, text.str.replace_all(r"\.", "").str.replace(",", "."))
    if not text.str.contains(r"\.|,.*,").any():
        table.refuse(
            column,
            text.str.contains(","),
            "could have a decimal comma or a thousands separator. Save it without the comma.",
        )
    return text.str.replace_all(",", "")
