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
from longplay.model.fitted import Ids
from longplay.model.loading import TASKS, Model, load_model, models_of
from longplay.model.predictor import Predictor
from longplay.model.recipes import Recipe, config_class, make_recipes
from longplay.model.recommender import Recommender
from longplay.naming import users_class
from longplay.ratings.ledger import Ledger
from longplay.tables.catalogue import read_catalogue, read_item_list
from longplay.tables.files import Source
from longplay.tables.log import Log, complete, k_core, read_events
from longplay.tables.reading import Reading
from longplay.tables.roles import Columns, parse_columns
from longplay.tables.splits import given_split, split_log, split_ratings, unsplit
from longplay.tables.tags import read_tags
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
    items: Source | None = None,
    tags: Source | None = None,
    tag_names: Source | None = None,
    columns: str | Columns | None = None,
    min_events: int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    time_format: str | None = None,
) -> Log:
    """Read a path, or a polars or pandas frame. Every function that takes a log takes these too."""
    log = source
    if not isinstance(log, Log):
        log = complete(read_events(source, _reading(columns, encoding, separator, time_format)))
    if items is not None:
        log = replace(log, catalogue=read_catalogue(items, log.columns["item"]))
        _need_overlap(log, log.catalogue.titles, "--items")  # type: ignore[union-attr]
    if tags is not None:
        log = replace(log, tags=read_tags(tags, log.columns, tag_names, time_format))
        _need_overlap(log, log.tags, "--tags")  # type: ignore[arg-type]
    return k_core(log, min_events) if min_events else log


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
    task: str = "next-item",
    out: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    budget: float | None = None,
    seed: int = 0,
    device: str = "auto",
    **reading: Any,
) -> Model:
    """Fit one model on the whole log, and save it if there is an `out`."""
    name = model or models_of(task).field[0]
    recipes, rules = _recipes(task, [name], settings)
    if len(recipes) > 1:
        raise LongplayError("`train` fits one model. Use `compare` for several.")
    (recipe,) = recipes.values()
    options = FitOptions.parse({"seed": seed, "device": device, "budget": budget, "label": name})
    if out:
        check_target(out, log, *reading.values())
    whole, fitted = unsplit(read_log(log, **reading)), None
    if task == "ratings":
        fitted = Predictor.fit(
            recipe, Ledger.of(whole.log, rules.max_tags), Origin.of(whole), options
        )
    fitted = fitted or Recommender.fit(recipe, Dataset.of(whole, rules), Origin.of(whole), options)
    if out:
        fitted.save(out)
    return fitted


def load(file: PathLike | Model, *, model: str | None = None, device: str = "auto") -> Model:
    """Open a model file. One of your own class opens only if `model` names that `module:Class`."""
    return load_model(file, device, model) if isinstance(file, str | os.PathLike) else file


def recommend(
    file: PathLike | Model,
    users: Ids | None = None,
    *,
    history: Source | None = None,
    k: int = 10,
    allow: Ids | PathLike | None = None,
    out: PathLike | None = None,
    model: str | None = None,
    device: str = "auto",
    **reading: Any,
) -> pl.DataFrame:
    """A model's `recommend`. `allow` may also be a file of items, or ids joined by commas."""
    if out:
        check_target(out, file, history, allow)
    fitted = load(file, model=model, device=device)
    if isinstance(allow, str | os.PathLike):
        is_file = os.path.exists(allow) or str(allow).endswith((".csv", ".txt", ".parquet"))  # noqa: PTH110
        allow = (
            read_item_list(allow) if is_file else [part.strip() for part in str(allow).split(",")]
        )
    events = None if history is None else fitted.read(history, _reading(**reading))
    return _written(fitted.recommend(users, history=events, k=k, allow=allow), out)


def predict(
    file: PathLike | Model,
    pairs: Source,
    *,
    stream: bool = False,
    rounded: bool = False,
    out: PathLike | None = None,
    model: str | None = None,
    device: str = "auto",
    **reading: Any,
) -> pl.DataFrame:
    """A rating model's `predict`."""
    if out:
        check_target(out, file, pairs)
    fitted = load(file, model=model, device=device)
    if not isinstance(fitted, Predictor):
        raise LongplayError(
            "This model ranks items. To predict ratings, train with --task ratings."
        )
    given = fitted.read(pairs, _reading(**reading), without=[] if stream else ["feedback"])
    return _written(fitted.predict(given, stream=stream, rounded=rounded), out)


def evaluate(
    file: PathLike | Model,
    log: Source | Log | None = None,
    *,
    world: "WorldLike | None" = None,
    episodes: int = ONLINE_EPISODES,
    metrics: Names | None = None,
    stream: bool = False,
    task: str | None = None,
    model: str | None = None,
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
    fitted = load(file, model=model, device=device)
    if task and models_of(task).task != fitted.card.task:
        raise LongplayError(f"This model's task is {fitted.card.task}, not {task}.")
    _check_options(fitted.card.task, world, stream)
    if world is None and not isinstance(log, Log):
        log = complete(fitted.read(log, _reading(**reading)))
    if isinstance(fitted, Predictor):
        return evaluation.evaluate_predictor(fitted, read_log(log), stream, seed)
    names = parse_metrics(metrics, online=world is not None)
    result = evaluation.Evaluation(model=fitted.card.model, metrics={})
    if world is None:
        draws, result.held_out = evaluation.score_on_log(fitted, read_log(log), names, seed)
    else:
        test = OnlineTest(open_world(world), episodes, seed)
        draws = evaluation.score_in_world(fitted, test)
        result.references = evaluation.reference_returns(test)
    result.metrics = evaluation.estimates(draws, names)
    return result


def compare(
    log: Source | Log,
    models: Names | None = None,
    *,
    task: str = "next-item",
    split: str = "time",
    valid: Source | Log | None = None,
    test: Source | Log | None = None,
    world: "WorldLike | None" = None,
    episodes: int = ONLINE_EPISODES,
    metrics: Names | None = None,
    stream: bool = False,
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

    With `refit`, the pick is fitted again on the whole log: that file is `verdict.file`. For
    ratings both protocols are reported, and `stream` says which one `metrics` and the pick follow.
    """
    from longplay.metrics.names import headline_metrics, parse_metrics
    from longplay.report.page import ShownComparison, write_report
    from longplay.studies.comparison import compare_policies
    from longplay.studies.contest import Plan
    from longplay.studies.rating_comparison import compare_predictors
    from longplay.worlds.names import open_world, world_name
    from longplay.worlds.online import OnlineTest

    if seeds < 1:
        raise LongplayError("--seeds must be at least 1.")
    _check_options(models_of(task).task, world, stream)
    options = FitOptions.parse({"seed": seed, "device": device, "budget": budget})
    names = [] if task == "ratings" else parse_metrics(metrics, online=world is not None)
    online = None if world is None else OnlineTest(open_world(world), episodes, seed)
    whole = read_log(log, **reading)
    if valid is None and test is None:
        parts = (split_ratings if task == "ratings" else split_log)(whole, split, seed)
    else:
        alike = {name: value for name, value in reading.items() if name in Reading.model_fields}
        parts = given_split(
            whole, *(part if part is None else read_log(part, **alike) for part in (valid, test))
        )
        whole = parts.log.in_time_order()
    recipes, rules = _recipes(task, models or models_of(task).field, settings)
    plan = Plan(whole, parts, recipes, rules, options, seeds, _folder(out, "longplay-out"), refit)
    if task == "ratings":
        found = compare_predictors(plan, stream)
    else:
        headline = names if metrics else headline_metrics(online is not None)
        found = compare_policies(plan, names, headline, online, world_name(world))
    result = ShownComparison(**dict(found) | {"report": str(plan.out / "report.html")})
    write_report(result, plan.out / "report.html")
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

    return _written(
        simulate_log(open_world(world), logger, events, FitOptions.parse({"seed": seed}).seed), out
    )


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


def check(name: Any) -> list[str]:
    """What a policy or a world, given as `module:Class` or as the class, breaks of its protocol."""
    from longplay.studies.checking import problems_of

    return problems_of(users_class(name) if isinstance(name, str) else name)


def models(task: str | None = None) -> list[dict[str, Any]]:
    """Each model's name, task, what it is, and its settings with their defaults."""
    return [
        {
            "name": name,
            "task": table.task,
            "about": table.find(name).__doc__.splitlines()[0],
            "settings": config_class(table.find(name))().model_dump(),
        }
        for table in ([models_of(task)] if task else TASKS.values())
        for name in table.classes
    ]


def _recipes(
    task: str, models: Names, settings: Mapping[str, Any] | None
) -> tuple[dict[str, Recipe], RuleSettings]:
    general = ["max_tags"] if task == "ratings" else list(RuleSettings.model_fields)
    recipes, rules = make_recipes(models, settings or {}, models_of(task), general)
    return recipes, RuleSettings.parse(rules)


def _check_options(task: str, world: object, stream: bool) -> None:
    if task == "ratings" and world is not None:
        raise LongplayError("--world tests next-item models. Rating models are tested on a log.")
    if task != "ratings" and stream:
        raise LongplayError("--stream is for --task ratings.")


def _need_overlap(log: Log, table: pl.DataFrame, flag: str) -> None:
    if len(table) and not log.events["item"].is_in(table["item"].unique().implode()).any():
        raise LongplayError(
            f"No item of {flag} is in the log: it has {table['item'][0]!r}, and the log has "
            f"{log.events['item'][0]!r}. Ids are text, so they must be written alike."
        )


def _written(table: pl.DataFrame, out: PathLike | None) -> pl.DataFrame:
    if out:
        write_table(table, out)
    return table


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


def _folder(out: PathLike | None, parent: str) -> Path:
    """`out`, or a new numbered folder, so that a default never overwrites an earlier run."""
    numbered = (Path(parent, f"run-{number}") for number in itertools.count(1))
    folder = Path(out).expanduser() if out else next(path for path in numbered if not path.exists())
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LongplayError(f"Cannot make the folder {folder}: {error.strerror}.") from None
    return folder
