"""Numbers and sentences that the terminal and the page share."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from longplay.explanations.results import Explanation

if TYPE_CHECKING:  # these import PyTorch, which `inspect` does without
    from longplay.evaluation.estimators.support import Support
    from longplay.evaluation.experiment import Experiment
    from longplay.evaluation.inspection import Inspection
    from longplay.evaluation.metrics.intervals import Estimate
    from longplay.evaluation.metrics.offline import HeldOutSummary
    from longplay.evaluation.results import Comparison, ErrorProfile, EvaluationProtocol, LogFacts
    from longplay.studies.findings import Finding

_SPLITS = {
    "time": "by time",
    "last": "leaving out each user's last two events",
    "random": "at random",
    "given": "as given",
}


def number(value: float) -> str:
    """
    >>> [number(value) for value in (0.03141, 3.14159, 314.159)]
    ['0.0314', '3.14', '314']
    """
    return f"{value:,.{4 if abs(value) < 2 else 2 if abs(value) < 100 else 0}f}"


def interval(estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None:
        return ""
    return f"{number(estimate.low)} to {number(estimate.high)}"


def plain(value: str | float | None) -> str:
    return number(value) if isinstance(value, float) else value or "-"


def finding_cells(finding: Finding) -> list[list[str]]:
    cells = [[plain(value) for value in row] for row in finding.rows]
    for row, estimates in zip(cells, finding.intervals, strict=False):
        for column, estimate in enumerate(estimates):
            row[column] += f" ({span})" if estimate and (span := interval(estimate)) else ""
    return cells


def headline(result: Comparison) -> str:
    verdict = result.verdict
    match verdict.action:
        case "test":
            return f"Test {verdict.pick} online"
        case "keep":
            return "Keep what runs now"
        case "collect":
            return f"Collect more data: this log cannot tell what {verdict.pick} would gain"
    return f"Try {verdict.pick}" if verdict.confident else f"The best guess is {verdict.pick}"


def verdict_lines(result: Comparison) -> list[str]:
    """What follows the headline: the gain, and the next step."""
    verdict, facts, lines = result.verdict, result.facts, []
    percent = verdict.gain_percent and verdict.gain_percent.value is not None
    gain, form = (verdict.gain_percent, "{:+.0f}%") if percent else (verdict.gain, "{:+.3g}")
    if facts and gain and gain.value is not None:
        value, low, high = map(form.format, (gain.value, gain.low, gain.high))
        lines.append(
            f"With {verdict.pick}, expect {value} (95% interval {low} to {high}) against "
            f"{verdict.against or 'the log'}, in the sum of {facts.unit} {facts.horizon}."
        )
    return [*lines, verdict.next_step] if verdict.next_step else lines


def profile_rows(found: Inspection) -> Iterator[tuple[str, str]]:
    for name in ("events", "users", "items", "episodes"):
        yield name, f"{getattr(found, name):,}"
    for role, column in found.columns.items():
        yield f"{role} column", column
    if found.ignored_columns:
        yield "ignored columns", ", ".join(found.ignored_columns)
    if feedback := found.feedback:
        spread = f"from {feedback.min:g} to {feedback.max:g}, mean {feedback.mean:.4g}"
        liked = "" if feedback.liked_from is None else f"; liked from {feedback.liked_from:g}"
        yield "feedback", f"{feedback.kind}s {spread}{liked}"
        yield "not liked", f"{1 - feedback.liked_share:.1%}"
    if time := found.time:
        yield "first", time.first
        yield "last", time.last
        yield "tied times", f"{time.tied_share:.1%}"
    if found.cold_user_share is not None:
        yield "test events of new users", f"{found.cold_user_share:.0%}"
    yield from _production_rows(found)
    rules = dict(found.rules)
    shown = "recommendations" if rules.pop("recommended") else "users' own choices"
    if reason := rules.pop("recommended_reason"):
        yield "it shows", f"{shown}: {reason}"
    for name, rule in rules.items():
        yield f"{name.replace('_', ' ')} rule", rule
    for reason, count in found.skipped.items():
        yield f"skipped: {reason}", f"{count:,}"


def _production_rows(found: Inspection) -> Iterator[tuple[str, str]]:
    if slates := found.slates:
        yield "slates", f"{slates.count:,}" + ", told by their shared times" * slates.implied
        if slates.folded_rows:
            yield "rows folded into their item's", f"{slates.folded_rows:,}"
    if found.position_bias:
        yield "position bias", ", ".join(f"{look:.2f}" for look in found.position_bias[:10])
    if found.own_choice_share is not None:
        yield "users' own choices", f"{found.own_choice_share:.1%}"
    if found.goal:
        yield "goal", " ".join(f"{weight:+g} {part}" for part, weight in found.goal.items())
    if found.facets:
        features = (f"{name} ({kind})" for name, kind in found.facets.items())
        yield "attributes and context", ", ".join(features)


def goal_metrics(result: Comparison) -> dict[str, list[str]]:
    """Each metric that is split by a goal's parts: its own name, and then theirs."""
    groups: dict[str, list[str]] = {}
    for name in result.models[result.verdict.pick].metrics:
        whole, _, part = name.partition("/")
        if part:
            groups.setdefault(whole, [whole]).append(name)
    return groups


def logged_parts_line(facts: LogFacts) -> str:
    parts = (f"{part} {plain(each.value)}" for part, each in facts.logged_parts.items())
    return f"A logged session has: {', '.join(parts)}."


def largest_effects(found: Explanation, count: int) -> list[tuple[str, float]]:
    """Of past events, or for a rating of features and tags; from the most raising down."""
    effects = [(event.title or event.item, event.effect) for event in found.because] or [
        *((feature.feature, feature.effect) for feature in found.groups or found.features),
        *((tag.tag, tag.effect) for tag in found.tags),
    ]
    largest = sorted((pair for pair in effects if pair[1]), key=lambda pair: -abs(pair[1]))[:count]
    return sorted(largest, key=lambda pair: -pair[1])


def support_line(support: Support) -> str:
    source = "estimated" if support.estimated_propensities else "logged"
    return (
        f"With {source} propensities, the effective sample size is "
        f"{support.effective_sample_size:,.0f}, "
        f"and the log does not support {support.unsupported_share:.0%} of the picks."
    )


def withheld_lines(result: Comparison) -> list[str]:
    names: dict[tuple[str, str], list[str]] = {}
    for label, model in result.models.items():
        for name, estimate in model.metrics.items():
            if estimate.reason:
                names.setdefault((label, estimate.reason), []).append(name)
    return [
        f"{label}, {', '.join(metrics)}: {reason}" for (label, reason), metrics in names.items()
    ]


def held_out_lines(held: HeldOutSummary) -> list[str]:
    return [
        f"{held.events:,} events of {held.users:,} users are scored; {held.cold_user_share:.0%} are "
        f"of users unseen in training. {held.unknown_target_share:.1%} of targets are unknown items "
        f"and {held.barred_target_share:.1%} are barred repeats; both count as misses.",
        *[f"{held.unlisted_target_share or 0:.1%} of targets are not among their candidates."]
        * (held.unlisted_target_share is not None),
        f"Preference Correlation drops {held.constant_reward_episodes:,} of {held.episodes:,} "
        "episodes, whose rewards are constant.",
        *held.notes,
    ]


def protocol_lines(protocol: EvaluationProtocol) -> list[str]:
    seeds = len(protocol.seeds)
    lines = [
        f"{protocol.log} is split {_SPLITS[protocol.split]}: {protocol.train_events:,} events to "
        f"train, {protocol.valid_events:,} to validate and {protocol.test_events:,} to test."
    ]
    if (rules := protocol.rules) and protocol.test:
        listed = protocol.test.unlisted_target_share is not None
        rivals = "its candidates" if listed else f"all {protocol.items:,} items"
        reward = rules.reward
        if rules.value_model_reward not in (None, reward):
            reward += f" ({rules.value_model_reward} for value models)"
        lines += [
            f"Episodes: {rules.episode}. Reward: {reward}. Repeats: {rules.repeats}. Each "
            f"event is ranked against {rivals}, given the user's earlier ones.",
            *held_out_lines(protocol.test),
        ]
    if protocol.main:
        lines.append(
            f"Models are picked on validation ({protocol.main}), then fitted on training and "
            "validation together for the test. Frozen: nothing from the test is seen. Stream: each "
            "rating is seen once it has been predicted."
        )
    if protocol.list_rules:
        lines.append(f"Every model's lists keep to these rules: {'; '.join(protocol.list_rules)}.")
    if not protocol.causal:
        lines.append("Not causal: events or tags from after a test event may have been used.")
    if protocol.world:
        lines.append(f"Return, mean feedback and length are measured in {protocol.world}.")
    spread = f" and the spread over {seeds} seeds." if seeds > 1 else ", for one seed."
    return [*lines, f"Intervals are 95%, from resampling users{spread}"]


def tag_lines(result: Comparison) -> list[str]:
    return [
        f"Tags change {label}'s {protocol} RMSE by {effect.value:+.4f} (paired, {interval(effect)})."
        + " Both fits were cut short, so it says little of a full one."
        * (label in result.verdict.undertrained)
        for label, effects in result.tag_effects.items()
        for protocol, effect in effects.items()
    ]


def error_tables(result: Comparison) -> dict[str, dict[str, ErrorProfile]]:
    """By protocol: each model's errors, under a label that marks those that cannot update."""
    tables: dict[str, dict[str, ErrorProfile]] = {}
    for label, model in result.models.items():
        for protocol, profile in ({} if model.error else model.protocols).items():
            title = protocol + ("" if result.protocol.causal else ", not causal")
            stuck = protocol == "stream" and not profile.updates
            tables.setdefault(title, {})[label + " (cannot update)" * stuck] = profile
    return tables


def experiment_lines(result: Experiment) -> list[str]:
    split = result.split
    return [
        f"The challenger has {split.observed:.1%} of the users, for a planned {split.planned:.1%} "
        f"(p = {split.p_value:.2g}).",
        *result.notes,
        "The intervals are 95%, by user, and hold however often you look.",
    ]


def demo_lines(result: Comparison) -> list[str]:
    """What the demo found, in words that follow from its numbers."""
    chaser, cql = (
        {name: estimate.value or 0.0 for name, estimate in result.models[label].metrics.items()}
        for label in ("rating-chaser", "cql")
    )
    return [
        "In this world some items are bait: rated well now, but they tire users, who then leave.",
        f"rating-chaser picks whatever it expects to be rated best. Its users stay for "
        f"{chaser['length']:.0f} items, and their ratings add up to {chaser['return']:.0f} a session.",
        f"cql is the same network, trained on the same log to value what follows. Its users stay "
        f"for {cql['length']:.0f} items, and their ratings add up to {cql['return']:.0f}.",
        "",
        "Now try your own log. It needs a user and an item; feedback and a time help:",
        "  longplay inspect events.csv",
        "  longplay compare events.csv",
    ]
