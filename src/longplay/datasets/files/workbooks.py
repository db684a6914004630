"""Spreadsheets: which of a workbook's sheets are the table."""

from collections.abc import Callable

from longplay.datasets.files.delimited import read_delimited
from longplay.datasets.files.table import Table
from longplay.errors import logger, unknown

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_sheets(
    name: str, data: bytes, is_name: Callable[[str], bool], sheet: str | None
) -> list[Table]:
    """The named sheet; or else the first with a known header, and all that are like it."""
    import fastexcel

    try:
        book, tables = fastexcel.read_excel(data), {}
        if sheet is not None and sheet not in book.sheet_names:
            raise unknown("sheet", sheet, book.sheet_names)
        for title in book.sheet_names if sheet is None else [sheet]:
            cells = book.load_sheet(title, header_row=None, dtypes="string")
            if cells.height and (cells.visible == "visible" or title == sheet):
                # As text, so that a title above its header is found in the same way.
                text = cells.to_polars().write_csv(include_header=False).encode()
                place = name if len(book.sheet_names) == 1 else f"{name}, sheet {title!r}"
                tables[title] = read_delimited(place, text, is_name, ",")
    except fastexcel.FastExcelError as error:
        raise OSError(error) from None

    def known(table: Table) -> set[str]:
        return set(filter(is_name, table.columns))

    first = max(tables.values(), key=lambda table: len(known(table)) >= 2, default=None)
    if first is None:
        return []
    kind = known if len(known(first)) >= 2 else lambda table: set(table.columns)
    if others := [title for title, table in tables.items() if kind(table) != kind(first)]:
        logger.warning(
            f"Reading {first.name}. Left out, since they have other columns: "
            f"{', '.join(map(repr, others))}. Name a sheet with --sheet."
        )
    return [table for title, table in tables.items() if title not in others]
