"""MovieLens with a tenth of its films held out as new: NDCG@10 among them.

    python -m benchmarks.new_items content auto [--tenth 9] [--text-model NAME] [--set KEY=VALUE]

A held-out film has its row of the film table, and neither ratings nor tags. Each user who liked one
(4 stars or more) ranks them all. `--known` holds out each user's last 5 ratings instead.
It uses only the public API, so it also runs on an earlier version.
"""

import argparse
import logging
import time

import numpy as np
import polars as pl

import longplay
from benchmarks.harness import MOVIELENS

FILMS, TAGS = MOVIELENS.with_name("movies.csv"), MOVIELENS.with_name("tags.csv")
K, LIKED = 10, 4


def held_out(tenth):
    films = pl.read_csv(FILMS)["movieId"]
    return films.gather(np.array_split(np.random.default_rng(0).permutation(len(films)), 10)[tenth])


def ndcg(lists, liked):
    gains = 1 / np.log2(np.arange(K) + 2)
    hits = lists.join(liked, ["user", "item"])
    found = hits.group_by("user").agg(dcg=(1 / (pl.col("rank") + 1).log(2)).sum())
    users = liked.group_by("user").len().join(found, "user", "left").fill_null(0)
    return users["dcg"].to_numpy() / gains.cumsum()[users["len"].clip(1, K).to_numpy() - 1]


def among_new(tenth, **reading):
    new = held_out(tenth)
    is_new = pl.col("movieId").is_in(new.implode())
    ratings, tags = (pl.read_csv(path) for path in (MOVIELENS, TAGS))
    log = longplay.read_log(
        ratings.filter(~is_new), items=FILMS, tags=tags.filter(~is_new), **reading
    )
    return log, ratings.filter(is_new), new


def among_known(**reading):
    """The file orders ties in time by film, which a sequence model could learn: so it is shuffled."""
    ratings = pl.read_csv(MOVIELENS).sample(fraction=1, shuffle=True, seed=0)
    late = pl.col("timestamp").rank("ordinal", descending=True).over("userId") <= 5
    log = longplay.read_log(ratings.filter(~late), items=FILMS, **reading)
    return log, ratings.filter(late), None


def measure(model, settings, log, ratings, among):
    began = time.process_time()
    fitted = longplay.train(log, model, settings=settings)
    seconds = time.process_time() - began
    liked = ratings.filter(pl.col("rating") >= LIKED).select(user="userId", item="movieId")
    liked = liked.cast(pl.String)
    each = ndcg(fitted.recommend(liked["user"], k=K, allow=among), liked)
    error = each.std() / len(each) ** 0.5
    return f"{each.mean():.4f} ± {error:.4f} over {len(each)} users, fitted in {seconds:.1f} s"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("models", nargs="+")
    parser.add_argument("--tenth", type=int, default=9, choices=range(10))
    parser.add_argument("--text-model")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--known", action="store_true")
    asked = parser.parse_args()
    logging.getLogger("longplay").setLevel(logging.ERROR)
    reading = {"text_model": asked.text_model} if asked.text_model else {}
    settings = dict(pair.split("=") for pair in asked.set)
    split = among_known(**reading) if asked.known else among_new(asked.tenth, **reading)
    for model in asked.models:
        print(model, measure(model, settings, *split), flush=True)


if __name__ == "__main__":
    main()
