"""List the items that are most like others."""

from typing import Any

import polars as pl

from longplay.api.outputs import written
from longplay.api.recommend import given_rules
from longplay.datasets.files.output import PathLike, check_target
from longplay.datasets.ids import Ids
from longplay.errors import LongplayError
from longplay.tasks import Model, load


def similar(
    file: PathLike | Model,
    item: Ids | None = None,
    *,
    all_items: bool = False,
    k: int = 10,
    titles: bool = False,
    out: PathLike | None = None,
    model: str | None = None,
    **rules: Any,
) -> pl.DataFrame:
    """A model's `similar`, for one item or several, or else for `all_items`.

    With `titles`, the similar items' titles are a last column.
    """
    if all_items == (item is not None):
        raise LongplayError("Give either --item or --all-items.")
    if out:
        check_target(out, file, rules.get("allow"), rules.get("bar"))
    fitted = load(file, model=model, device="cpu").with_rules(**given_rules(rules))
    lists = fitted.similar(item, k=k, **rules)
    if titles:
        named = fitted.titles.rename({"item": "similar"})
        lists = lists.join(named, "similar", "left", maintain_order="left")
    return written(lists, out)
