"""The table of next-item models."""

from longplay.registry import ModelTable

NEXT_ITEM_MODELS = ModelTable(
    task="next-item",
    package="longplay.policies",
    classes={
        "auto": "auto.policy:Auto",
        "bc": "bc:BC",
        "cql": "cql:CQL",
        "sac": "sac:SAC",
        "iql": "iql:IQL",
        "bcq": "bcq:BCQ",
        "gru4rec": "sequential:GRU4Rec",
        "sasrec": "sequential:SASRec",
        "bert4rec": "bert4rec:BERT4Rec",
        "als": "factorised:ALS",
        "implicit-als": "factorised:ImplicitALS",
        "svd": "factorised:SVD",
        "user-knn": "knn:UserKNN",
        "item-knn": "knn:ItemKNN",
        "content": "content:Content",
        "ease": "ease:EASE",
        "popular": "popular:Popular",
        "recent": "recent:Recent",
        "random": "popular:Random",
    },
    field=("auto", "cql", "bc", "ease", "popular", "random"),
    otherwise=" For ddpg and the other rating models, add --task ratings.",
)
