"""A study's TOML file, and the cells that it spans."""

import itertools
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from longplay.datasets.files.addresses import scheme_of, shown
from longplay.errors import LongplayError, unknown
from longplay.registry import look_in
from longplay.settings import Settings, read_toml

_BUILT_IN = files("longplay.studies") / "builtin"


class DataSource(Settings):
    path: str
    name: str | None = None
    items: str | None = None
    tags: str | None = None
    users: str | None = None
    #: These are `read_log`'s keywords, written as on the command line.
    columns: str | None = None
    weights: str | None = None
    goal: str | None = None
    context: str | None = None
    query: str | None = None
    items_query: str | None = None
    users_query: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    time_format: str | None = None
    min_events: int | None = None
    #: One of the papers' preparations, which `preparations.py` defines.
    rule: Literal["lastfm", "tagged-pairs", "tag-rows"] | None = None


class WorldSource(Settings):
    world: str
    population: int | None
    logger: str
    events: int
    propensities: bool

    @property
    def place(self) -> str:
        return self.world if self.population is None else f"{self.world}:{self.population}"


Source = DataSource | WorldSource


class Study(Settings):
    title: str = "Study"
    task: str = "next-item"
    data: list[DataSource] = []
    worlds: list[str] = []
    populations: list[int] = []
    loggers: list[str] = ["mixed"]
    events: list[int] = [10_000]
    propensities: bool = True
    models: list[str] = Field(min_length=1)
    #: A list of values is one more axis of the grid.
    settings: dict[str, Any] = {}
    seeds: list[int] = Field([0], min_length=1)
    split: str = "time"
    metrics: list[str] | None = None
    budget: float | None = Field(None, gt=0, description="Seconds for each fit.")
    episodes: int = 2000
    #: Also fit a twin on each log, and give its verdict.
    verdict: bool = False

    def sources(self) -> list[Source]:
        populations: list[int | None] = [*self.populations] or [None]
        axes = itertools.product(self.worlds, populations, self.loggers, self.events)
        simulated = [
            WorldSource(world=w, population=p, logger=g, events=n, propensities=self.propensities)
            for w, p, g, n in axes
        ]
        return [*self.data, *simulated]

    def names(self) -> list[str]:
        """Of its worlds and its models, without their labels."""
        return [*self.worlds, *(model.strip().rpartition("=")[2] for model in self.models)]

    def combinations(self) -> list[dict[str, Any]]:
        flat = dict(_flattened(self.settings))
        axes = (value if isinstance(value, list) else [value] for value in flat.values())
        return [dict(zip(flat, values, strict=True)) for values in itertools.product(*axes)]


def built_in_studies() -> list[str]:
    return sorted(entry.name.removesuffix(".toml") for entry in _BUILT_IN.iterdir())


def read_study(study: str, quick: bool, data: str | None) -> Study:
    """`{data}` in a path stands for `data`. With `quick`, the `[quick]` table overrides."""
    is_file = study.lower().endswith(".toml")
    if not is_file and study not in built_in_studies():
        raise unknown("study", study, built_in_studies())
    path = Path(study).expanduser() if is_file else _BUILT_IN / f"{study}.toml"
    values = read_toml(path, "study")
    if is_file:
        look_in(Path(study).expanduser().resolve().parent)
    smaller = values.pop("quick", {})
    if quick:
        values |= smaller | {"settings": values.get("settings", {}) | smaller.get("settings", {})}

    def located(text: str) -> str:
        if "{data}" in text and not data:
            raise LongplayError(
                f"The study {study} reads a public data set. Name its folder with --data."
            )
        root = data if data and scheme_of(data) else str(Path(data or "").expanduser().resolve())
        place, folder = text.replace("{data}", root), Path(study).expanduser().parent
        return place if scheme_of(place) else str((folder / place).resolve())

    values["data"] = [e if isinstance(e, dict) else {"path": e} for e in values.get("data", [])]
    for entry in values["data"]:
        for key in entry.keys() & {"path", "items", "tags", "users"}:
            entry[key] = located(entry[key])
    found = Study.parse(values)
    if not found.sources():
        raise LongplayError(f"The study {study} names no `data` and no `worlds`.")
    return found.model_copy(update={"data": _named_apart(found.data)})


def _named_apart(sources: list[DataSource]) -> list[DataSource]:
    """Results go by a log's name, so two logs of one name would be taken for one.

    >>> [each.name for each in _named_apart([DataSource(path=f"{n}/x/y.csv") for n in "ab"])]
    ['x/y.csv', 'x/y.csv (2)']
    """
    named: dict[str, DataSource] = {}
    for source in sources:
        own = source_name(source)
        options = itertools.chain([own], (f"{own} ({number})" for number in itertools.count(2)))
        name = next(name for name in options if name not in named)
        named[name] = source.model_copy(update={"name": name})
    return list(named.values())


def source_name(source: Source) -> str:
    if isinstance(source, DataSource):
        return source.name or "/".join(Path(shown(source.path)).parts[-2:])
    return f"{source.place} {source.logger} {source.events:,}"


def _flattened(settings: dict[str, Any]) -> list[tuple[str, Any]]:
    """TOML reads `cql.alpha = 1` as a table within a table."""
    return [
        (f"{key}.{inner}" if inner else key, each)
        for key, value in settings.items()
        for inner, each in (value.items() if isinstance(value, dict) else [("", value)])
    ]
