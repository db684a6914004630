"""The table of rating models."""

from longplay.registry import ModelTable

RATING_MODELS = ModelTable(
    task="ratings",
    package="longplay.ratings",
    classes={
        "ddpg": "agents.ddpg:DDPG",
        "dqn": "agents.dqn:DQN",
        "supervised": "agents.supervised:SupervisedAgent",
        "bias": "baselines.online:Bias",
        "normal": "baselines.fixed:Normal",
        "co-clustering": "baselines.fixed:CoClustering",
        "knn-basic": "baselines.knn:KNNBasic",
        "knn-means": "baselines.knn:KNNMeans",
        "knn-baseline": "baselines.knn:KNNBaseline",
        "slope-one": "baselines.fixed:SlopeOne",
        "svd": "baselines.online:SVD",
        "svdpp": "baselines.fixed:SVDpp",
        "nmf": "baselines.fixed:NMF",
        "als": "baselines.online:ALS",
    },
    field=("ddpg", "supervised", "bias", "svd", "svdpp", "als", "knn-baseline"),
)
