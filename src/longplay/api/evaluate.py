"""Score a fitted model."""

from collections.abc import Iterable
from typing import Any

from longplay.api.load import load
from longplay.datasets.candidates import read_candidates
from longplay.datasets.files.output import PathLike
from longplay.datasets.files.sources import Source, located
from longplay.datasets.log import Log
from longplay.datasets.log_reader import read_log
from longplay.errors import LongplayError
from longplay.evaluation.fitted_models import Evaluation, evaluate_in_world, evaluate_on_log
from longplay.evaluation.metrics.names import (
    PER_STEP,
    WITHIN_SLATES,
    parse_metrics,
)
from longplay.evaluation.online import OnlineTest
from longplay.evaluation.world_scores import any_world
from longplay.mdp.fit import FitOptions
from longplay.model.loader import Model, models_of
from longplay.model.recommender import Recommender
from longplay.worlds.names import WorldLike

Names = str | Iterable[str]

ONLINE_EPISODES = 2000


def evaluate(
    file: PathLike | Model,
    log: Source | Log | None = None,
    *,
    world: WorldLike | None = None,
    episodes: int = ONLINE_EPISODES,
    metrics: Names | None = None,
    stream: bool = False,
    against: PathLike | Model | None = None,
    candidates: Source | None = None,
    explore: float = 0.0,
    task: str | None = None,
    model: str | None = None,
    seed: int = 0,
    device: str = "auto",
    **reading: Any,
) -> Evaluation:
    """Score a model on the events of `log` that it does not hold, or in a `world`.

    With `against`, differences from that model get paired intervals. With `explore`, the off-policy
    estimates are for a policy that makes that share of its picks at random. With `candidates`, the
    model is judged as their re-ranker.
    """

    if (log is None) == (world is None):
        raise LongplayError("Give either --log or --world.")
    if not 0 <= explore <= 1:
        raise LongplayError("--explore must be from 0 to 1.")
    pair = [load(each, model=model, device=device) for each in (file, against) if each is not None]
    task = models_of(task).task if task else pair[0].card.task
    if any(each.card.task != task for each in pair):
        raise LongplayError(f"Every model here must be for the task {task}.")
    check_options(task, world, stream, candidates)
    candidates = located(candidates, encoding=reading.get("encoding"))
    origin = pair[0].card.origin
    lists = None if candidates is None else read_candidates(candidates, origin.columns)
    names = (
        ["rmse", "mae"] if task == "ratings" else parse_metrics(metrics, online=world is not None)
    )
    if world is not None:
        policies = [each for each in pair if isinstance(each, Recommender)]
        return evaluate_in_world(
            policies, OnlineTest(any_world(world, device), episodes, seed), names, lists
        )
    events = read_log(log, like=origin, **reading)
    if metrics is None and task != "ratings":
        names += [*WITHIN_SLATES] * events.has("slate") + [*PER_STEP] * events.has("propensity")
    options = FitOptions.parse({"seed": seed, "device": device})
    return evaluate_on_log(pair, events, names, stream, explore, options, lists)


def check_options(task: str, world: object, stream: bool, candidates: object) -> None:
    if task == "ratings" and candidates is not None:
        raise LongplayError("--candidates is for next-item models.")
    if task == "ratings" and world is not None:
        raise LongplayError("--world tests next-item models. Rating models are tested on a log.")
    if task != "ratings" and stream:
        raise LongplayError("--stream is for --task ratings.")
