"""Plotly figures, as plain dictionaries."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from longplay.mdp.fitting import CurvePoint
from longplay.metrics.intervals import Estimate
from longplay.studies.results import ErrorProfile

Figure = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart. Lines differ in dash too.
BLUE, ORANGE, GREY = "#0072B2", "#E69F00", "#8A8F98"
_COLOURS = [BLUE, ORANGE, "#009E73", "#CC79A7", "#56B4E9", "#D55E00"]
_DASHES = ["solid", "dash", "dot", "dashdot"]


def interval_chart(title: str, estimates: Mapping[str, Estimate], pick: str) -> Figure:
    shown = {label: e for label, e in estimates.items() if e.value is not None}
    values = [e.value or 0.0 for e in shown.values()]
    trace = {
        "mode": "markers",
        "x": values,
        "y": [escape(label) for label in shown],
        "marker": {
            "size": 10,
            "color": [ORANGE if label == pick else BLUE for label in shown],
            "symbol": ["diamond" if label == pick else "circle" for label in shown],
        },
        "error_x": {
            "array": [(e.high or 0.0) - (e.value or 0.0) for e in shown.values()],
            "arrayminus": [(e.value or 0.0) - (e.low or 0.0) for e in shown.values()],
            "color": GREY,
        },
    }
    y = {"autorange": "reversed", "type": "category"}
    return _figure(title, [trace], 90 + 30 * len(shown), {}, y)


def line_chart(
    title: str, x_title: str, lines: Mapping[str, tuple[Sequence[float], Sequence[float]]]
) -> Figure:
    traces = [
        {
            "mode": "lines" if len(x) > 1 else "markers",
            "name": escape(name),
            "x": list(x),
            "y": list(y),
            "line": {"color": _COLOURS[index % 6], "dash": _DASHES[index % 4]},
        }
        for index, (name, (x, y)) in enumerate(lines.items())
        if len(x)
    ]
    return _figure(title, traces, 280, {"title": {"text": x_title}}, {})


def learning_curve(label: str, curve: Sequence[CurvePoint]) -> Figure:
    checks = [(point.step, point.validation) for point in curve if point.validation is not None]
    lines = {
        "training": ([point.step for point in curve], [point.loss for point in curve]),
        "validation": ([step for step, _ in checks], [loss for _, loss in checks]),
    }
    return line_chart(f"{label}: loss", "updates", lines)


def error_chart(profiles: Mapping[str, ErrorProfile]) -> Figure:
    lines = {label: (profile.bins, profile.shares) for label, profile in profiles.items()}
    return line_chart("Share of test records, by error", "prediction - rating", lines)


def _figure(title: str, traces: list[Figure], height: int, x: Figure, y: Figure) -> Figure:
    axis = {
        "gridcolor": "rgba(138,143,152,0.25)",
        "zeroline": False,
        "automargin": True,
        "fixedrange": True,
    }
    layout = {
        "height": height,
        "margin": {"l": 10, "r": 10, "t": 10, "b": 30},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "showlegend": len(traces) > 1,
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"},
        "xaxis": axis | x,
        "yaxis": axis | y,
    }
    return {"title": title, "data": traces, "layout": layout}
