"""Score a fitted model."""

from collections.abc import Iterable
from typing import Any

from longplay.api.recommend import given_rules
from longplay.datasets.files.output import PathLike
from longplay.datasets.files.sources import Source, located
from longplay.datasets.log_reader import LogLike, read_log
from longplay.errors import LongplayError
from longplay.evaluation.experiment import warn_of_several_models
from longplay.evaluation.online import OnlineTest
from longplay.evaluation.options import ScoringOptions
from longplay.evaluation.results import Evaluation
from longplay.evaluation.world_scores import any_world
from longplay.mdp.fit import FitOptions
from longplay.tasks import Model, Task, find_task, load
from longplay.worlds.names import WorldLike, world_name

Names = str | Iterable[str]

ONLINE_EPISODES = 2000


def evaluate(
    file: PathLike | Model,
    log: LogLike | None = None,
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
    estimates are for a policy that draws that share of its picks, as served. With `candidates`, the
    model is judged as their re-ranker. Rules on lists, such as `bar`, hold for both models.
    """

    if (log is None) == (world is None):
        raise LongplayError("Give either --log or --world.")
    if not 0 <= explore <= 1:
        raise LongplayError("--explore must be from 0 to 1.")
    rules, files = given_rules(reading), [each for each in (file, against) if each is not None]
    pair = [load(each, model=model, device=device).with_rules(**rules) for each in files]
    kind = find_task(task := task or pair[0].card.task)
    if any(each.card.task != task for each in pair):
        raise LongplayError(f"Every model here must be for the task {task}.")
    kind.accept(rules=rules or None)
    options = FitOptions.parse({"seed": seed, "device": device})
    candidates = located(candidates, encoding=reading.get("encoding"))
    asked = scoring_options(kind, metrics, world, episodes, stream, candidates, options, explore)
    if asked.online:
        return kind.scoring.evaluate_in_world(pair, asked)
    events = read_log(log, like=pair[0].card.origin, **reading)
    if events.traffic:
        warn_of_several_models(events.traffic.decisions, events.name)
    return kind.scoring.evaluate(pair, events, asked, options)


def scoring_options(
    task: Task,
    metrics: Names | None,
    world: WorldLike | None,
    episodes: int,
    stream: bool,
    candidates: Source | None,
    options: FitOptions,
    explore: float = 0.0,
) -> ScoringOptions:
    task.accept(candidates=candidates, world=world, stream=stream)
    names = None if metrics is None else task.scoring.parse_metrics(metrics, world is not None)
    place = None if world is None else any_world(world, options.device)
    online = None if place is None else OnlineTest(place, episodes, options.seed)
    return ScoringOptions(names, online, world_name(world), candidates, explore, stream)
