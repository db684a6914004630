"""Fit a model, or go on from one."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from longplay.api.outputs import side_tables
from longplay.api.recommend import item_list
from longplay.datasets.attributes import read_attributes
from longplay.datasets.catalogue import Catalogue, read_catalogue
from longplay.datasets.files.output import PathLike, check_target, copy_permissions
from longplay.datasets.files.sources import located
from longplay.datasets.ids import Ids
from longplay.datasets.log import Log, forgetting
from longplay.datasets.log_reader import LogLike, read_log
from longplay.datasets.user_lists import user_list
from longplay.errors import LongplayError, logger
from longplay.mdp.fit import FitOptions
from longplay.model.card import Card
from longplay.model.continuation import nothing_new
from longplay.model.recommender import Recommender
from longplay.model.side_tables import with_users
from longplay.tasks import Model, find_task, load

_WITHOUT_A_LOG = ("items", "items_query", "text_model", "users", "users_query", "encoding")


def train(
    log: LogLike | None,
    model: str | None = None,
    *,
    task: str = "next-item",
    out: PathLike | None = None,
    from_: PathLike | Model | None = None,
    retire: Ids | PathLike | None = None,
    forget: Ids | PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    budget: float | None = None,
    seed: int = 0,
    device: str = "auto",
    **reading: Any,
) -> Model:
    """Fit one model on the whole log, and save it if there is an `out`.

    With `from_`, go on from that model with the log's newer events. The items in `retire` are never
    shown again. The events and attributes of the users in `forget` are dropped, from the log and
    from that model. With no log, only `retire`, `forget`, `items` and `users` change the model.

    After Ctrl-C the result's `card.fit.interrupted` is true. It is saved as `OUT.partial`, and `out`
    is left as it was.
    """
    options = FitOptions.parse(
        {"seed": seed, "device": device, "budget": budget, "interruptible": True}
    )
    if out:
        check_target(out, log, retire, forget, *side_tables(reading).values())
    progress = Path(f"{out}.checkpoint").expanduser() if out else None
    resumed = progress is not None and progress.exists()
    gone = user_list(forget, reading.get("encoding"))
    if from_ is not None:
        fitted = load(from_, model=model, device=device)
        steps = _further_steps(fitted.card, model, settings or {})
        kind = find_task(fitted.card.task)
        kind.accept(retire=retire)
        if log is None:
            fitted = _with_tables(fitted, None if gone is not None else steps, reading, options)
            newer = nothing_new(fitted.card.origin)
        else:
            newer = read_log(log, like=fitted.card.origin, **reading)
        if log is not None or gone is not None:
            fitted = kind.continue_fit(fitted, _without(newer, gone), steps, options)
    elif log is None:
        raise LongplayError("Give a log to train on.")
    else:
        kind = find_task(task)
        kind.accept(retire=retire)
        recipes, rules = kind.recipes([name := model or kind.models.field[0]], settings)
        if len(recipes) > 1:
            raise LongplayError("`train` fits one model. Use `compare` for several.")
        (recipe,), whole = recipes.values(), _without(read_log(log, **reading), gone)
        options = options.model_copy(update={"label": name})
        if progress and recipe.budgeted:
            checkpoint = progress, _identity(whole, name, recipe.config, rules, seed)
            options = options.model_copy(update={"checkpoint": checkpoint})
        fitted = kind.fit(recipe, whole, rules, options)
    if retire is not None:
        assert isinstance(fitted, Recommender)
        fitted = fitted.retire(item_list(retire, reading.get("encoding")))
    if fitted.card.fit.interrupted:
        _keep_interrupted(fitted, out, resumable=options.checkpoint is not None)
        return fitted
    if out:
        fitted.save(out)
    if out and options.checkpoint:
        options.checkpoint[0].unlink(missing_ok=True)
        if resumed:
            _partial_file(out).unlink(missing_ok=True)
    fit, events = fitted.card.fit, fitted.card.origin.trained_events
    if budget and from_ is None and fit.seconds >= budget and 0 < fit.transitions < events:
        logger.warning(
            f"The budget ran out {fit.transitions / events:.0%} of the way through a first pass "
            "over the log. Raise --budget for a better model."
        )
    return fitted


def _without(log: Log, users: Ids | None) -> Log:
    return log if users is None else forgetting(log, users)


def _partial_file(out: PathLike) -> Path:
    """Where the model of an interrupted fit goes, in place of `out`."""
    return Path(f"{out}.partial").expanduser()


def _keep_interrupted(fitted: Model, out: PathLike | None, resumable: bool) -> None:
    if not out:
        logger.warning("Interrupted: this is the best model so far.")
        return
    fitted.save(partial := _partial_file(out))
    copy_permissions(Path(out).expanduser(), partial)
    logger.warning(
        f"Interrupted: {out} was not written. The best model so far is in {partial}."
        + " The same command resumes the fit." * resumable
    )


def _with_tables(
    fitted: Model, steps: int | None, reading: Mapping[str, Any], options: FitOptions
) -> Model:
    """What `from_` does without a log. An option that would have no effect is refused."""
    given = {name: value for name, value in reading.items() if value is not None}
    given |= {"set steps": steps} if steps else {}
    if idle := [name for name in given if name not in _WITHOUT_A_LOG]:
        raise LongplayError(
            f"--{idle[0].replace('_', '-')} needs a log. Give one, or leave the option out."
        )
    task = find_task(fitted.card.task)
    task.accept(users=given.get("users"))
    # The card is to tell of this call's work, and of the earlier fit only what later ones need.
    card, columns = fitted.card, fitted.card.origin.columns
    idle_fit = card.fit.model_copy(update={"seconds": 0.0, "transitions": 0, "interrupted": False})
    fitted = replace(fitted, card=card.model_copy(update={"fit": idle_fit}))
    items, users = (
        located(given.get(name), encoding=given.get("encoding"), query=given.get(f"{name}_query"))
        for name in ("items", "users")
    )
    if users is not None:
        assert isinstance(fitted, Recommender)
        key = columns.get("user", columns.get("episode"))
        fitted = with_users(fitted, read_attributes(users, key))
    if items is not None or "text_model" in given:
        table = Catalogue.blank() if items is None else read_catalogue(items, columns["item"])
        fitted = task.with_items(fitted, table.read_by(given.get("text_model")), options)
    return fitted


def _further_steps(card: Card, model: str | None, settings: Mapping[str, Any]) -> int | None:
    """Any `steps` among the settings. The rest may only repeat what the model has."""
    recipes, rules = find_task(card.task).recipes([card.model], settings)
    asked = recipes[card.model].config.model_dump(mode="json", exclude_unset=True)
    asked |= rules.model_dump(exclude_unset=True)
    steps, own = asked.pop("steps", None), card.rules.model_dump() | card.settings
    own["recommended"] = card.rules.recommended_setting
    if model not in (None, card.model) or any(own.get(key) != asked[key] for key in asked):
        raise LongplayError(
            f"--from keeps the model, {card.model}, and all its settings but steps."
        )
    return steps


def _identity(log: Log, *choices: object) -> str:
    items = log.catalogue or Catalogue.blank()
    about, model = (items.features, items.cells, items.vectors), items.text_model
    tables = (each for each in (log.events, log.tags, log.attributes, *about) if each is not None)
    return repr(
        (
            choices,
            model and model.name,
            [table.with_row_index().hash_rows().sum() for table in tables],
        )
    )
