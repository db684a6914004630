"""Compare rating models, under each protocol apart."""

from dataclasses import replace

from longplay.datasets.splits import Split
from longplay.evaluation.comparison.contest import Contest, Plan
from longplay.evaluation.comparison.verdict import decide_ratings
from longplay.evaluation.metrics.intervals import Draws
from longplay.evaluation.rating_errors import RatingTest, with_groups
from longplay.evaluation.results import Comparison, ModelResult, Scores, estimates
from longplay.model.card import Origin
from longplay.model.predictor import Predictor
from longplay.model.recipes import Recipe
from longplay.ratings.encoder import RatingLog

METRICS = ["rmse", "mae"]


def compare_predictors(plan: Plan, stream: bool) -> Comparison:
    """Each model is fitted twice: on 70% to be picked on the next 10%, and on 80% to be tested."""
    split, events, seed = plan.split, plan.split.log.events, plan.options.seed
    protocols = ["frozen", "stream"] if stream or split.name in ("time", "given") else ["frozen"]
    main = "stream" if stream else "frozen"
    twins = _tag_free_twins(plan)
    contest = Contest(plan := replace(plan, recipes={**plan.recipes, **twins}), fits_per_trial=2)

    def first(size: int) -> tuple[RatingLog, Origin]:
        log = replace(split.log, events=events.head(size)).in_time_order()
        return RatingLog.of(log, plan.rules.max_tags), Origin.of(Split(log, split.name, size))

    early, late = first(split.n_train), first(split.n_train + split.n_valid)
    validation = RatingTest(early[0], events.slice(split.n_train, split.n_valid), seed)
    test = RatingTest(late[0], events.tail(split.n_test), seed)

    def headline(draws: dict[str, Draws]) -> dict[str, Draws]:
        return {name: draws[f"{main}/all/{name}"] for name in METRICS}

    def trial(label: str, seed: int, result: ModelResult) -> tuple[Predictor, Scores]:
        picked_by, _ = validation.score(contest.fit(Predictor.fit, label, seed, *early), main)
        model = contest.fit(Predictor.fit, label, seed, *late)
        draws: dict[str, Draws] = {}
        for protocol in protocols:
            scores, profile = test.score(model, protocol)
            draws |= scores
            result.protocols.setdefault(protocol, profile)
        return model, Scores(headline(picked_by), draws | headline(draws))

    results, scored = contest.enter_all(trial)
    for label, scores in scored.items():
        results[label].metrics = estimates(scores.test, METRICS)
        for protocol, profile in results[label].protocols.items():
            with_groups(profile, scores.test, protocol)
    tag_effects = {
        label: {
            p: (scored[label].test[f"{p}/all/rmse"] - scored[twin].test[f"{p}/all/rmse"]).estimate()
            for p in protocols
        }
        for twin in twins
        if twin in scored and (label := twin.removesuffix("-tag-free")) in scored
    }
    described = contest.protocol(
        task="ratings",
        items=len(late[0].items),
        main=main,
        groups=test.sizes(),
        causal=split.is_in_time_order and late[0].labels.causal,
    )
    result = Comparison(
        protocol=described,
        headline=METRICS,
        models=results,
        verdict=decide_ratings(scored),
        tag_effects=tag_effects,
    )
    return contest.conclude(result, plan.rules)


def _tag_free_twins(plan: Plan) -> dict[str, Recipe]:
    """Given tags, the first model that reads them also runs without."""
    aware = [
        label for label, recipe in plan.recipes.items() if getattr(recipe.config, "tags", False)
    ]
    return {
        f"{label}-tag-free": replace(
            plan.recipes[label],
            config=plan.recipes[label].config.model_copy(update={"tags": False}),
        )
        for label in (aware[:1] if plan.log.tags is not None else [])
    }
