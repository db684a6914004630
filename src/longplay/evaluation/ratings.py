"""How rating models are compared, evaluated and tuned: each time by a `RatingEvaluator`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from longplay.datasets.log import Log
from longplay.datasets.splits import Split
from longplay.errors import LongplayError
from longplay.evaluation.comparison.trials import Trials, with_settings
from longplay.evaluation.comparison.verdict import decide_ratings
from longplay.evaluation.metrics.intervals import Draws
from longplay.evaluation.metrics.names import ERRORS
from longplay.evaluation.new_events import held_by_none
from longplay.evaluation.options import ScoringOptions
from longplay.evaluation.rating_evaluator import RatingEvaluator
from longplay.evaluation.results import Comparison, Evaluation, Scores
from longplay.mdp.fit import Fit, FitOptions
from longplay.mdp.rules import RuleSettings
from longplay.model.card import Origin
from longplay.model.predictor import Predictor
from longplay.model.recipes import Recipe
from longplay.ratings.encoder import RatingLog

_TAG_FREE = "-tag-free"


def parse_metrics(names: str | Iterable[str] | None, online: bool) -> list[str]:
    """Both errors are always reported."""
    return [*ERRORS]


def compare(trials: Trials, asked: ScoringOptions) -> Comparison:
    """Each model is fitted twice: on 70% to be picked on the next 10%, and on 80% to be tested."""
    split, events, seed = trials.split, trials.split.log.events, trials.options.seed
    streams = asked.stream or split.name in ("time", "given")
    protocols, main = ["frozen", *["stream"] * streams], "stream" if asked.stream else "frozen"
    tag_free = _without_tags(trials)
    trials = replace(trials, recipes={**trials.recipes, **tag_free}, fits_per_trial=2)

    def first(size: int) -> tuple[RatingLog, Origin]:
        log = replace(split.log, events=events.head(size)).in_time_order()
        return RatingLog.of(log, trials.rules.max_tags), Origin.of(Split(log, split.name, size))

    early, late = first(split.n_train), first(split.n_train + split.n_valid)
    validation = RatingEvaluator(early[0], events.slice(split.n_train, split.n_valid), seed)
    test = RatingEvaluator(late[0], events.tail(split.n_test), seed)

    fits: dict[tuple[str, int, int], Fit] = {}

    def fit(recipe: Recipe, data: tuple[RatingLog, Origin], options: FitOptions) -> Predictor:
        """A tag-free model gets as many updates as it did with tags, however long they take."""
        key = options.label.removesuffix(_TAG_FREE), options.seed, data[1].trained_events
        tagged = fits.get(key) if options.label in tag_free else None
        if matched := bool(tagged and tagged.cut_short and hasattr(recipe.config, "steps")):
            recipe = with_settings(recipe, steps=fits[key].updates)
        model = trials.fit(Predictor.fit, recipe, *data, options=options, timed=not tagged)
        model.card.fit.cut_short |= matched
        fits[key] = model.card.fit
        return model

    def trial(recipe: Recipe, options: FitOptions) -> tuple[Predictor, Scores]:
        chosen, model = (fit(recipe, data, options) for data in (early, late))
        found = validation.score(chosen, main)
        return model, replace(
            test.score(model, main, protocols),
            validation={name: found.test[name] for name in ERRORS},
            undertrained=chosen.card.fit.cut_short or model.card.fit.cut_short,
        )

    results, field = trials.run(trial)
    for label, scores in field.items():
        results[label].record(scores, ERRORS)
    tag_effects = {
        label: {
            p: (field[label].test[f"{p}/all/rmse"] - field[other].test[f"{p}/all/rmse"]).estimate()
            for p in protocols
        }
        for other in tag_free
        if other in field and (label := other.removesuffix(_TAG_FREE)) in field
    }
    protocol = trials.protocol(
        task="ratings",
        items=len(late[0].items),
        main=main,
        groups={name: int(mask.sum()) for name, mask in test.groups.items()},
        causal=split.is_in_time_order and late[0].labels.causal,
    )
    result = Comparison(
        protocol=protocol,
        headline=[*ERRORS],
        models=results,
        verdict=decide_ratings(field),
        tag_effects=tag_effects,
    )
    return trials.conclude(result, trials.rules)


def evaluate(
    models: Sequence[Predictor], log: Log, asked: ScoringOptions, options: FitOptions
) -> Evaluation:
    """On the ratings that no model holds."""
    new = log.events.filter(held_by_none([model.holds(log) for model in models], log))
    main = "stream" if asked.stream else "frozen"
    scores = [RatingEvaluator(m.rating_log, new, options.seed).score(m, main) for m in models]
    return Evaluation.of(models[0].card.model, [*ERRORS], scores)


def objective(
    recipe: Recipe, split: Split, rules: RuleSettings, metric: str | None, options: FitOptions
) -> tuple[str, Callable[[Recipe, FitOptions], Draws]]:
    """The metric to tune by, and what measures it."""
    if (metric := metric or "rmse") not in ERRORS:
        raise LongplayError("Rating models are tuned by rmse or mae.")

    def measure(recipe: Recipe, options: FitOptions) -> Draws:
        trained = RatingLog.of(split.training, rules.max_tags)
        model = Predictor.fit(recipe, trained, Origin.of(split), options)
        held = split.log.events.slice(split.n_train, split.n_valid)
        return RatingEvaluator(trained, held, options.seed).score(model, "frozen").test[metric]

    return metric, measure


def _without_tags(trials: Trials) -> dict[str, Recipe]:
    """Given tags, the first model that reads them also runs without."""
    for label, recipe in trials.recipes.items():
        if trials.log.tags is not None and getattr(recipe.config, "tags", False):
            return {label + _TAG_FREE: with_settings(recipe, tags=False)}
    return {}
