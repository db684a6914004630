"""What a user may say about a file, where it cannot be told from the file itself."""

from collections.abc import Iterable

from longplay.settings import Settings
from longplay.tables.files import Source, read_table
from longplay.tables.roles import Columns, Spellings, fold, known_names
from longplay.tables.table import Table


class Reading(Settings):
    columns: Columns = {}
    encoding: str | None = None
    separator: str | None = None
    time_format: str | None = None
    #: The feedback that each event name stands for, over the defaults.
    weights: dict[str, float] = {}


def open_table(
    source: Source, spellings: Spellings, reading: Reading, also: Iterable[str] = ()
) -> Table:
    """Read a table whose header, if it has one, has some of these spellings or of `also`."""
    names = known_names(spellings, reading.columns) | set(map(fold, also))
    return read_table(source, lambda cell: fold(cell) in names, reading.encoding, reading.separator)
