"""Results as text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from longplay.metrics.intervals import Estimate
from longplay.report.wording import (
    demo_lines,
    error_tables,
    held_out_lines,
    interval,
    number,
    protocol_lines,
    tag_lines,
)
from longplay.studies.evaluation import Evaluation
from longplay.studies.inspection import Inspection
from longplay.studies.results import Comparison, ErrorProfile

_CELL_WIDTH = 29


def console() -> Console:
    """Prints users' text as it is. Into a pipe or a file, nothing is squeezed to fit."""
    width = None if Console().is_terminal else 140
    return Console(markup=False, emoji=False, highlight=False, width=width)


def show_lines(lines: Iterable[str]) -> None:
    for line in lines:
        console().print(line, soft_wrap=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*row)
    console().print(table)


def show_inspection(result: Inspection) -> None:
    rows = [
        (name, f"{getattr(result, name):,}") for name in ("events", "users", "items", "episodes")
    ]
    rows += [(f"{role} column", column) for role, column in result.columns.items()]
    if result.ignored_columns:
        rows.append(("ignored columns", ", ".join(result.ignored_columns)))
    if feedback := result.feedback:
        spread = f"{feedback.min:g} to {feedback.max:g}, mean {feedback.mean:.4g}"
        rows.append(
            ("feedback", f"{feedback.kind}s from {spread}; {feedback.liked_share:.1%} liked")
        )
    if time := result.time:
        rows.append(("time", f"{time.first} to {time.last}; {time.tied_share:.1%} tied"))
    rows += [(f"{name} rule", rule) for name, rule in result.rules]
    rows += [(f"skipped: {reason}", f"{count:,}") for reason, count in result.skipped.items()]
    show_table(["what", "found"], rows)


def show_evaluation(result: Evaluation) -> None:
    if result.held_out:
        show_lines(held_out_lines(result.held_out))
    _show_estimates(["metric", result.model], result.metrics)
    if result.references:
        _show_estimates(["logger", "return"], result.references)
    for protocol, profile in result.protocols.items():
        rows = [[group, *map(_cell, found.values())] for group, found in profile.groups.items()]
        show_table([protocol, "rmse", "mae"], rows)


def show_comparison(result: Comparison) -> None:
    show_lines([f"Pick: {result.verdict.pick}", *result.verdict.reasons, ""])
    show_lines(protocol_lines(result.protocol))
    scored = {label: model for label, model in result.models.items() if not model.error}
    for title, profiles in error_tables(result).items():
        _show_errors(title, profiles)
    fitting = max((console().width - 22) // _CELL_WIDTH, 1)
    for begin in range(0, 0 if result.protocol.main else len(result.headline), fitting):
        names = result.headline[begin : begin + fitting]
        rows = [
            [label, *(_cell(model.metrics[name]) for name in names), f"{model.seconds:.1f}"]
            for label, model in scored.items()
        ]
        show_table(["model", *names, "seconds"], rows)
    show_lines(tag_lines(result))
    show_lines(
        f"{label} failed. {model.error}" for label, model in result.models.items() if model.error
    )
    if result.references:
        _show_estimates(["logger", "return"], result.references)
    show_lines(
        [f"Report, with every metric: {result.report}", f"Model to use: {result.verdict.file}"]
    )


def show_demo(result: Comparison) -> None:
    show_comparison(result)
    show_lines(["", *demo_lines(result)])


def show_models(models: Sequence[Mapping[str, Any]]) -> None:
    def described(model: Mapping[str, Any]) -> str:
        defaults = (f"{key}={value}".lower() for key, value in model["settings"].items())
        return "\n".join([model["about"], " ".join(defaults)]).strip()

    rows = [[model["name"], model["task"], described(model)] for model in models]
    show_table(["model", "task", "what it is, and its settings"], rows)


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
        return f"none: {estimate.reason}" if with_reason else "undefined"
    return f"{number(estimate.value)} ({interval(estimate)})"
