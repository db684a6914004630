"""Plotly figures, as plain dictionaries."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from longplay.evaluation.estimators.names import DECIDING
from longplay.evaluation.metrics.intervals import Estimate
from longplay.evaluation.results import Comparison, ErrorProfile, ModelResult
from longplay.explanations.results import Behaviour, Session
from longplay.mdp.fit import CurvePoint

Figure = dict[str, Any]
Points = Mapping[str, tuple[Sequence[float], Sequence[float]]]

# Okabe and Ito's colours, which colour-blind readers can tell apart. Lines differ in dash too.
BLUE, ORANGE, GREY = "#0072B2", "#E69F00", "#8A8F98"
_COLOURS = [BLUE, ORANGE, "#009E73", "#CC79A7", "#56B4E9", "#D55E00"]
_SYMBOLS = ["circle", "diamond", "square", "triangle-up", "cross", "x", "star"]
_DASHES = ["solid", "dash", "dot", "dashdot"]


def interval_chart(title: str, shown: Mapping[str, Estimate], pick: str) -> Figure:
    trace = {
        "mode": "markers",
        "x": [e.value for e in shown.values()],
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


def line_chart(title: str, x_title: str, lines: Points) -> Figure:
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


def interval_charts(result: Comparison, scored: Mapping[str, ModelResult]) -> list[Figure]:
    charts = []
    for name in result.headline:
        estimates = {label: model.metrics[name] for label, model in scored.items()}
        if shown := {label: each for label, each in estimates.items() if each.value is not None}:
            charts.append(interval_chart(name, shown, result.verdict.pick))
    return charts


def learning_curves(scored: Mapping[str, ModelResult]) -> list[Figure]:
    def chart(label: str, curve: Sequence[CurvePoint]) -> Figure:
        checks = [(point.step, point.validation) for point in curve if point.validation is not None]
        lines = {
            "training": ([point.step for point in curve], [point.loss for point in curve]),
            "validation": ([step for step, _ in checks], [loss for _, loss in checks]),
        }
        return line_chart(f"{label}: loss", "updates", lines)

    return [chart(label, model.curve) for label, model in scored.items() if model.curve]


def scatter_chart(x_title: str, y_title: str, groups: Points) -> Figure:
    traces = [
        {
            "mode": "markers",
            "name": escape(name),
            "x": list(x),
            "y": list(y),
            "marker": {
                "size": 10 if len(x) == 1 else 7,
                "color": _COLOURS[index % 6],
                "symbol": _SYMBOLS[index % 7],
            },
        }
        for index, (name, (x, y)) in enumerate(groups.items())
    ]
    return _figure(x_title, traces, 340, {"title": {"text": x_title}}, {"title": {"text": y_title}})


def agreement_charts(scored: Mapping[str, ModelResult]) -> list[Figure]:
    """Each model's offline scores against its return: in the world, or else in the twin."""

    def points(x: str, y: str) -> Points:
        found = {}
        for label, model in scored.items():
            a, b = (model.metrics.get(name, Estimate()).value for name in (x, y))
            if a is not None and b is not None:
                found[label] = [a], [b]
        return found

    truth = "return" if points("return", "return") else DECIDING
    found = {
        name: points(name, truth) for name in ("ndcg@10", "i_hit_rate", "preference_correlation")
    }
    return [scatter_chart(name, truth, groups) for name, groups in found.items() if len(groups) > 1]


def audit_charts(scatter: Mapping[str, Points]) -> list[Figure]:
    return [scatter_chart(name, "return, standardised", groups) for name, groups in scatter.items()]


def behaviour_charts(found: Behaviour) -> list[Figure]:
    memory = {"": (list(found.memory), list(found.memory.values()))}
    return [
        line_chart("Share of the top 10 that stays the same", "latest events given", memory),
        line_chart("Distinct picks per user", "step", {"": _by_step(found.variety)}),
    ]


def session_charts(sessions: Mapping[str, Session]) -> list[Figure]:
    def each(part: str) -> Points:
        return {name: _by_step(getattr(session, part)) for name, session in sessions.items()}

    charts = [
        line_chart("Feedback", "step", each("feedback")),
        scatter_chart("step", "item", each("items")) | {"title": "Picks"},
    ]
    if any(session.mood for session in sessions.values()):
        charts.append(
            line_chart("Hidden mood: how sated with each pick's kind", "step", each("mood"))
        )
    return charts


def _by_step(values: Sequence[float]) -> tuple[Sequence[float], Sequence[float]]:
    return range(1, len(values) + 1), values


def lift_charts(progress: Mapping[int, Estimate]) -> list[Figure]:
    """The lift and its bounds, in percent, from when it had bounds."""
    bounded = {lists: each for lists, each in progress.items() if each.low is not None}
    lines = {
        name: (list(bounded), [100 * getattr(each, part) for each in bounded.values()])
        for name, part in {"lift": "value", "lower bound": "low", "upper bound": "high"}.items()
    }
    return [line_chart("The lift in feedback for each user, in %", "lists", lines)] * bool(bounded)


def error_chart(profiles: Mapping[str, ErrorProfile]) -> Figure:
    lines = {label: (profile.bins, profile.shares) for label, profile in profiles.items()}
    return line_chart("Share of test ratings, by error", "prediction - rating", lines)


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
