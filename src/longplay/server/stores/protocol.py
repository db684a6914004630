"""What a store must do, and how much it keeps."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

Table = Literal["events", "decisions", "items"]

#: Seconds for which each table keeps an entry.
LIFETIMES: dict[Table, int] = {"events": 30 * 86_400, "decisions": 86_400, "items": 366 * 86_400}
MOST_PER_OWNER = 200
#: Their owners are no users, and have any number of entries.
UNLIMITED: tuple[Table, ...] = ("items",)


class StoreError(Exception):
    """The store cannot be reached or written."""


class Entry(NamedTuple):
    owner: str
    id: str
    value: bytes


class Store(Protocol):
    """Entries by their owner and id. Past a limit, those that were written first are dropped."""

    #: Whether a call waits for the network, and so belongs in a thread.
    remote: bool

    def put(self, table: Table, entries: Sequence[Entry], replace: bool) -> list[bytes | None]:
        """Write all or none. Gives the value that each id had, which stays unless `replace`."""

    def get(self, table: Table, owner: str, id: str) -> bytes | None: ...

    def values(self, table: Table, owner: str) -> list[bytes]:
        """In any order."""

    def delete(self, owner: str) -> None:
        """From every table."""

    def close(self) -> None: ...
