"""List a model's best items."""

import os
from collections.abc import Mapping
from typing import Any

import polars as pl

from longplay.api.outputs import written
from longplay.datasets.catalogue import read_catalogue
from longplay.datasets.files.addresses import scheme_of
from longplay.datasets.files.output import PathLike, check_target
from longplay.datasets.files.remote import STORES
from longplay.datasets.files.sources import Source, located
from longplay.datasets.ids import Ids
from longplay.datasets.log_reader import reading_of
from longplay.errors import LongplayError
from longplay.model.stored_users import Values
from longplay.selection.rules import pop_rules
from longplay.tasks import Model, find_task, load


def recommend(
    file: PathLike | Model,
    users: Ids | None = None,
    *,
    history: Source | None = None,
    k: int = 10,
    allow: Ids | PathLike | None = None,
    candidates: Source | None = None,
    attributes: Source | Mapping[str, Any] | None = None,
    context: Values | None = None,
    titles: bool = False,
    exact: bool = False,
    out: PathLike | None = None,
    ray: str | None = None,
    model: str | None = None,
    device: str = "auto",
    **reading: Any,
) -> pl.DataFrame:
    """A model's `recommend`. `allow` may also be a file of items, or ids joined by commas.

    So may `bar`. The other rules are `where`, `at_most` and `boost`. With `titles`, the items' titles
    are a last column. With `exact`, every item of a large catalogue is scored.
    """
    if out:
        check_target(out, file, history, allow, candidates, attributes, reading.get("bar"))
    fitted = load(file, model=model, device=device).with_rules(**given_rules(reading))
    fitted = fitted.exact() if exact else fitted
    events = None if history is None else fitted.read(history, reading_of(**reading))
    encoding = reading.get("encoding")
    candidates, attributes = (located(each, encoding=encoding) for each in (candidates, attributes))
    asked = {"k": k, "allow": item_list(allow, encoding)}
    task = find_task(fitted.card.task)
    asked |= task.accept(candidates=candidates, attributes=attributes, context=context)
    if ray and (users is not None or history is not None or candidates is not None):
        raise LongplayError("--ray is for --all-users, without --candidates.")
    lists = _on_ray(fitted, asked, ray) if ray else fitted.recommend(users, history=events, **asked)
    if titles:
        lists = lists.join(fitted.titles, "item", "left", maintain_order="left")
    return written(lists, out)


def given_rules(keywords: dict[str, Any]) -> dict[str, Any]:
    """Take the rules on lists out of `keywords`. Those that name items may name a file of them."""
    rules = pop_rules(keywords)
    named = rules.keys() & {"allow", "bar"}
    return rules | {name: item_list(rules[name], keywords.get("encoding")) for name in named}


def item_list(items: Ids | PathLike | None, encoding: str | None = None) -> Any:
    """Ids as they are; or from a file of items, or from text that joins them by commas."""
    if not isinstance(items, str | os.PathLike):
        return items
    is_file = os.path.exists(items) or str(items).endswith((".csv", ".txt", ".parquet"))  # noqa: PTH110
    if is_file or scheme_of(str(items)) in STORES:
        return read_catalogue(located(items, encoding=encoding)).titles["item"]
    return [part.strip() for part in str(items).split(",")]


def _on_ray(model: Model, asked: dict[str, Any], ray: str) -> pl.DataFrame:
    from longplay.studies.executor import run_tasks, workers

    ids = model.everyone()
    size = -(-len(ids) // (4 * workers(ray)))

    def lists(begin: int) -> tuple[int, pl.DataFrame]:
        return begin, model.recommend(ids.slice(begin, size), **asked)

    parts = run_tasks(lists, range(0, len(ids), size), ray, [model.card.model])
    return pl.concat(part for _, part in sorted(parts))
