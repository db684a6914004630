"""Read a column's cells as ids or numbers."""

import polars as pl

from longplay.tables.files import Table

#: Text that a spreadsheet would run, with any apostrophes that already guard it.
FORMULA = r"'*[=+\-@\t\r]"

_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def read_ids(table: Table, column: str) -> pl.Series:
    """Ids as text. Blank cells are null."""
    values = table.frame[column]
    if table.separator:
        values = values.str.strip_chars()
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


def read_numbers(table: Table, column: str) -> pl.Series:
    """Finite numbers. Blank cells are null; anything else is an error that gives its line."""
    values = table.frame[column]
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        numbers = values.cast(pl.Float64).fill_nan(None)
        bad = numbers.is_infinite()
    else:
        text = values.cast(pl.String)
        numbers = text.cast(pl.Float64, strict=False)
        if numbers.null_count() > text.null_count():
            text = _plain_numbers(table, column, text.str.strip_chars())
            numbers = text.cast(pl.Float64, strict=False)
        bad = (text != "") & ~numbers.is_finite().fill_null(False)
    table.refuse(column, bad, "is not a number. Correct it, or name another column in --columns.")
    table.refuse(column, numbers.abs() > 1e30, "is too large. Correct or rescale it.")
    return numbers


def _plain_numbers(table: Table, column: str, text: pl.Series) -> pl.Series:
    """Rewrite yes and no, thousands separators and decimal commas."""
    text = text.str.to_lowercase().replace(_WORDS).str.replace_all("[\u00a0\u202f]", "")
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
