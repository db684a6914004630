"""Results as text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from longplay.explanations.results import Behaviour, Explanation
from longplay.report import wording

if TYPE_CHECKING:  # these import PyTorch, which `inspect` does without
    from longplay.evaluation.estimators.support import Support
    from longplay.evaluation.experiment import Experiment
    from longplay.evaluation.inspection import Inspection
    from longplay.evaluation.metrics.intervals import Estimate
    from longplay.evaluation.policy_table import PolicyEstimate
    from longplay.evaluation.results import Comparison, ErrorProfile, Evaluation
    from longplay.studies.study import StudyResult
    from longplay.studies.tuning import Tuning

_CELL_WIDTH = 29
_LEGEND = (
    "An effect is what a past event adds to the item's lead over the best alternatives. "
    "A number in brackets is the user's feedback."
)


def console() -> Console:
    """Prints users' text as it is. Into a pipe or a file, nothing is squeezed to fit."""
    width = None if Console().is_terminal else 140
    return Console(markup=False, emoji=False, highlight=False, width=width)


def show_lines(lines: Iterable[str]) -> None:
    for line in lines:
        console().print(line, soft_wrap=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*(Column(title, overflow="fold") for title in header), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    console().print(table)


def show_inspection(result: Inspection) -> None:
    show_table(["what", "found"], wording.profile_rows(result))
    show_table(["models that suit it", "why"], list(result.models.items()))


def show_explanation(result: Explanation | Behaviour) -> None:
    if isinstance(result, Behaviour):
        show_lines([*result.sentences, *([f"Plots: {result.report}"] if result.report else [])])
        return
    show_lines([result.sentence])
    if result.now is not None and result.later is not None:
        later = f"and {result.later:+.3g} later" if result.later else "with no effect found later"
        show_lines([f"Its value is {result.now:.3g} now, {later}."])
    if not result.ignores_history and (effects := wording.largest_effects(result, 10)):
        show_table(["because of", "effect"], [[name, f"{effect:+.3g}"] for name, effect in effects])
        show_lines([_LEGEND] * bool(result.because))
    if result.because and result.features:
        rows = [[each.feature, f"{each.effect:+.3g}"] for each in result.features]
        show_table(["attribute or context", "effect"], rows)
    if result.because and result.tags:
        show_table(["tag", "effect"], [[tag.tag, f"{tag.effect:+.3g}"] for tag in result.tags])


def show_study(result: StudyResult) -> None:
    for finding in result.findings:
        show_lines([f"{finding.title}. {finding.note}".strip()])
        show_table(finding.header, wording.finding_cells(finding))
    show_lines(f"Failed: {failure}" for failure in result.failures)
    show_lines([f"{result.cells} cells, {result.resumed} from an earlier run."])
    show_lines([f"Results: {result.results}", f"Report: {result.report}"])


def show_tuning(result: Tuning) -> None:
    scores = {"default": result.default, "best trial": result.best}
    _show_estimates(["settings", f"validation {result.metric}"], scores)
    kept = "No trial was shown to beat the defaults, so they are kept."
    if chosen := [f"--set {key}={value:.4g}" for key, value in result.settings.items()]:
        kept = f"Chosen: {' '.join(chosen)}"
    show_lines([f"{result.trials} trials, {result.pruned} pruned. {kept}", f"Wrote {result.file}."])


def show_evaluation(result: Evaluation) -> None:
    if result.held_out:
        show_lines(wording.held_out_lines(result.held_out))
    if result.against and result.differences:
        columns = result.metrics, result.against, result.differences
        rows = [[name, *(_cell(column[name]) for column in columns)] for name in result.differences]
        other = "current" if result.against == result.current else "the other"
        show_table(["metric", "this model", other, "difference, paired"], rows)
        reasons = dict.fromkeys(each.reason for each in result.differences.values() if each.reason)
        show_lines(f"Withheld: {reason}" for reason in reasons)
    else:
        _show_estimates(["metric", result.model], result.metrics)
    if result.current and result.current != result.against:
        _show_estimates(["metric", "current"], result.current)
    if result.support:
        _show_support(result.support)
    if result.references:
        _show_estimates(["logger", "return"], result.references)
    for protocol, profile in result.protocols.items():
        rows = [[group, *map(_cell, found.values())] for group, found in profile.groups.items()]
        show_table([protocol, "rmse", "mae"], rows)


def show_estimate(result: PolicyEstimate) -> None:
    _show_estimates(["estimator", "feedback per row"], result.metrics | {"(logged)": result.logged})
    _show_support(result.support)


def show_experiment(result: Experiment) -> None:
    from longplay.evaluation.experiment import percent

    show_lines([result.conclusion, *wording.experiment_lines(result)])
    arms = result.arms.values()
    rows = [
        [name, *(_cell(arm.metrics[name]) for arm in arms), percent(lift)]
        for name, lift in result.lifts.items()
    ]
    sizes = [[name, *(f"{getattr(arm, name):,}" for arm in arms)] for name in ("users", "lists")]
    show_table(["metric", *result.arms, "lift"], sizes + rows)
    show_lines([f"Report: {result.report}"])


def show_comparison(result: Comparison) -> None:
    verdict = result.verdict
    show_lines([f"{wording.headline(result)}.", *wording.verdict_lines(result)])
    show_lines(f"- {reason}" for reason in verdict.reasons)
    show_lines([*[f"To serve it: {verdict.command}"] * bool(verdict.command), "", *verdict.notes])
    show_lines(f"  {name}: {advice}" for name, advice in verdict.trust.items())
    show_lines(wording.protocol_lines(result.protocol))
    scored = {label: model for label, model in result.models.items() if not model.error}
    errors = wording.error_tables(result)  # where there are any, they hold the headline's metrics
    for title, profiles in errors.items():
        _show_errors(title, profiles)
    fitting = max((console().width - 22) // _CELL_WIDTH, 1)
    for begin in range(0, 0 if errors else len(result.headline), fitting):
        names = result.headline[begin : begin + fitting]
        rows = [
            [label, *(_cell(model.metrics[name]) for name in names), f"{model.seconds:.1f}"]
            for label, model in scored.items()
        ]
        show_table(["model", *names, "seconds"], rows)
    for names in list(wording.goal_metrics(result).values())[::-1]:
        rows = [[label, *(_cell(m.metrics[name]) for name in names)] for label, m in scored.items()]
        show_table(["model", *names], rows)
    if result.facts and result.facts.logged_parts:
        show_lines([wording.logged_parts_line(result.facts)])
    show_lines(wording.tag_lines(result))
    show_lines(
        f"{label} failed. {model.error}" for label, model in result.models.items() if model.error
    )
    if result.references:
        _show_estimates(["logger", "return"], result.references)
    show_lines([f"Report, with every metric: {result.report}"])
    show_lines([f"Model to use: {verdict.file}"] * (not verdict.expected_to_lose))


def show_demo(result: Comparison) -> None:
    show_comparison(result)
    show_lines(["", *wording.demo_lines(result)])


def show_models(models: Sequence[Mapping[str, Any]]) -> None:
    def described(model: Mapping[str, Any]) -> str:
        defaults = (f"{key}={value}".lower() for key, value in model["settings"].items())
        return "\n".join([model["about"], " ".join(defaults)]).strip()

    rows = [[model["name"], model["task"], described(model)] for model in models]
    show_table(["model", "task", "what it is, and its settings"], rows)


def _show_support(support: Support) -> None:
    show_lines([wording.support_line(support)])
    if positions := support.positions:
        rows = [[str(place), *map(_cell, found.values())] for place, found in positions.items()]
        show_table(["position", *next(iter(positions.values()))], rows)


def _show_errors(title: str, profiles: Mapping[str, ErrorProfile]) -> None:
    groups = ["old users", "new users", "new items"]
    rows = [
        [
            label,
            *map(_cell, profile.groups["all"].values()),
            *(_cell(profile.groups[group]["rmse"]).split()[0] for group in groups),
        ]
        for label, profile in profiles.items()
    ]
    show_table([title, "rmse", "mae", *(f"rmse, {group}" for group in groups)], rows)


def _show_estimates(header: list[str], estimates: Mapping[str, Estimate]) -> None:
    show_table(header, [[name, _cell(value, True)] for name, value in estimates.items()])


def _cell(estimate: Estimate, with_reason: bool = False) -> str:
    if estimate.value is None:
        return f"none: {estimate.reason}" if with_reason else "withheld"
    value, span = wording.number(estimate.value), wording.interval(estimate)
    return f"{value} ({span})" if span else value
