"""How a fitted policy behaves, with one session in a world if there is one."""

import numpy as np

from longplay.errors import unknown
from longplay.evaluation.online import OnlineTest
from longplay.evaluation.world_scores import score_in_world
from longplay.explanations.behaviour import Recorded, probe
from longplay.explanations.results import Behaviour
from longplay.explanations.sentences import about_behaviour
from longplay.mdp.policy import batches
from longplay.model.explanations import plain_label
from longplay.model.recommender import Recommender
from longplay.worlds.protocol import World

_USERS = 200


def describe_policy(model: Recommender, world: World | None, logger: str, seed: int) -> Behaviour:
    events, n_items = model.events, model.card.n_items
    sample = np.random.default_rng(seed).permutation(len(events.users))[
        next(batches(_USERS, n_items // 4))
    ]
    histories = model.as_seen(model.stored(events.users.ids.gather(sample)))
    counts = np.bincount(events.item, minlength=n_items)[:n_items]
    found = probe(
        model.policy,
        model.selector(seed=seed),
        model.domain,
        histories,
        counts,
        float(events.feedback.min()),
    )
    found.genre = found.genre and plain_label(found.genre)
    found.sentences = about_behaviour(found)
    if world:
        score_in_world(model, OnlineTest(own := Recorded(world), 1, seed))
        found.sessions[model.card.model] = own.session
        if loggers := getattr(world, "loggers", ()):
            if logger not in loggers:
                raise unknown("logger", logger, loggers)
            OnlineTest(theirs := Recorded(world), 1, seed).score_logger(logger)
            found.sessions[f"the {logger} logger"] = theirs.session
    return found
