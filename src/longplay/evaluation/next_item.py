"""How next-item models are compared, evaluated and tuned: each time by one `Evaluator`."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from longplay.datasets.candidates import CandidateTable, read_candidates
from longplay.datasets.log import Log
from longplay.datasets.splits import Split
from longplay.errors import LongplayError, logger
from longplay.evaluation.comparison.trials import Trials
from longplay.evaluation.comparison.verdict import decide
from longplay.evaluation.estimators.names import (
    DECIDING,
    ESTIMATORS,
    SIMULATED,
    default_estimators,
    estimators_of,
)
from longplay.evaluation.evaluator import Evaluator
from longplay.evaluation.inspection import ChosenRules
from longplay.evaluation.metrics.intervals import Draws
from longplay.evaluation.metrics.names import (
    ONLINE,
    RANKING_CRITERIA,
    WITHIN_SLATES,
    parse_metrics,
    with_parts,
)
from longplay.evaluation.new_events import evaluator_after, events_held, held_by_none
from longplay.evaluation.options import ScoringOptions
from longplay.evaluation.results import Comparison, Evaluation, ModelResult, Scores
from longplay.evaluation.world_scores import reference_returns, score_in_world
from longplay.mdp.candidates import CandidateLists, Current
from longplay.mdp.dataset import Dataset
from longplay.mdp.fit import FitOptions
from longplay.mdp.rules import RuleSettings
from longplay.model.card import Origin
from longplay.model.recipes import Recipe
from longplay.model.recommender import Recommender
from longplay.selection.rules import build_rules, described
from longplay.selection.rules.item_table import ItemTable
from longplay.settings import Settings

_CURRENT = "current"  # the label of the ranker that runs now
_AMONG_NEW = "ndcg_new@10"


def compare(trials: Trials, asked: ScoringOptions) -> Comparison:
    split, online, options = trials.split, asked.online, trials.options
    candidates = _candidates(asked, trials.log.columns)
    if candidates and _CURRENT in trials.recipes:
        raise LongplayError("With --candidates, the label `current` is their own ranker's.")
    dataset, origin = Dataset.of(split, trials.rules, candidates), Origin.of(split)
    rules, lists = dataset.domain.rules, dataset.candidate_lists
    items = ItemTable(dataset.events.items, dataset.domain.n_items, dataset.domain.items.cells)
    list_rules = build_rules(asked.list_rules, items)  # a wrong one is refused before any fit
    by_twin = rules.recommended and not online  # own choices have no logging policy to beat
    metrics = headline = asked.metrics or []
    if asked.metrics is None:
        slates = [*WITHIN_SLATES] * trials.log.has("slate")
        metrics = parse_metrics(None, bool(online)) + default_estimators() * by_twin + slates
        offline = [DECIDING] * by_twin + [*RANKING_CRITERIA, "i_hit_rate"]
        headline = ([*ONLINE, RANKING_CRITERIA[0]] if online else offline) + slates
    metrics = with_parts(metrics, rules.goal)
    evaluator, twin_file = Evaluator(dataset, options.seed, online), None
    if asked.metrics is None and evaluator.on_test.takes_new_item.any():
        metrics, headline = [*metrics, _AMONG_NEW], [*headline, _AMONG_NEW]
    if candidates and not evaluator.on_test.candidate_lists:
        raise LongplayError(
            f"{candidates.name} has no list for any test event. Give the newest too."
        )
    dataset.warn_if_all_liked()
    if by_twin or ESTIMATORS.keys() & metrics:
        trials.budget.fits += 1
        evaluator.fit_twin(options.model_copy(update={"budget": trials.budget.share()}))
        trials.budget.spend(evaluator.twin.seconds if evaluator.twin else 0)
    if evaluator.twin:
        logger.info(f"The twin: fitted in {evaluator.twin.seconds:.1f} s")
        evaluator.twin_world().save(twin_file := str(trials.out / "twin.longplay"))

    def trial(recipe: Recipe, options: FitOptions) -> tuple[Recommender, Scores]:
        model = trials.fit(Recommender.fit, recipe, dataset, origin, options=options)
        return model, evaluator.score(replace(model, list_rules=list_rules), metrics)

    results, field = trials.run(trial)
    if lists and lists.score is not None:
        recipe = Recipe(_CURRENT, lambda *_: Current(lists), Settings())
        current = Recommender.fit(recipe, dataset, origin, options)
        results[_CURRENT] = ModelResult(model=_CURRENT, settings={})
        field[_CURRENT] = evaluator.score(current, metrics)
    for label, scores in field.items():
        results[label].record(scores, metrics)
    facts = evaluator.facts()
    verdict = decide(field, facts, evaluator.logged_returns[0], online is not None)
    if verdict.metric != DECIDING:  # what the pick was made by comes first
        headline = sorted(headline, key=lambda name: name == DECIDING)
    protocol = trials.protocol(
        task="next-item",
        items=dataset.domain.n_items,
        rules=ChosenRules.of(rules),
        world=asked.world,
        list_rules=described(asked.list_rules),
        test=evaluator.on_test.summary(),
        causal=split.is_in_time_order and dataset.causal_labels,
    )
    result = Comparison(
        protocol=protocol,
        headline=headline,
        models=results,
        references=reference_returns(online) if online else None,
        verdict=verdict,
        facts=facts,
        twin=twin_file,
    )
    # The pick is fitted again under the rules that it was judged by.
    judged_by = trials.rules.model_copy(update={"episode": rules.episode, "repeats": rules.repeats})
    return trials.conclude(result, judged_by)


def evaluate(
    models: Sequence[Recommender], log: Log, asked: ScoringOptions, options: FitOptions
) -> Evaluation:
    """The queries are the events that no model holds. The rest is history."""
    candidates, names = _candidates(asked, models[0].card.origin.columns), asked.metrics
    if names is None:
        names = parse_metrics(None, online=False) + [*WITHIN_SLATES] * log.has("slate")
        names += estimators_of("step") * log.has("propensity")
    held = [events_held(model, log) for model in models]
    new, scores, summaries = held_by_none(held, log), [], []
    for model, own in zip(models, held, strict=True):
        evaluator, metrics = evaluator_after(model, log, own, new, names, candidates, options.seed)
        if evaluator.needs_twin(metrics):
            evaluator.fit_twin(options)
        scores.append(evaluator.test(model, metrics, asked.explore))
        summaries.append(evaluator.on_test.summary())
    ranker = _current(model, evaluator.lists)
    current = evaluator.test(ranker, metrics) if ranker else None
    found = Evaluation.of(models[0].card.model, metrics, scores, current)
    return found.model_copy(update={"held_out": summaries[0]})


def evaluate_in_world(models: Sequence[Recommender], asked: ScoringOptions) -> Evaluation:
    assert asked.online
    table, test, scores = _candidates(asked, models[0].card.origin.columns), asked.online, []
    for model in models:
        lists = CandidateLists.of(table, model.events.items, model.card.n_items) if table else None
        scores.append(Scores(test=score_in_world(model, test, lists)))
    ranker = _current(model, lists)
    current = Scores(test=score_in_world(ranker, test, lists)) if ranker else None
    names = parse_metrics(asked.metrics, online=True)
    found = Evaluation.of(models[0].card.model, names, scores, current)
    return found.model_copy(update={"references": reference_returns(test)})


def objective(
    recipe: Recipe, split: Split, rules: RuleSettings, metric: str | None, options: FitOptions
) -> tuple[str, Callable[[Recipe, FitOptions], Draws]]:
    """The metric to tune by, and what measures it. Any twin is fitted here, with `options`."""
    name, twin = metric and parse_metrics([metric], online=False)[0], None
    if name in estimators_of("return") or (not name and getattr(recipe.cls, "long_term", False)):
        shared = Evaluator(Dataset.of(split, rules), options.seed)
        if name or shared.domain.rules.recommended:
            shared.fit_twin(options)
        if (twin := shared.twin) and shared.domain.rules.recommended and not shared.why_no_returns:
            name = name or SIMULATED
    name, returns = name or RANKING_CRITERIA[0], " or ".join(estimators_of("return"))

    def measure(recipe: Recipe, options: FitOptions) -> Draws:
        evaluator = Evaluator(Dataset.of(split, rules), options.seed, twin=twin)
        model = Recommender.fit(recipe, evaluator.dataset, Origin.of(split), options)
        missing = Draws(reason=f"Tune by a ranking metric, or by {returns} on a larger log.")
        return evaluator.validate(model, [name]).get(name, missing)

    return name, measure


def _candidates(asked: ScoringOptions, columns: dict[str, str]) -> CandidateTable | None:
    return None if asked.candidates is None else read_candidates(asked.candidates, columns)


def _current(model: Recommender, lists: CandidateLists | None) -> Recommender | None:
    """The ranker that scored the candidates, if any did, in the model's place."""
    return replace(model, policy=Current(lists)) if lists and lists.score is not None else None
