"""One function per command. Each imports only what it uses, so that light commands start fast."""

import itertools
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from longplay.errors import LongplayError
from longplay.mdp.dataset import Dataset
from longplay.mdp.fitting import FitOptions
from longplay.mdp.rules import RuleSettings
from longplay.model.card import Origin
from longplay.model.loading import load_model
from longplay.model.recipes import config_class, make_recipes
from longplay.model.recommender import Ids, Recommender
from longplay.policies.names import DEFAULT_FIELD, DEFAULT_MODEL, MODELS, model_class
from longplay.tables.files import Source
from longplay.tables.lists import read_item_list
from longplay.tables.log import Log, Reading, complete, k_core, read_events
from longplay.tables.roles import Columns, parse_columns
from longplay.tables.splits import given_split, split_log, unsplit
from longplay.tables.writing import PathLike, check_target, write_table

if TYPE_CHECKING:
    from longplay.studies.evaluation import Evaluation
    from longplay.studies.inspection import Inspection
    from longplay.studies.results import Comparison
    from longplay.worlds.names import WorldLike

Names = str | Iterable[str]

ONLINE_EPISODES = 2000


def read_log(
    source: Source | Log,
    *,
    columns: str | Columns | None = None,
    min_events: int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    time_format: str | None = None,
) -> Log:
    """Read a path, or a polars or pandas frame. Every function that takes a log takes these too."""
    if not isinstance(source, Log):
        source = complete(read_events(source, _reading(columns, encoding, separator, time_format)))
    return k_core(source, min_events) if min_events else source


def inspect(
    log: Source | Log, *, settings: Mapping[str, Any] | None = None, **reading: Any
) -> "Inspection":
    """How a log is read, and the rules that would be chosen for it."""
    from longplay.studies.inspection import inspect_log

    return inspect_log(read_log(log, **reading), RuleSettings.parse(settings or {}))


def train(
    log: Source | Log,
    model: str | None = None,
    *,
    out: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    budget: float | None = None,
    seed: int = 0,
    device: str = "auto",
    **reading: Any,
) -> Recommender:
    """Fit one model on the whole log, and save it if there is an `out`."""
    name = model or DEFAULT_MODEL
    recipes, rules = make_recipes([name], settings or {}, model_class, RuleSettings.model_fields)
    options = FitOptions.parse({"seed": seed, "device": device, "budget": budget, "label": name})
    if out:
        check_target(out, log)
    whole = unsplit(read_log(log, **reading))
    dataset = Dataset.of(whole, RuleSettings.parse(rules))
    fitted = Recommender.fit(*recipes.values(), dataset, Origin.of(whole), options)  # type: ignore[call-arg]
    if out:
        fitted.save(out)
    return fitted


def load(file: PathLike, *, device: str = "auto") -> Recommender:
    """Open a model file."""
    return load_model(file, device)


def recommend(
    file: PathLike | Recommender,
    users: Ids | None = None,
    *,
    history: Source | None = None,
    k: int = 10,
    allow: Ids | PathLike | None = None,
    out: PathLike | None = None,
    device: str = "auto",
    **reading: Any,
) -> pl.DataFrame:
    """`Recommender.recommend`. `allow` may also be a file of items, or ids joined by commas."""
    if out:
        check_target(out, file, history, allow)
    model = _opened(file, device)
    if isinstance(allow, str | os.PathLike):
        is_file = os.path.exists(allow) or str(allow).endswith((".csv", ".txt", ".parquet"))  # noqa: PTH110
        allow = (
            read_item_list(allow) if is_file else [part.strip() for part in str(allow).split(",")]
        )
    events = None if history is None else model.read(history, _reading(**reading))
    table = model.recommend(users, history=events, k=k, allow=allow)
    if out:
        write_table(table, out)
    return table


def evaluate(
    file: PathLike | Recommender,
    log: Source | Log | None = None,
    *,
    world: "WorldLike | None" = None,
    episodes: int = ONLINE_EPISODES,
    metrics: Names | None = None,
    seed: int = 0,
    device: str = "auto",
    **reading: Any,
) -> "Evaluation":
    """Score a model on the events of `log` that it does not hold, or in a `world`."""
    from longplay.metrics.names import parse_metrics
    from longplay.studies import evaluation
    from longplay.worlds.names import open_world
    from longplay.worlds.online import OnlineTest

    if (log is None) == (world is None):
        raise LongplayError("Give either --log or --world.")
    model, names = _opened(file, device), parse_metrics(metrics, online=world is not None)
    result = evaluation.Evaluation(model=model.card.model, metrics={})
    if world is None:
        events = log if isinstance(log, Log) else complete(model.read(log, _reading(**reading)))
        draws, result.held_out = evaluation.score_on_log(model, events, names, seed)
    else:
        test = OnlineTest(open_world(world), episodes, seed)
        draws = evaluation.score_in_world(model, test)
        result.references = evaluation.reference_returns(test)
    result.metrics = evaluation.estimates(draws, names)
    return result


def compare(
    log: Source | Log,
    models: Names | None = None,
    *,
    split: str = "time",
    valid: Source | Log | None = None,
    test: Source | Log | None = None,
    world: "WorldLike | None" = None,
    episodes: int = ONLINE_EPISODES,
    metrics: Names | None = None,
    seeds: int = 1,
    settings: Mapping[str, Any] | None = None,
    budget: float | None = None,
    out: PathLike | None = None,
    refit: bool = True,
    seed: int = 0,
    device: str = "auto",
    **reading: Any,
) -> "Comparison":
    """Train models on one split, pick on validation, report on test, and save them in `out`.

    With `refit`, the pick is fitted again on the whole log: that file is `verdict.file`.
    """
    from longplay.metrics.names import parse_metrics
    from longplay.report.page import ShownComparison, write_report
    from longplay.studies.comparison import Plan, run_comparison
    from longplay.worlds.names import open_world
    from longplay.worlds.online import OnlineTest

    if seeds < 1:
        raise LongplayError("--seeds must be at least 1.")
    options = FitOptions.parse({"seed": seed, "device": device, "budget": budget})
    names = parse_metrics(metrics, online=world is not None)
    usual = ["ndcg_liked@10", "ndcg@10", "i_hit_rate", "preference_correlation"]
    headline = names if metrics else [*names[:3], usual[0]] if world else usual
    online = None if world is None else OnlineTest(open_world(world), episodes, seed)
    whole = read_log(log, **reading)
    recipes, rules = make_recipes(
        models or DEFAULT_FIELD, settings or {}, model_class, RuleSettings.model_fields
    )
    if valid is None and test is None:
        parts = split_log(whole, split, seed)
    else:
        reading.pop("min_events", None)
        parts = given_split(
            whole, *(None if part is None else read_log(part, **reading) for part in (valid, test))
        )
        events = parts.log.events
        whole = replace(
            whole, events=events.sort("time", maintain_order=True) if whole.has("time") else events
        )
    folder = _folder(out, "longplay-out")
    world_name = (
        None
        if world is None
        else str(world)
        if isinstance(world, str | os.PathLike)
        else type(world).__name__
    )
    plan = Plan(
        whole,
        parts,
        recipes,
        RuleSettings.parse(rules),
        names,
        headline,
        options,
        seeds,
        folder,
        online,
        world_name,
        refit,
    )
    result = ShownComparison(**dict(run_comparison(plan)))
    result.report = str(folder / "report.html")
    write_report(result, result.report)
    return result


def simulate(
    world: "WorldLike",
    logger: str = "mixed",
    events: int = 10_000,
    *,
    out: PathLike | None = None,
    seed: int = 0,
) -> pl.DataFrame:
    """A log of `logger` in `world`: `user, item, feedback, time, episode, propensity`."""
    from longplay.worlds.logs import simulate_log
    from longplay.worlds.names import open_world

    log = simulate_log(open_world(world), logger, events, FitOptions.parse({"seed": seed}).seed)
    if out:
        write_table(log, out)
    return log


def demo(out: PathLike | None = None, *, seed: int = 0, device: str = "auto") -> "Comparison":
    """In `clickbait`, compare CQL with the same network trained to chase the next rating."""
    folder = _folder(out, "longplay-demo")
    simulate("clickbait", "mixed", 250_000, out=folder / "clickbait.csv", seed=seed)
    return compare(
        folder / "clickbait.csv",
        ["cql", "rating-chaser=cql", "popular", "random"],
        settings={"rating-chaser.gamma": 0, "rating-chaser.steps": 800},
        world="clickbait",
        out=folder,
        refit=False,
        seed=seed,
        device=device,
    )


def models() -> list[dict[str, Any]]:
    """Each model's name, what it is, and its settings with their defaults."""
    classes = {name: model_class(name) for name in MODELS}
    return [
        {
            "name": name,
            "task": "next-item",
            "about": cls.__doc__.splitlines()[0],
            "settings": config_class(cls)().model_dump(),
        }
        for name, cls in classes.items()
    ]


def _reading(
    columns: str | Columns | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    time_format: str | None = None,
) -> Reading:
    return Reading(
        columns=parse_columns(columns),
        encoding=encoding,
        separator=separator,
        time_format=time_format,
    )


def _opened(file: PathLike | Recommender, device: str) -> Recommender:
    return load(file, device=device) if isinstance(file, str | os.PathLike) else file


def _folder(out: PathLike | None, parent: str) -> Path:
    """`out`, or a new numbered folder, so that a default never overwrites an earlier run."""
    numbered = (Path(parent, f"run-{number}") for number in itertools.count(1))
    folder = Path(out).expanduser() if out else next(path for path in numbered if not path.exists())
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LongplayError(f"Cannot make the folder {folder}: {error.strerror}.") from None
    return folder
