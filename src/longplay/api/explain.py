"""Explain a pick, or a whole policy."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from longplay.datasets.files.output import PathLike, check_target
from longplay.datasets.files.sources import Source, located
from longplay.datasets.log_reader import reading_of
from longplay.errors import LongplayError
from longplay.explanations.results import Behaviour, Explanation
from longplay.model.recommender import Recommender
from longplay.model.stored_users import Values
from longplay.tasks import Model, find_task, load

if TYPE_CHECKING:
    from longplay.worlds.names import WorldLike


def explain(
    file: PathLike | Model,
    user: str | int | None = None,
    *,
    history: Source | None = None,
    item: str | int | None = None,
    attributes: Source | Mapping[str, Any] | None = None,
    context: Values | None = None,
    overall: bool = False,
    world: WorldLike | None = None,
    logger: str = "mixed",
    out: PathLike | None = None,
    model: str | None = None,
    seed: int = 0,
    device: str = "auto",
    **reading: Any,
) -> Explanation | Behaviour:
    """Why one user gets `item`, or their top pick. With `overall`, how the policy behaves.

    In a `world`, that includes one session beside `logger`'s. `out` is a page with the plots.
    """
    if overall == (user is not None or history is not None):
        raise LongplayError("Give one of --user, --history and --overall.")
    if not overall and (out or world):
        raise LongplayError(
            "--out and --world are for --overall. To keep one explanation, use --json."
        )
    fitted = load(file, model=model, device=device)
    task = find_task(fitted.card.task)
    if not task.accept(overall=overall):
        attributes = located(attributes, encoding=reading.get("encoding"))
        return fitted.explain(
            user,
            history=None if history is None else fitted.read(history, reading_of(**reading)),
            item=item,
            **task.accept(attributes=attributes, context=context),
        )
    assert isinstance(fitted, Recommender)
    from longplay.api.outputs import new_folder
    from longplay.evaluation.behaviour import describe_policy
    from longplay.evaluation.world_scores import any_world
    from longplay.report.page import write_behaviour_report

    place = None if world is None else any_world(world, device)
    found = describe_policy(fitted, place, logger, seed)
    if out or world:
        page = out or new_folder(None, "longplay-out") / "behaviour.html"
        check_target(page, file, world)
        found.report = str(page)
        write_behaviour_report(found, fitted.card.model, page)
    return found
