"""A table's cells, each knowing where it came from."""

from dataclasses import dataclass, replace

import polars as pl

from longplay.datasets.files.decisions import Traffic
from longplay.errors import LongplayError

ROW, PART = "__row__", "__part__"


@dataclass(frozen=True)
class Table:
    """Cells as they were written, with each row's place in its source in the column `ROW`."""

    frame: pl.DataFrame
    name: str
    has_header: bool = True
    separator: str | None = None
    #: What else it holds, if it is a server's log.
    traffic: Traffic | None = None
    #: Whether no cell has a space, a quote or an apostrophe, and so none needs tidying.
    bare: bool = False
    #: Whether other parts of it may have other columns, as where JSON leaves a field out.
    sparse: bool = False

    @property
    def served(self) -> bool:
        return self.traffic is not None

    @property
    def columns(self) -> list[str]:
        return [column for column in self.frame.columns if column not in (ROW, PART)]

    def blanking(self, columns: list[str], marks: list[str]) -> Table:
        """With these marks read as blank cells, in those of `columns` that are text."""
        text = (pl.col(name) for name in columns if self.frame[name].dtype == pl.String)
        blanked = (pl.when(~cells.str.strip_chars().is_in(marks)).then(cells) for cells in text)
        return replace(self, frame=self.frame.with_columns(blanked))

    def place_of(self, row: int) -> str:
        """Its file and line, for a message."""
        cells = self.frame.row(row, named=True)
        return f"{cells.get(PART, self.name)}, {'line' if self.separator else 'row'} {cells[ROW]}"

    def refuse(self, column: str, bad: pl.Series, problem: str) -> None:
        """Raise for the first row that `bad` marks, if there is one."""
        if bad.any():
            row = bad.arg_true()[0]
            cell = str(self.frame.row(row, named=True)[column])[:60]
            raise LongplayError(f"{self.place_of(row)}: {cell!r} in column {column!r} {problem}")


def unique_names(header: list[str]) -> list[str]:
    """
    >>> unique_names(["item", "", "item"])
    ['item', 'column 2', 'item (3)']
    """
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = cell or f"column {position}"
        names[f"{name} ({position})" if name in names else name] = None
    return list(names)
