"""What was drawn for a random world, in words."""

from longplay.worlds.generated.config import RandomConfig


def describe(config: RandomConfig) -> str:
    lasting = _lasting(config)
    return "\n".join(
        [
            f"Users: {_users(config)}.",
            f"Items: {config.items:,} in {config.topics} topics.",
            f"Feedback: {_feedback(config)}.",
            f"Sessions: {_sessions(config)}.",
            f"Lasting effects: {'; '.join(lasting) or 'none'}.",
            f"Logger: {_logger(config)}.",
        ]
    )


def _users(config: RandomConfig) -> str:
    return _listed(
        (f"{config.users:,} at a time, {config.returning:.0%} of them returning", True),
        (f"{config.mood:.0%} of their taste is new each session", config.mood),
        (f"it drifts by {config.drift:.1%} a step", config.drift),
        (f"they open a session with {config.browsing} of their own choices", config.browsing),
    )


def _feedback(config: RandomConfig) -> str:
    kinds = {
        "click": f"clicks, on {config.rate:.1%} of logged rows",
        "rating": f"ratings from 1 to 5, with a logged mean of {1 + 4 * config.rate:.1f}",
        "watch": f"log-normal watch time, on {config.rate:.1%} of logged rows",
        "autoplay": "log-normal watch time, on every row",
    }
    return _listed(
        (kinds[config.feedback], True),
        (f"slates of {config.slate}", config.slate > 1),
        ("lower positions get fewer looks", config.position_bias),
        ("at most one row of a slate is taken", config.cascade),
    )


def _sessions(config: RandomConfig) -> str:
    return _listed(
        (f"at most {config.cap} steps", True),
        (f"a base chance of leaving of {config.leaving:.1%} a step", config.leaving),
        (f"time for about {config.budget:.0f} steps", config.budget),
    )


def _lasting(config: RandomConfig) -> list[str]:
    harm = {
        "graded": "items harm or help, by degrees,",
        "few-harm": "a quarter of the items harm",
        "few-help": "a quarter of the items help",
    }[config.merits]
    memory = f"with a half-life of {config.goodwill_memory:.0f} steps"
    effects = {
        "boredom": "boredom with a topic",
        "monotony": "too much of one topic drives users off",
        "delayed_feedback": f"{harm} later feedback, {memory}",
        "delayed_leaving": f"{harm} the chance of staying, {memory}",
        "time_cost": "some items use up more of the user's time",
        "influence": "taste moves toward the items",
        "impatience": "poor picks drive users off",
        "wear": "items can be repeated, and wear out",
    }
    found = [effects[name] for name in config.lasting]
    return found + ["only what is taken counts"] * bool(found and config.by_takes)


def _logger(config: RandomConfig) -> str:
    if config.explores == 1:
        return "uniform"
    taste = "present state" if config.knows_state else "usual taste"
    return _listed(
        (f"a softmax of sharpness {config.sharpness:.1f}", True),
        (f"a weight of {config.knows_quality:.1f} on quality", True),
        (f"a weight of {config.knows_taste:.1f} on the user's {taste}", config.knows_taste),
        (f"{config.explores:.0%} of picks are uniform", config.explores),
    )


def _listed(*parts: tuple[str, float]) -> str:
    return "; ".join(text for text, applies in parts if applies)
