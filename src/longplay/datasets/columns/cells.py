"""Read a column's cells as ids or numbers."""

from collections.abc import Mapping
from contextlib import suppress

import polars as pl

from longplay.datasets.columns.missing import MARKERS, NO_NUMBER, blanked
from longplay.datasets.files.table import Table

#: Text that a spreadsheet would run, with any apostrophes that already guard it.
FORMULA = r"'*[=+\-@\t\r]"

_THOUSANDS = r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"


def read_ids(table: Table, column: str) -> pl.Series:
    """Ids as text. Blank cells are null."""
    values = table.frame[column]
    if values.dtype.is_nested():
        table.refuse(column, values.is_not_null(), "is a list. Name another column in --columns.")
        return pl.repeat(None, len(values), dtype=pl.String, eager=True).alias(column)
    if table.separator and values.dtype == pl.String:
        values = values if table.bare else values.str.strip_chars()
        floats = blanked(values.head(1000)).str.ends_with(".0").any()
        if floats and blanked(values).str.contains(r"^(\d+\.0)?$").all():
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
    """Finite numbers. Blank and missing cells are null; anything else is an error with its line."""
    values = table.frame[column]
    remedy = "or give it a value with --weights" if words else "or name another column in --columns"
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        numbers = values.cast(pl.Float64).fill_nan(None)
        bad = numbers.is_infinite()
    else:
        text = values.cast(pl.String)
        numbers = text.cast(pl.Float64, strict=False)
        if numbers.null_count() > text.null_count() or numbers.is_nan().any():
            named = as_words(text).replace_strict(
                words or {}, default=None, return_dtype=pl.Float64
            )
            text = named.cast(pl.String).fill_null(blanked(text.str.strip_chars(), NO_NUMBER))
            table.refuse(
                column,
                _unclear_commas(text),
                "could have a decimal comma or a thousands separator. Save it without the comma.",
            )
            text = _plain_numbers(text)
            numbers = text.cast(pl.Float64, strict=False)
        bad = (text != "") & ~numbers.is_finite().fill_null(False)
    table.refuse(column, bad, f"is not a number. Correct it, {remedy}.")
    table.refuse(column, ~numbers.is_between(-1e30, 1e30), "is too large. Correct or rescale it.")
    return numbers


def as_attribute(text: pl.Series) -> pl.Series:
    """A column that describes a user, an item or a request, with its numbers written plainly.

    A comma that always has three digits after it parts thousands. If every cell has one, it could
    be a decimal comma, but the numbers then fall in the same bins either way.

    >>> as_attribute(pl.Series(["$1,000.50", "950", "NA"])).to_list()
    ['1000.50', '950', None]
    >>> as_attribute(pl.Series(["EU", "NA", "NULL"])).to_list()
    ['EU', 'NA', None]
    """
    distinct = text.drop_nulls().unique()
    cells = distinct.filter(~distinct.is_in(NO_NUMBER) & (distinct != ""))
    plain = _plain_numbers(cells.str.strip_chars("$€£¥₹ \u00a0"))
    numeric = plain.cast(pl.Float64, strict=False).is_not_null()
    if text.is_in(cells.filter(numeric).implode()).sum() <= 0.9 * blanked(text, NO_NUMBER).count():
        return blanked(text, MARKERS)
    changed = numeric & (plain != cells)
    return blanked(text, NO_NUMBER).replace(cells.filter(changed), plain.filter(changed))


def loose_numbers(cells: pl.Series) -> pl.Series:
    """The cells that are finite numbers, with a decimal point or comma. The rest are null."""
    if not cells.dtype.is_numeric():
        cells = cells.cast(pl.String).str.strip_chars().str.replace(",", ".", literal=True)
    numbers = cells.cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite().fill_null(True), None)


def as_lists(text: pl.Series) -> pl.Series:
    """Lists that were saved as text: as JSON, or with `|`, commas, semicolons or spaces.

    >>> as_lists(pl.Series(["a|b", None])).to_list(), as_lists(pl.Series(["['a', 'b']"])).to_list()
    ([['a', 'b'], None], [['a', 'b']])
    """
    if text.str.contains(r'^\[\s*\{\s*"').any():
        with suppress(pl.exceptions.PolarsError):
            return text.str.json_decode(infer_schema_length=None)
    text = text.str.strip_chars("[]{}")
    separator = next((mark for mark in "|,; " if text.str.contains(mark, literal=True).any()), "|")
    ids = pl.element().str.strip_chars(" \"'")
    return text.str.split(separator).list.eval(ids.filter(ids != ""))


def as_words(text: pl.Series) -> pl.Series:
    """
    >>> as_words(pl.Series(["Add to_Cart", "add-to-cart", "-1"])).to_list()
    ['addtocart', 'addtocart', '-1']
    """
    joined = text.cast(pl.String).str.normalize("NFKC").str.to_lowercase()
    joined = joined.str.replace_all(r"[\s\p{Cc}_,=]", "")
    return joined.str.replace_all(r"(.)-+", "${1}")


def _plain_numbers(text: pl.Series) -> pl.Series:
    """Rewrite thousands separators and decimal commas."""
    spaced = text.str.contains(r"^[-+]?\d{1,3}([\s'\u2019]\d{3})+([.,]\d+)?$").fill_null(False)
    text = text.zip_with(~spaced, text.str.replace_all(r"[\s'\u2019]", ""))
    text = text.str.replace_all("[\u00a0\u202f]", "")
    if text.str.contains(r"^\d{1,3}(\.\d{3}){2,}$").any():  # points between thousands
        return text.str.replace_all(r"\.", "").str.replace(",", ".")
    if _commas_part_thousands(text):
        return text.str.replace_all(",", "")
    comma_decimal = text.str.contains(r"^[-+]?(\d*,\d+|[1-9]\d{0,2}(\.\d{3})+(,\d+)?)$")
    if not (comma_decimal & text.str.contains(",")).any():
        return text
    return text.zip_with(~comma_decimal, text.str.replace_all(r"\.", "").str.replace(",", "."))


def _commas_part_thousands(text: pl.Series) -> bool:
    commas = text.filter(text.str.contains(r"^[-+.\d]*,[,.\d]*$"))
    return not commas.is_empty() and commas.str.contains(_THOUSANDS).all()


def _unclear_commas(text: pl.Series) -> pl.Series:
    """Cells such as `1,234`, where no other cell shows what the comma is."""
    unclear = _commas_part_thousands(text) and not text.str.contains(r"\.|,.*,").any()
    return text.str.contains(_THOUSANDS) & unclear
