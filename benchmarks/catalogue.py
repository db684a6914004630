"""Rules on lists, similar items, and retrieval from 1M items."""

import time
from dataclasses import replace

import numpy as np
import polars as pl

import longplay
from benchmarks.generated import generated_log
from benchmarks.harness import MOVIELENS, Row, at_most

MOVIES = MOVIELENS.with_name("movies.csv")
RULES = {
    "where": {"where": "price < 30 and in_stock"},
    "at_most": {"at_most": "genres=2"},
    "a cap that no list can fill": {"at_most": "shop=2"},
    "boost": {"boost": "is_new=1.5"},
    "all three": {"where": "price < 30 and in_stock", "at_most": "genres=2", "boost": "is_new=1.5"},
}


def cpu_time(function, *args, repeats=3, **kwargs):
    times = []
    for _ in range(repeats):
        began, result = time.process_time(), function(*args, **kwargs)
        times.append(time.process_time() - began)
    return min(times), result


def rules_cost():
    movies, rng = pl.read_csv(MOVIES), np.random.default_rng(0)
    price, stock, age, shop = rng.random((4, len(movies)))
    items = movies.with_columns(
        price=(price * 60).round(2), in_stock=stock < 0.9, is_new=age < 0.1, shop=shop * 3 // 1
    )
    for name, settings in (("auto", {"steps": 100}), ("ease", {})):
        model = longplay.train(MOVIELENS, name, items=items, settings=settings)
        for who, users, repeats in (("all users", None, 3), ("one user", "1", 30)):
            plain = cpu_time(model.recommend, users, repeats=repeats)[0]
            for label, rules in RULES.items():
                ruled = cpu_time(model.recommend, users, repeats=repeats, **rules)[0]
                yield at_most(f"{name}, {who}, {label}: ms", ruled * 1e3, plain * 1e3, "none", 0.5)


def similar_items():
    """Of the held-out users who liked a page's film, the share who liked each film on its list."""
    log = pl.read_csv(MOVIELENS, schema_overrides={"movieId": pl.String})
    held = pl.col("userId") % 5 == 0
    likes = log.filter(held, pl.col("rating") >= 4).select("userId", item="movieId")
    train = log.filter(~held)
    ease = longplay.train(train, "ease")
    films = train["movieId"].value_counts().sort("count", "movieId")["movieId"]

    def co_likes(lists):
        fans = lists.join(likes, "item")
        return len(fans.join(likes.rename({"item": "similar"}), ["userId", "similar"])) / len(fans)

    def most_pages(lists):
        return lists["similar"].unique_counts().max() / lists["item"].n_unique()

    models = {"": longplay.train(train, "popular", items=MOVIES), ", no item table": ease}
    for label, pages in (("all films", films), ("the 500 most rated", films.tail(500))):
        one_item = pl.DataFrame({"user": "page " + pages, "item": pages})
        peer = ease.recommend(history=one_item).select(
            item=pl.col("user").str.strip_prefix("page "), similar="item"
        )
        for table, model in models.items():
            ours, what = model.similar(pages), f"similar, {label}{table}"
            yield Row(f"{what}: co-likes", co_likes(ours), co_likes(peer), "ease", 1)
            limit = f"limit; ease has {most_pages(peer):.3f}"
            yield at_most(f"{what}: most pages of one film", most_pages(ours), 0.05, limit)


def retrieval():
    log = generated_log(5_000_000, 100_000, 1_000_000)
    yield from against_exact_lists(longplay.train(log, budget=60), log)


def against_exact_lists(model, log):
    """Exact lists are made for 500 users, and their time is scaled."""
    recent = log.filter(pl.col("user") < 10_000).unique("user", keep="first").sort("user")
    seconds, lists = cpu_time(model.recommend, history=recent, repeats=1)
    plain = replace(model, retriever=None)
    slow, exact = cpu_time(plain.recommend, history=recent[:500], repeats=1)
    yield at_most("1M items, 10,000 lists: seconds", seconds, slow * len(recent) / 500, "exact", 10)
    found = len(exact.join(lists, ["user", "item"])) / len(exact)
    yield Row("1M items: share of the exact top 10", found, 0.97, "limit", 1)


BENCHMARKS = [rules_cost, similar_items, retrieval]
