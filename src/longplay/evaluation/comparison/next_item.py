"""Compare next-item models: train each on one split, score them alike, and pick one."""

import logging

from longplay.datasets.candidates import CandidateTable
from longplay.datasets.splits import TEST
from longplay.errors import LongplayError
from longplay.evaluation.arena import Arena
from longplay.evaluation.comparison.contest import Contest, Plan
from longplay.evaluation.comparison.verdict import decide
from longplay.evaluation.inspection import ChosenRules
from longplay.evaluation.metrics.names import ESTIMATED, with_parts
from longplay.evaluation.online import OnlineTest
from longplay.evaluation.results import Comparison, ModelResult, Scores, estimates
from longplay.evaluation.world_scores import reference_returns
from longplay.mdp.dataset import Dataset
from longplay.model.card import Origin
from longplay.model.current import CURRENT, current_model
from longplay.model.recommender import Recommender

logger = logging.getLogger("longplay")


def compare_policies(
    plan: Plan,
    metrics: list[str],
    headline: list[str],
    online: OnlineTest | None,
    world: str | None,
    candidates: CandidateTable | None = None,
) -> Comparison:
    with_twin = not online or bool(ESTIMATED.keys() & metrics)
    contest, origin = Contest(plan, extra_fits=with_twin), Origin.of(plan.split)
    dataset = Dataset.of(plan.split, plan.rules, candidates)
    metrics = with_parts(metrics, dataset.domain.rules.goal)
    arena, twin_file = Arena(dataset, plan.options.seed, online), None
    if candidates and not arena.test(TEST).candidate_lists:
        raise LongplayError(
            f"{candidates.name} has no list for any test event. Give the newest too."
        )
    dataset.warn_if_all_liked()
    if with_twin:
        arena.fit_twin(plan.options.model_copy(update={"budget": contest.budget.share()}))
        contest.budget.spend(arena.twin.seconds if arena.twin else 0)
    if arena.twin:
        logger.info(f"The twin: fitted in {arena.twin.seconds:.1f} s")
        arena.twin_world().save(twin_file := str(plan.out / "twin.longplay"))

    def trial(label: str, seed: int, _: ModelResult) -> tuple[Recommender, Scores]:
        model = contest.fit(Recommender.fit, label, seed, dataset, origin)
        return model, arena.score(model, metrics)

    results, field = contest.enter_all(trial)
    if dataset.candidate_lists and dataset.candidate_lists.score is not None:
        results[CURRENT] = ModelResult(model=CURRENT, settings={})
        field[CURRENT] = arena.score(
            current_model(dataset, dataset.candidate_lists, origin), metrics
        )
        results[CURRENT].validation = estimates(
            field[CURRENT].validation, field[CURRENT].validation
        )
    for label, scores in field.items():
        results[label].metrics = estimates(scores.test, metrics)
        results[label].support = scores.support
    facts, rules = arena.facts(), dataset.domain.rules
    verdict = decide(field, facts, arena.judge.logged_return(), online is not None)
    # The pick is fitted again under the rules that it was judged by.
    judged_by = plan.rules.model_copy(update={"episode": rules.episode, "repeats": rules.repeats})
    protocol = contest.protocol(
        task="next-item",
        items=dataset.domain.n_items,
        rules=ChosenRules.of(rules),
        world=world,
        test=arena.test(TEST).summary(),
        causal=plan.split.is_in_time_order and dataset.causal_labels,
    )
    if verdict.metric != "twin":  # what the pick was made by comes first
        headline = sorted(headline, key=lambda name: name == "twin")
    references = reference_returns(online) if online else None
    result = Comparison(
        protocol=protocol,
        headline=headline,
        models=results,
        references=references,
        verdict=verdict,
        facts=facts,
        twin=twin_file,
    )
    return contest.conclude(result, judged_by)
