"""Results as HTML pages that need nothing else."""

from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

from longplay.datasets.files.output import PathLike, replacing
from longplay.evaluation.experiment import Experiment, percent
from longplay.evaluation.metrics.names import how_to_read
from longplay.evaluation.results import Comparison
from longplay.explanations.results import Behaviour
from longplay.report import charts, wording
from longplay.report.renderer import render, templates
from longplay.studies.study import StudyResult

templates.filters |= {
    "number": wording.number,
    "interval": wording.interval,
    "how_to_read": how_to_read,
    "percent": percent,
}
templates.globals |= {"charts": charts, "wording": wording}


class ShownComparison(Comparison):
    """A comparison that displays as a table in a notebook."""

    def _repr_html_(self) -> str:
        return render("notebook.html", result=self)


def write_report(result: Comparison, path: PathLike) -> None:
    scored = {label: model for label, model in result.models.items() if not model.error}
    versions = {name: version(name) for name in ("longplay", "torch", "numba", "polars")}
    metrics = list(next(iter(scored.values())).metrics)
    _write(path, "report.html", result=result, scored=scored, metrics=metrics, versions=versions)


def write_study_report(result: StudyResult, folder: Path) -> None:
    """The study's page, and for ratings one more for each log, with its curves and errors."""
    pages = {name: f"log-{number}.html" for number, name in enumerate(result.comparisons, 1)}
    for name, comparison in result.comparisons.items():
        write_report(comparison, folder / pages[name])
    _write(folder / "report.html", "study.html", result=result, pages=pages)


def write_behaviour_report(result: Behaviour, model: str, path: PathLike) -> None:
    _write(path, "behaviour.html", result=result, model=model)


def write_experiment_report(result: Experiment, path: PathLike) -> None:
    _write(path, "experiment.html", result=result)


def _write(path: PathLike, template: str, **values: Any) -> None:
    plotly = (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
    with replacing(path) as scratch:
        scratch.write_text(render(template, plotly=plotly, **values), encoding="utf-8")
