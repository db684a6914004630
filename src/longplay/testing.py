"""The contract that every policy and world must keep, as checks that say what is broken."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from longplay.datasets.catalogue import Catalogue
from longplay.datasets.log import Log
from longplay.datasets.splits import unsplit
from longplay.errors import LongplayError, in_words
from longplay.mdp.dataset import Dataset
from longplay.mdp.fit import FitOptions, Fitted
from longplay.mdp.histories import Histories
from longplay.mdp.logged_scores import scores_along, step_along
from longplay.mdp.policy import Policy, Saved
from longplay.mdp.rules import RuleSettings
from longplay.model.card import Origin
from longplay.model.recipes import Recipe, config_class
from longplay.model.recommender import Recommender
from longplay.registry import users_class
from longplay.worlds.logs import simulate_log
from longplay.worlds.protocol import LoggedWorld, World, slate_size, step_slates

_ITEMS, _USERS, _EVENTS = 40, 30, 900
_QUICK = {"steps": 12, "batch_size": 64, "memory": 6, "sampled_items": 16}


def check(name: Any) -> list[str]:
    """What a policy or a world, given as `module:Class` or as the class, breaks of its protocol."""
    return problems_of(users_class(name) if isinstance(name, str) else name)


def problems_of(cls: Any, settings: Mapping[str, Any] | None = None) -> list[str]:
    """One sentence for each broken rule. A class with `visit` or `step` is taken for a world."""
    is_world = hasattr(cls, "visit") or hasattr(cls, "step")
    problems: list[str] = []
    try:
        problems.extend(
            _world_problems(cls()) if is_world else _policy_problems(cls, settings or {})
        )
    except Exception as error:
        problems.append(f"It failed: {in_words(error)}")
    return problems


def _policy_problems(cls: Any, settings: Mapping[str, Any]) -> Iterator[str]:
    if missing := [name for name in ("start", "scores", "observe") if not hasattr(cls, name)]:
        yield f"It has no {', '.join(missing)}."
        return
    config = config_class(cls)
    quick = {key: value for key, value in _QUICK.items() if key in config.model_fields}
    recipe = Recipe("checked", cls, config.parse(quick | dict(settings)))
    split, histories = unsplit(_sample_log()), _sample_histories()
    data = Dataset.of(split, RuleSettings()), Origin.of(split), FitOptions(device="cpu")
    model = Recommender.fit(recipe, *data)
    policy, state = model.policy, model.policy.start(histories)
    scores = np.array(policy.scores(state))
    if scores.shape != (len(histories), _ITEMS) or not np.isfinite(scores).all():
        yield f"scores must be finite, of shape (batch, items). For (5, 40) it gave {scores.shape}."
        return

    def differs(other: Policy, rows: np.ndarray | slice = slice(None)) -> bool:
        return _differ(other.scores(other.start(histories[rows])), scores[rows])

    order = np.array([4, 2, 2, 0, 1, 3])
    if differs(policy):
        yield "scores must be the same on every call."
    if differs(policy, order) or any(differs(policy, slice(row, row + 1)) for row in range(5)):
        yield "A user's scores must not depend on the batch's size or order."
    if _differ(policy.scores(state[order]), scores[order]):
        yield "state[rows] must be the state of those rows."
    policy.observe(state, np.arange(5), np.full(5, 5, np.float32))
    if _differ(policy.scores(state), scores):
        yield "observe must leave the old state as it was."
    yield from _trajectory_problems(policy, histories)
    if differs(Recommender.fit(recipe, *data).policy):
        yield "The same seed must give the same model."
    if differs(Recommender.restore(recipe, model.card, model.to_arrays(), "cpu").policy):
        unsaved = isinstance(policy, Fitted) and not isinstance(policy, Saved)
        yield (
            "Saving and loading must change no score." + " Add to_arrays and load_arrays." * unsaved
        )


def _trajectory_problems(policy: Policy, histories: Histories) -> Iterator[str]:
    def along(function: Callable[..., Any]) -> np.ndarray:
        scores = np.full((len(events), _ITEMS), np.nan)
        for at, part in function(policy, histories, events, _ITEMS):
            scores[at] = part
        return scores

    events, histories = np.arange(len(histories.item)), histories[:]
    histories.item[[4, 5, 30]] = _ITEMS + 7  # unknown to the policy
    restarted = policy.scores(policy.start(histories.before(events).known(_ITEMS)))
    if _differ(along(step_along), restarted):
        yield "observe must give the state that start gives for the longer history."
    elif _differ(along(scores_along), restarted):
        yield "scores_along must agree with start and scores."
    histories.item[50], histories.feedback[50] = (histories.item[50] + 1) % _ITEMS, 0.5
    if _differ(along(scores_along)[:51], restarted[:51]) and not _differ(
        along(step_along)[:51], restarted[:51]
    ):
        yield "A later event must change no earlier score."


def _world_problems(world: Any) -> Iterator[str]:
    if not isinstance(world, World):
        yield "A world needs n_users, n_items, visit and step."
        return
    users, keys = np.arange(6) % world.n_users, np.arange(6) * 7919 + 1

    def play(rows: np.ndarray) -> np.ndarray:
        """(steps, rows, 3) outcomes of the chosen visits, up to each one's end."""
        visits, live = world.visit(users[rows], keys[rows]), np.arange(len(rows))
        outcomes = np.zeros((1000, len(rows), 3))
        for step in range(len(outcomes)):
            items = (rows[live, None] + step + np.arange(slate_size(world))) % world.n_items
            feedback, *endings = step_slates(world, visits, live, items)
            outcomes[step, live] = np.column_stack([feedback.sum(1), *endings])
            if not len(live := live[~outcomes[step, live, 1:].any(1)]):
                break
        return outcomes

    together = play(np.arange(6))
    if not np.isfinite(together).all():
        yield "Feedback must be finite."
    if not together[..., 1:].any((0, 2)).all():
        yield "Episodes must end: one went on for 1,000 steps."
    if _differ(play(np.array([4, 1])), together[:, [4, 1]]):
        yield "An episode must depend only on its user, its key and its items."
    visits = world.visit(users, keys)
    if not isinstance(visits, tuple) or any(len(part) != 6 for part in visits):
        yield "visit must give a tuple of arrays, each with one row per visit."
    if not isinstance(world, LoggedWorld):
        return
    for logger in world.loggers:
        try:
            simulate_log(world, logger, 3000, seed=0)
        except LongplayError as error:
            yield str(error)


def _differ(a: np.ndarray, b: np.ndarray) -> bool:
    return np.shape(a) != np.shape(b) or not np.allclose(a, b, rtol=1e-3, atol=1e-3)


def _sample_log() -> Log:
    rng = np.random.default_rng(0)
    item = pl.Series(np.resize(np.arange(_ITEMS), _EVENTS)[rng.permutation(_EVENTS)]).cast(
        pl.String
    )
    user = np.sort(rng.integers(_USERS, size=_EVENTS))
    ids = item.unique(maintain_order=True)
    columns = {
        "user": user,
        "item": item,
        "feedback": rng.integers(1, 6, _EVENTS),
        "episode": np.arange(_EVENTS) // 8,
        "propensity": 1 / _ITEMS,
    }
    events = pl.DataFrame(columns).cast(
        {"user": pl.String, "episode": pl.String, "feedback": pl.Float64}
    )
    titles = pl.DataFrame({"item": ids, "title": ids})
    return Log(
        events,
        {"feedback": "rating"},
        catalogue=Catalogue(titles, titles.select("item", name=ids.str.tail(1))),
    )


def _sample_histories() -> Histories:
    """Known and unknown users, with long, short and empty histories of several episodes."""
    rng = np.random.default_rng(0)
    made = Histories.of([rng.integers(_ITEMS, size=size).tolist() for size in (9, 0, 80, 1, 20)])
    feedback = rng.integers(1, 6, len(made.item))
    starts = rng.random(len(made.item)) < 0.1
    user = np.array([3, -1, 0, -1, -1])
    return replace(
        made, user=user, feedback=feedback.astype(np.float32), starts=made.starts | starts
    )
