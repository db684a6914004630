"""The table of next-item models."""

from longplay.naming import ModelTable

NEXT_ITEM_MODELS = ModelTable(
    task="next-item",
    package="longplay.policies",
    classes={
        "bc": "bc:BC",
        "cql": "cql:CQL",
        "sac": "sac:SAC",
        "popular": "popular:Popular",
        "recent": "recent:Recent",
        "random": "popular:Random",
    },
    field=("cql", "bc", "sac", "popular", "recent", "random"),
)
