"""Explanations in plain words."""

from longplay.explanations.results import Behaviour, EventEffect, Explanation

_LISTED = 10


def about_pick(found: Explanation) -> str:
    favouring = [each for each in found.features[:1] if each.effect > 0]
    feature = "".join(
        f" Of the attributes and context, {each.feature} favours it most." for each in favouring
    )
    return _about_history(found) + feature


def _about_history(found: Explanation) -> str:
    name = found.title or found.item
    if found.rank is None:
        why = f"the user has had it{_given(found.feedback)}" if found.had else "it is retired"
        standing = f"{name} cannot be recommended: {why}"
    else:
        standing = f"{name} ranks {found.rank:,} of {found.choices:,}"
    if found.ignores_history:
        return f"{standing}. It scores the same whatever the user did: this model ignores history."
    if not found.because:
        return f"{standing}. It is scored as for any newcomer: there is no history to go by."
    raising = " and ".join(_event(event) for event in found.because[:2] if event.effect > 0)
    if raising and found.tags and found.tags[0].effect > 0:
        raising += f", and past items with “{found.tags[0].tag}”"
    top, lowering = found.because[0].effect, found.because[-1]
    if not raising:
        return (
            f"{standing}. Nothing that the user did lately speaks for it, and "
            f"{_event(lowering)} speaks most against it."
        )
    listed = found.rank is not None and found.rank <= _LISTED
    matters = lowering.effect < (-top / 2 if listed else 0)
    against = f"; {_event(lowering)} counts against it." if matters else "."
    if listed:
        return f"{standing}, mainly because of {raising}{against}"
    return f"{standing}. Its score is raised most by {raising}{against}"


def about_rating(found: Explanation, new: list[str]) -> str:
    """`new` is whichever of `user` and `item` has no ratings."""
    parts = [(f"“{tag.tag}”", tag.effect) for tag in found.tags]
    parts += [(group.feature, group.effect) for group in found.groups]
    parts.sort(key=lambda part: -abs(part[1]))
    largest = [f"{name} ({effect:+.2f})" for name, effect in parts[:3] if abs(effect) >= 0.005]
    return (
        f"{found.title or found.item} is predicted {found.score:.2f}, against {found.base:.2f} for "
        f"a new user and item"
        + (f"; the largest shares are {', '.join(largest)}." if largest else ".")
        + "".join(f" The model has no rating of this {side}." for side in new)
        + (f" The user has rated it {found.feedback:g}." if found.had else "")
    )


def about_behaviour(found: Behaviour) -> list[str]:
    change = found.change_after_dislike
    disliked = "" if change is None else f", and after a dislike {change:.0%}"
    lines = [f"After a like, {found.change_after_like:.0%} of the top 10 is new{disliked}."]
    if found.genre:
        lines.append(
            f"Five liked items with “{found.genre}” take its share of the top 10 from "
            f"{found.genre_before:.0%} to {found.genre_after:.0%}."
        )
    reach = next((n for n, kept in found.memory.items() if kept >= 0.9), None)
    if reach is None:
        most = max(found.memory)
        lines.append(
            f"It remembers more than {most} events: those alone give "
            f"{found.memory[most]:.0%} of the same top 10."
        )
    elif reach:
        lines.append(f"Its last {reach} events decide 90% of a user's top 10.")
    else:
        lines.append("It ignores history.")
    lines.append(
        f"Its picks are more popular than {found.popularity:.0%} of items; the logged "
        f"events, than {found.logged_popularity:.0%}."
    )
    labels = f", of {found.distinct_labels:.1f} kinds" if found.distinct_labels else ""
    lines.append(
        f"Over {len(found.variety)} liked picks a user gets "
        f"{found.distinct_items:.1f} different items{labels}. "
        f"Distinct picks per user go from {found.variety[0]:.2f} at the first step to "
        f"{found.variety[-1]:.2f} at the last."
    )
    return lines


def _event(event: EventEffect) -> str:
    if event.ignored:
        return f"passing over {event.title or event.item}"
    return (event.title or event.item) + _given(event.feedback)


def _given(feedback: float | None) -> str:
    return "" if feedback is None else f" [{feedback:g}]"
