"""Rating prediction beside Surprise and Stable-Baselines3."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import surprise
from stable_baselines3 import DDPG
from stable_baselines3.common.noise import NormalActionNoise

import longplay
from benchmarks.generated import generated_log, tagged_log
from benchmarks.harness import MOVIELENS, MOVIETWEETINGS, at_most, run_command, timed
from longplay.datasets.splits import split_ratings
from longplay.ratings.environment import RatingsEnv

SURPRISE = {
    "normal": (surprise.NormalPredictor, 2),
    "bias": (lambda: surprise.BaselineOnly(verbose=False), 2),
    "co-clustering": (surprise.CoClustering, 2),
    "knn-basic": (lambda: surprise.KNNBasic(verbose=False), 10),
    "knn-means": (lambda: surprise.KNNWithMeans(verbose=False), 10),
    "knn-baseline": (lambda: surprise.KNNBaseline(verbose=False), 10),
    "slope-one": (surprise.SlopeOne, 10),
    "svd": (surprise.SVD, 2),
    "svdpp": (lambda: surprise.SVDpp(cache_ratings=True), 10),
    "nmf": (surprise.NMF, 2),
}


def movielens():
    return longplay.read_log(
        MOVIELENS, items=MOVIELENS.with_name("movies.csv"), tags=MOVIELENS.with_name("tags.csv")
    )


def parts(log, split):
    """The first 80%, and the last 20%."""
    found = split_ratings(log, split)
    events = found.log.events
    train = replace(log, events=events.head(-found.n_test)).in_time_order()
    return train, replace(log, events=events.tail(found.n_test))


def rmse(predictions, test):
    return float(
        np.sqrt(np.mean((np.asarray(predictions) - test.events["feedback"].to_numpy()) ** 2))
    )


def ours(name, train, test, stream=False, **options):
    model = longplay.train(train, name, task="ratings", **options)
    return rmse(model.predict(test, stream=stream)["prediction"], test)


def theirs(name, train, test, **changes):
    """Seconds to fit and predict, not counting the building of its table, and the RMSE."""
    ratings = train.events["feedback"]
    table = surprise.Dataset(surprise.Reader(rating_scale=(ratings.min(), ratings.max())))
    trainset = table.construct_trainset(
        train.events.select("user", "item", "feedback", "time").rows()
    )
    pairs, algorithm = test.events.select("user", "item").rows(), SURPRISE[name][0]()

    vars(algorithm).update(changes)

    def run():
        algorithm.fit(trainset)
        return [algorithm.predict(user, item).est for user, item in pairs]

    seconds, predictions = timed(run)
    return seconds, rmse(predictions, test)


def rating_accuracy():
    tweets = longplay.read_log(MOVIETWEETINGS, items=MOVIETWEETINGS.with_name("movies.dat"))
    for title, log in (("MovieLens", movielens()), ("MovieTweetings", tweets)):
        for split, target in (("time", 1), ("random", 1 / 0.97)):
            data = parts(log, split)
            # Surprise's users-by-users tables for MovieTweetings take 6 GiB and minutes.
            names = [name for name in SURPRISE if title == "MovieLens" or "knn" not in name]
            best, name = min((theirs(name, *data)[1], name) for name in names)
            yield at_most(
                f"{title}, frozen, {split}: ddpg RMSE",
                ours("ddpg", *data),
                best,
                f"Surprise's {name}",
                round(target, 3),
            )
        data = parts(log, "time")
        runs = [
            ours("ddpg", *data, stream=True, seed=seed)
            for seed in range(5 if title == "MovieLens" else 1)
        ]
        what = f"{title}, stream: ddpg RMSE"
        if title == "MovieLens":
            yield at_most(what, np.mean(runs), 0.780, "limit")
            yield at_most("its range over 5 seeds", np.ptp(runs), 0.005, "limit")
        for other in ("bias", "supervised"):
            yield at_most(what, np.mean(runs), ours(other, *data, stream=True), other, 1)


def tags_and_gamma():
    log, tags = tagged_log()
    data = parts(longplay.read_log(log, tags=tags), "time")
    aware, free = (ours("ddpg", *data, stream=True, settings={"tags": on}) for on in (True, False))
    yield at_most("generated log: tag-aware RMSE", aware, free, "tag-free", 1.111)
    data = parts(movielens(), "time")
    default = ours("ddpg", *data, stream=True)
    for settings in ({"tags": False}, {"gamma": 0.9}, {"preset": "paper"}):
        other = ours("ddpg", *data, stream=True, settings=settings)
        label = "".join(f"{key}={value}".lower() for key, value in settings.items())
        yield at_most("MovieLens, stream: ddpg RMSE", default, other, label, 1)


def ddpg_speed():
    train, test = parts(log := movielens(), "time")
    longplay.train(train, "ddpg", task="ratings", settings={"steps": 1})
    seconds, _ = timed(longplay.train, train, "ddpg", task="ratings")
    yield at_most("ddpg's whole fit: seconds", seconds, 30, "limit")
    states = RatingsEnv(log).states[-len(test) :]
    noise = NormalActionNoise(np.zeros(1), np.full(1, 0.3))
    agent = DDPG(
        "MlpPolicy",
        RatingsEnv(train),
        action_noise=noise,
        gamma=0,
        policy_kwargs={"net_arch": [128, 128]},
        seed=0,
    )
    spent, found = 0.0, []
    while spent < 150:
        spent += timed(agent.learn, 2000, reset_num_timesteps=False)[0]
        found.append((rmse(agent.predict(states, deterministic=True)[0][:, 0], test), spent))
    best, needed = min(found)
    yield at_most(
        "ddpg's whole fit: seconds",
        seconds,
        needed,
        f"Stable-Baselines3, to its best of {best:.3f}",
        10,
    )
    for steps in (30, 60, 120, 250, 500, 1000):
        seconds, model = timed(
            longplay.train, train, "ddpg", task="ratings", settings={"steps": steps}
        )
        if rmse(model.predict(test, stream=True)["prediction"], test) <= best:
            yield at_most("ddpg to that RMSE: seconds", seconds, needed, "Stable-Baselines3", 10)
            return


def baseline_speed():
    data = parts(longplay.read_log(MOVIELENS), "random")
    for name, (_, target) in SURPRISE.items():
        seconds = min(timed(ours, name, *data)[0] for _ in range(3))
        yield at_most(
            f"{name}: fit and predict, seconds", seconds, theirs(name, *data)[0], "Surprise", target
        )


def rating_scale():
    with tempfile.TemporaryDirectory() as folder:
        train, test, model = (Path(folder, name) for name in ("train.csv", "test.csv", "model"))
        log = generated_log(25_000_000, 162_000, 59_000).sort("time")
        log.head(20_000_000).write_csv(train), log.tail(5_000_000).write_csv(test)
        del log
        for name in ("ddpg", "svd", "knn-baseline"):
            fit = run_command("train", train, "--task", "ratings", "--model", name, "--out", model)
            use = run_command("predict", model, test, "--out", Path(folder, "out.parquet"))
            yield at_most(f"{name}, 25M ratings: seconds", fit[0] + use[0], 600, "limit")
            yield at_most(f"{name}, 25M ratings: GiB", max(fit[1], use[1]), 6, "limit")


BENCHMARKS = [rating_accuracy, tags_and_gamma, ddpg_speed, baseline_speed, rating_scale]
