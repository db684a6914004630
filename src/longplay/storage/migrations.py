"""Bring the content of an older file up to today's format, as it is read."""

from collections.abc import Callable
from typing import Any

import numpy as np

from longplay.datasets.columns.scales import NEUTRAL_STARS, just_above, least_liked_amount
from longplay.datasets.splits import TRAIN

FORMAT_VERSION = 2

Record = dict[str, Any]
Arrays = dict[str, np.ndarray]


def migrate(record: Record, arrays: Arrays, written: int) -> None:
    """Change, in place, the content of a file whose format version is `written`."""
    for last_version, family, step in MIGRATIONS:
        if written <= last_version and family in (record.get("task"), record.get("model")):
            step(record, arrays)


def _add_least_liked(record: Record, arrays: Arrays) -> None:
    """It was stored only where the user had set it."""
    feedback, above_zero = record["rules"]["feedback"], just_above(0)
    kind, given = feedback["kind"], feedback.get("threshold")
    if given is not None:
        ignorable = feedback.get("zero_is_ignored") or kind != "rating"
        feedback["least_liked"] = max(given, above_zero) if ignorable else given
    elif kind == "rating":
        feedback["least_liked"] = just_above(feedback["scale"] * NEUTRAL_STARS / 5)
    elif kind != "amount":
        feedback["least_liked"] = above_zero
    elif "policy.popularity" in arrays and record["settings"].get("liked_only"):
        # A classic model that reads only liked events must go on reading the same ones.
        feedback["least_liked"] = just_above(feedback["scale"])
    elif record["task"] == "twin":
        feedback["least_liked"] = least_liked_amount(arrays["histories.feedback"])
    else:
        trained = arrays["events.feedback"][arrays["events.part"] == TRAIN]
        feedback["least_liked"] = least_liked_amount(trained)


def _rename_context_weights(record: Record, arrays: Arrays) -> None:
    for name in list(arrays):
        arrays[name.replace(".trunk.situation.", ".trunk.context.")] = arrays.pop(name)


def _complete_recommender(record: Record, arrays: Arrays) -> None:
    """The earliest retired no item, counted no updates, and gave a custom encoder no users."""
    arrays.setdefault("retired", np.frombuffer(b"[]", np.uint8))
    fit = record["fit"]
    fit.setdefault("updates", max((point["step"] for point in fit["curve"]), default=0))
    if (items := arrays.get("policy.trunk.items.weight")) is not None:
        users = np.zeros((1 + record["n_users"], items.shape[1]), np.float32)
        arrays.setdefault("policy.trunk.users.weight", users)


def _add_provenance(record: Record, arrays: Arrays) -> None:
    """`auto` and the twin each decided this for themselves, and other models had no use for it."""
    rules, stated = record["rules"], record.get("settings", {}).get("recommended", "auto")
    if record["task"] == "twin":
        rules["recommended"] = bool(arrays["twin.facts"][1])
    elif stated != "auto":
        rules |= {"recommended": stated == "yes", "recommended_basis": "set"}
    else:
        leans = record.get("model") == "auto" and arrays["policy.lean"].any()
        rules["recommended"] = bool(leans or "events.propensity" in arrays)


def _keep_only_the_ranker(record: Record, arrays: Arrays) -> None:
    """Of `auto`'s weights, those for what is logged and liked carry over. Its effects do not."""
    for name in ("anchor", "variety"):
        record["settings"].pop(name, None)
    for name in [
        "directions",
        "by_sameness",
        "by_item",
        "by_take",
        "lean",
        "trusted",
        "narrowness",
    ]:
        arrays.pop(f"policy.{name}", None)


def _drop_twin_weights(record: Record, arrays: Arrays) -> None:
    """They were networks' weights. A twin with none is fitted to its histories as it opens."""
    for name in [name for name in arrays if name.startswith("twin.")]:
        del arrays[name]


def _unmask_bcq(record: Record, arrays: Arrays) -> None:
    """It was trained with no mask, and so keeps its answers without one."""
    arrays["policy.margin"] = np.full(1, -np.inf, np.float32)


def _add_miss_cost(record: Record, arrays: Arrays) -> None:
    """Networks were trained to read ignored picks, and at a cost of 0 they still do."""
    if "policy.reward_weights" in arrays:  # any value model, since a user's may subclass ours
        arrays["policy.miss_cost"] = np.zeros(1, np.float32)


def _hide_no_ids(record: Record, arrays: Arrays) -> None:
    """Only the networks that predict the logged item have this setting, and `liked_only`."""
    if "policy.trunk.items.weight" in arrays and "liked_only" in record["settings"]:
        record["settings"]["hidden_ids"] = 0.0


def _keep_full_rarity(record: Record, arrays: Arrays) -> None:
    record["settings"]["rarity"] = 1.0


#: In the order in which they run: the last format version that needs the step, the task or the
#: model whose files it is for, and the step.
MIGRATIONS: list[tuple[int, str, Callable[[Record, Arrays], None]]] = [
    (1, "next-item", _add_least_liked),
    (1, "next-item", _rename_context_weights),
    (1, "next-item", _complete_recommender),
    (1, "next-item", _add_provenance),
    (1, "next-item", _add_miss_cost),
    (1, "next-item", _hide_no_ids),
    (1, "content", _keep_full_rarity),
    (1, "auto", _keep_only_the_ranker),
    (1, "bcq", _unmask_bcq),
    (1, "twin", _add_least_liked),
    (1, "twin", _add_provenance),
    (1, "twin", _drop_twin_weights),
]
