"""Compare next-item models: train each on one split, score them alike, and pick one."""

from longplay.mdp.dataset import Dataset
from longplay.metrics.intervals import Draws
from longplay.metrics.offline import OfflineTest
from longplay.model.card import Origin
from longplay.model.recommender import Recommender
from longplay.studies.contest import Contest, Plan
from longplay.studies.evaluation import estimates, reference_returns, score_in_world, world_items
from longplay.studies.inspection import ChosenRules
from longplay.studies.results import Comparison, ModelResult
from longplay.studies.verdict import decide
from longplay.tables.splits import TEST, VALID, unsplit
from longplay.worlds.online import OnlineTest

_RANKING_CRITERIA = ["ndcg_liked@10", "ndcg@10"]


def compare_policies(
    plan: Plan,
    metrics: list[str],
    headline: list[str],
    online: OnlineTest | None,
    world: str | None,
) -> Comparison:
    contest, origin, dataset = (
        Contest(plan),
        Origin.of(plan.split),
        Dataset.of(plan.split, plan.rules),
    )
    if online:
        world_items(dataset.events.items.ids, online.world)
    tests = {
        part: OfflineTest(dataset.held_out(part), dataset.domain, plan.options.seed)
        for part in (VALID, TEST)
    }
    criteria = ["return"] if online else _RANKING_CRITERIA

    def trial(
        label: str, seed: int, _: ModelResult
    ) -> tuple[Recommender, dict[str, Draws], dict[str, Draws]]:
        model = contest.fit(Recommender.fit, label, seed, dataset, origin)
        own = dataset.with_episodes(model.card.rules.episode)
        played = score_in_world(model, online) if online else {}
        validation = tests[VALID].score(model.policy, criteria, own.starts(VALID))
        test = tests[TEST].score(
            model.policy, list(dict.fromkeys(metrics + criteria)), own.starts(TEST)
        )
        return model, validation | played, test | played

    results, scored = contest.enter_all(trial)
    for entry in scored.values():
        entry.result.metrics = estimates(entry.test, metrics)
        entry.result.validation = estimates(entry.validation, criteria)
    verdict = decide(scored, criteria)
    verdict.file, rules = results[verdict.pick].file, dataset.domain.rules
    if plan.refit:  # under the rules that it was judged by
        settings = plan.rules.model_copy(
            update={"episode": rules.episode, "repeats": rules.repeats}
        )
        whole = unsplit(plan.log)
        final = contest.fit(
            Recommender.fit,
            verdict.pick,
            plan.options.seed,
            Dataset.of(whole, settings),
            Origin.of(whole),
        )
        verdict.file = contest.save(final, f"{verdict.pick}.final")
    protocol = contest.protocol(
        task="next-item",
        items=dataset.domain.n_items,
        rules=ChosenRules.of(rules),
        world=world,
        test=tests[TEST].summary(),
    )
    references = reference_returns(online) if online else None
    return Comparison(
        protocol=protocol, headline=headline, models=results, references=references, verdict=verdict
    )
