"""Items by their titles."""

import polars as pl

from longplay.datasets.catalogue import folded
from longplay.errors import LongplayError

_SHOWN = 5


def item_titled(text: str, titles: pl.DataFrame) -> str | None:
    """The id of the item with this title, or with it less the year, or else with it as a part.

    >>> titles = pl.DataFrame({"item": ["1", "2"], "title": ["Heat (1995)", "Heat 2 (1999)"]})
    >>> item_titled("heat", titles), item_titled("1999", titles), item_titled("cold", titles)
    ('1', None, None)
    """
    title, wanted = folded(pl.col("title")), folded(pl.lit(text))
    tests = [title == wanted, title.str.replace(r" \(\d{4}\)$", "") == wanted]
    if not text.strip().isdecimal():  # a bare number is an id that is not known
        tests.append(title.str.contains(wanted, literal=True))
    for test in tests:
        if len(found := titles.filter(test)) > 1:
            listed = "; ".join(f"{item} ({title})" for item, title in found.head(_SHOWN).rows())
            raise LongplayError(
                f"{len(found)} titles match {text!r}. Give an id, such as: {listed}."
            )
        if len(found):
            return found["item"][0]
    return None
