"""The table of rating models."""

from longplay.naming import ModelTable

RATING_MODELS = ModelTable(
    task="ratings",
    package="longplay.ratings",
    classes={
        "ddpg": "ddpg:DDPG",
        "dqn": "dqn:DQN",
        "supervised": "supervised:Supervised",
        "bias": "online:Bias",
        "normal": "fixed:Normal",
        "co-clustering": "fixed:CoClustering",
        "knn-basic": "knn:KNNBasic",
        "knn-means": "knn:KNNMeans",
        "knn-baseline": "knn:KNNBaseline",
        "slope-one": "fixed:SlopeOne",
        "svd": "online:SVD",
        "svdpp": "fixed:SVDpp",
        "nmf": "fixed:NMF",
        "als": "online:ALS",
    },
    field=("ddpg", "supervised", "bias", "svd", "svdpp", "als", "knn-baseline"),
)
