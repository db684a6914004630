"""Decide which column plays which role."""

import re
from collections.abc import Mapping
from typing import Any

import polars as pl

from longplay.datasets.columns.times import looks_like_times
from longplay.datasets.files.table import Table
from longplay.errors import LongplayError, unknown

#: Each role's usual spellings, folded, in tiers: an earlier tier wins, a tie within one is asked.
Spellings = Mapping[str, tuple[str, ...]]

Columns = Mapping[str, str | int]


def _with_id(nouns: str) -> str:
    return " ".join(f"{noun}id {noun}idx {noun}key" for noun in nouns.split())


_PEOPLE = "customer member account reviewer listener viewer profile"
THINGS = "movie product track song video article book news content game film anime business recipe"

RATING_NAMES = "rating ratings stars star score overall bookrating userrating"
#: Names that a column of event names may have, but so may an attribute of the item or the user.
LOOSE_EVENT_NAMES = "type kind"
EVENT_NAMES = (
    "event eventtype eventname eventkind eventcode eventaction action actiontype actionname "
    "behavior behaviour behaviortype behaviourtype interaction interactiontype feedbacktype "
    f"activity activitytype seaction ecommerceactiontype {LOOSE_EVENT_NAMES}"
)
#: Amounts that may describe the item or the order, and not what the user did.
LOOSE_AMOUNT_NAMES = "weight amount revenue value"
_MEASURES = f"count plays playcount watchratio watchtime dwelltime playtime {LOOSE_AMOUNT_NAMES}"
QUANTITY_NAMES = "quantity qty lineitemquantity tiquantity"
AMOUNT_NAMES = f"{_MEASURES} {QUANTITY_NAMES}"
#: The ids that trackers give to a browser, whether or not its user has logged in.
TRACKER_NAMES = "anonymousid userpseudoid domainuserid distinctid"
#: Columns that are true for a user's own choice.
OWN_NAMES = "isorganic organic ownchoice"

LOG_ROLES: Spellings = {
    "user": (
        "userid useridx uid",
        "user",
        _with_id(_PEOPLE),
        _with_id("visitor client"),
        f"{_PEOPLE} visitor client username",
    ),
    "visitor": (*TRACKER_NAMES.split(), "visitorid", "clientid", "cookieid", "deviceid"),
    "item": (
        "itemid itemidx iid",
        "item",
        f"{_with_id(THINGS)} sku asin isbn",
        f"{THINGS} trackname",
        "artistid",
        "artist artistname",
        *("stockcode", "lineitemsku", "tisku"),
    ),
    "feedback": (
        "feedback",
        "rating",
        f"reward {RATING_NAMES}",
        "click clicked clicks isclick",
        "label liked like relevance thumb thumbs vote",
        _MEASURES,
        *QUANTITY_NAMES.split(),
    ),
    "time": (
        "timestamp",
        "time ts datetime timems timestampms eventtime eventtimestamp unixtime unixreviewtime",
        "createdat ratedat playedat watchedat",
        "clickedat viewedat purchasedat orderedat listenedat occurredat clicktime",
        "date eventdate",
        *("derivedtstamp", "collectortstamp", "originaltimestamp", "sentat", "receivedat"),
        *("orderdate", "purchasedate", "transactiondate", "invoicedate"),
    ),
    "episode": (
        "episode episodeid",
        "session sessionid usersession visitid",
        "gasessionid domainsessionid",
    ),
    "propensity": ("propensity", "propensityscore pscore actionprob"),
    "slate": (
        "slate slateid",
        "impressionid",
        "requestid",
        "recommendationid decisionid",
        "rankingid",
    ),
    "position": ("position", "rank slot pos displayposition"),
    "recommended": ("recommended isrecommended wasrecommended", OWN_NAMES),
    "shown": ("shown shownitems", "impression impressions impressionlist", "recommendeditems"),
    "basket": (
        *("basket basketid", "orderid", "tiorderid", "transactionid"),
        *("invoiceno", "invoiceid", "invoice", "receiptid"),
    ),
}
#: Roles that a field inside a nested column takes only when it is named in --columns. A tracker's
#: `properties.position` is there for some events only, and is seldom a slate's.
_TOP_LEVEL_ROLES = ("slate", "position", "recommended")
#: Objects whose fields describe the event itself, and not its item, its user or its page.
_WRAPPERS = "properties eventproperties params data payload event context"


def fold(name: str) -> str:
    """
    >>> fold(" Movie_ID")
    'movieid'
    """
    return re.sub(r"[\W_]", "", name.lower())


def last_name(column: str) -> str:
    """The folded name of a column, or of a field without the objects around it.

    >>> last_name("properties.Event_Type"), last_name("event.type")
    ('eventtype', 'eventtype')
    """
    outer, _, field = column.rpartition(".")
    return fold(field if outer and fold(column) not in EVENT_NAMES.split() else column)


def nested_names(column: str) -> list[str]:
    """The folded names that a field inside a nested column goes by.

    >>> nested_names("data.product.id"), nested_names("product.rating")
    (['productid', 'id'], ['productrating'])
    """
    *outer, field = map(fold, column.split("."))
    if not outer:
        return []
    of_the_event = outer[-1] in _WRAPPERS.split() or field.endswith(("id", "sku", "quantity"))
    return [outer[-1] + field, *[field] * of_the_event]


def is_index(table: Table, column: str) -> bool:
    """Whether it is an unnamed column of row numbers."""
    return table.has_header and fold(column) in ("column1", "unnamed0")


def known_names(spellings: Spellings, given: Columns) -> set[str]:
    """Every folded name that marks a row as a header."""
    usual = {name for tiers in spellings.values() for tier in tiers for name in tier.split()}
    return usual | {fold(str(name)) for name in given.values() if not str(name).isdigit()} - {""}


def parse_pairs(pairs: str | Mapping[str, Any] | None, flag: str) -> dict[str, Any]:
    """
    >>> parse_pairs("user=who, item=2", "--columns")
    {'user': 'who', 'item': '2'}
    """
    if not isinstance(pairs, str):
        return dict(pairs or {})
    parts = [part.partition("=") for part in pairs.split(",") if part.strip()]
    if not all(equals for _, equals, _ in parts):
        raise LongplayError(f"Write {flag} as a=b,c=d, not {pairs!r}.")
    return {key.strip(): value.strip() for key, _, value in parts}


def find_roles(
    table: Table,
    spellings: Spellings,
    given: Columns,
    remembered: Mapping[str, str] | None = None,
    unasked: str | None = None,
) -> dict[str, str]:
    """Map roles to columns: as `given`, then as `remembered` from training, then by name.

    A role given as `none` is left out. Where columns tie for the role `unasked`, the first is taken.
    """
    for role in given:
        if role not in spellings:
            raise unknown("role", role, spellings)
    roles = {
        role: find_column(table, str(name))
        for role, name in given.items()
        if str(name).lower() not in ("", "none")
    }
    if len(set(roles.values())) < len(roles):
        raise LongplayError("--columns gives one column two roles. Give each its own.")
    for role, column in (remembered or {}).items():
        if role not in given and column in table.columns and column not in roles.values():
            roles[role] = column
    for role, tiers in spellings.items():
        if role in given or role in roles:
            continue
        free = [column for column in table.columns if column not in roles.values()]
        nested = [] if role in _TOP_LEVEL_ROLES else [column for column in free if "." in column]
        for found in (
            *([c for c in free if fold(c) in tier.split()] for tier in tiers),
            *(_outermost([c for c in nested if {*nested_names(c)} & {*t.split()}]) for t in tiers),
        ):
            if len(found) > 1 and role != unasked:
                raise LongplayError(
                    f"{table.name}: {' and '.join(map(repr, found))} could each be the {role}. "
                    f"Choose with --columns {role}={found[0]}."
                )
            if found:
                roles[role] = found[0]
                break
    return roles


def _outermost(fields: list[str]) -> list[str]:
    """Of fields with one name, as when a tracker repeats `userId` in a context, the least nested."""
    first = {last_name(field): field for field in sorted(fields, key=len, reverse=True)}
    return list(first.values())


def roles_by_position(table: Table, roles: dict[str, str], given: Columns) -> dict[str, str]:
    """Fill in a headerless log's roles: user, item and feedback in order, and a time anywhere."""
    roles = dict(roles)
    frame = table.frame.head(1000)
    free = [column for column in table.columns if column not in roles.values()]

    def take(role: str, candidates: list[str]) -> None:
        if candidates and role not in given and role not in roles:
            roles[role] = candidates[0]
            free.remove(candidates[0])

    if len(table.columns) > 2:
        times = [column for column in free if looks_like_times(frame[column])]
        # Long numbers in the first two places are ids, unless they are dates.
        ids = [c for c in table.columns[:2] if frame[c].cast(pl.Float64, strict=False).count()]
        take("time", [column for column in reversed(times) if column not in ids])
    if len(table.columns) > 1 and "episode" not in roles:
        take("user", free)
    take("item", sorted(free, key=lambda column: frame[column].null_count() > len(frame) / 50))
    take("feedback", [c for c in free[:1] if frame[c].str.contains(r"^\s*[-+.\d]*[\d,]*$").any()])
    return roles


def require(table: Table, roles: Mapping[str, str], *needed: str, remedy: str = "") -> None:
    for role in needed:
        if role not in roles:
            raise LongplayError(
                f"{table.name} has no {role} column. Its columns are: {', '.join(table.columns)}. "
                + (remedy or f"Name it with --columns {role}=NAME.")
            )


def find_column(table: Table, name: str) -> str:
    if name in table.columns:
        return name
    if name.isdigit() and 1 <= int(name) <= len(table.columns):
        return table.columns[int(name) - 1]
    for column in table.columns:
        if fold(column) == fold(name):
            return column
    raise unknown(f"column in {table.name}:", name, table.columns)
