"""A comparison as one HTML page that needs nothing else."""

from importlib.metadata import version
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from longplay.metrics.names import how_to_read
from longplay.report.charts import error_chart, interval_chart, learning_curve
from longplay.report.wording import error_tables, interval, number, protocol_lines, tag_lines
from longplay.studies.results import Comparison
from longplay.tables.writing import PathLike, replacing

_templates = Environment(
    loader=PackageLoader("longplay.report"), autoescape=True, undefined=StrictUndefined
)
_templates.filters |= {"number": number, "interval": interval, "how_to_read": how_to_read}


class ShownComparison(Comparison):
    """A comparison that displays as a table in a notebook."""

    def _repr_html_(self) -> str:
        return _templates.get_template("notebook.html").render(result=self)


def write_report(result: Comparison, path: PathLike) -> None:
    scored = {label: model for label, model in result.models.items() if not model.error}
    charts = [
        interval_chart(
            name, {label: m.metrics[name] for label, m in scored.items()}, result.verdict.pick
        )
        for name in result.headline
    ]
    page = _templates.get_template("report.html").render(
        result=result,
        metrics=list(next(iter(scored.values())).metrics),
        protocol=protocol_lines(result.protocol),
        charts=charts,
        error_tables=error_tables(result),
        error_chart=error_chart,
        tag_lines=tag_lines(result),
        curves=[learning_curve(label, m.curve) for label, m in scored.items() if m.curve],
        versions={name: version(name) for name in ("longplay", "torch", "numba", "polars")},
        plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8"),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
