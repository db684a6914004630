"""Write the files and the answers that `test_released.py` checks, from invented logs.

Run it once for each release, with that release's code on the path:

    PYTHONPATH=RELEASE/src python tests/released/write_files.py FOLDER
"""

import gzip
import json
import shutil
import sys
import tempfile
from functools import partialmethod
from pathlib import Path

import numpy as np
import polars as pl
from fastapi.testclient import TestClient
from test_released import model_answers, study_answers, traffic_answers, twin_answers

import longplay
from longplay.server.app import make_app
from longplay.server.journal import Journal
from longplay.server.watcher import Watcher
from longplay.twin.twin import Twin
from longplay.worlds.shop import Shop, ShopConfig

N_USERS, N_ITEMS = 16, 24
NETWORK = {"dim": 4, "hidden": 6, "memory": 6, "steps": 12, "batch_size": 64}
AGENT = {"hidden": 6, "steps": 12, "batch_size": 32}
FACTORS = {"factors": 3}

STUDIES = {
    "lists": """\
data = [{ path = "logs/ratings.csv", items = "logs/items.csv" }, "logs/parts"]
worlds = ["moody"]
events = [1500]
episodes = 30
models = ["popular", "bc"]
metrics = ["ndcg@10"]
seeds = [0, 1]

[settings]
bc = { dim = 4, hidden = 6, steps = 5 }
""",
    "ratings": """\
task = "ratings"
data = ["logs/ratings.csv"]
models = ["bias"]
""",
}


def invented_tables():
    """Users in two sittings, who like the items of their own third of the catalogue."""
    rng, rows = np.random.default_rng(0), []
    for user in range(N_USERS):
        start = 10**9 + int(rng.integers(10**5))
        for step, item in enumerate(rng.permutation(N_ITEMS)[:12].tolist()):
            rating = int(np.clip(round(2.5 + 2 * (item % 3 == user % 3) + rng.normal()), 1, 5))
            rows.append((user, item, rating, start + 60 * step + step // 6 * 10**5))
    ratings = pl.DataFrame(rows, ["user", "item", "rating", "time"], orient="row").sort("time")
    items = pl.DataFrame({"item": range(N_ITEMS)}).with_columns(
        title=pl.format("Café {}", "item"),
        genres=pl.format("g{}|h{}", pl.col("item") % 3, pl.col("item") % 2),
    )
    tags = ratings.gather_every(4).select(
        "user", "item", "time", tag=pl.format("t{}", pl.col("item") % 4)
    )
    return ratings, items, tags


def recommended_log():
    """Uniform picks with propensities. After one of the first 6 items, users often leave."""
    rng, rows = np.random.default_rng(1), []
    for episode in range(260):
        for step in range(8):
            item = int(rng.integers(N_ITEMS))
            feedback = int(np.clip(round(2 + item % 3 + rng.normal(0, 0.5)), 1, 5))
            time = 10**9 + episode * 10**4 + step * 60
            rows.append((episode % 40, item, feedback, time, episode, 1 / N_ITEMS))
            if rng.random() < (0.8 if item < 6 else 0.05):
                break
    names = ["user", "item", "feedback", "time", "episode", "propensity"]
    return pl.DataFrame(rows, names, orient="row")


def models(ratings, items, tags):
    """Each file's name, and its model."""
    labelled = longplay.read_log(ratings, items=items, tags=tags)
    amounts = ratings.with_columns(plays=3 ** pl.col("rating") + pl.col("item")).drop("rating")
    clicks = ratings.with_columns(click=(pl.col("rating") > 3).cast(int)).drop("rating")
    world = Shop(ShopConfig(users=20, items=100))
    shop = longplay.read_log(
        longplay.simulate(world, "mixed", 500),
        users=world.attributes,
        context="device",
        goal="click=1,purchase=4",
    )

    def fit(log, model, settings=None, **options):
        return longplay.train(log, model, settings=settings, device="cpu", **options)

    yield "auto", fit(labelled, "auto", NETWORK | {"recommended": "no"})
    leaning = fit(recommended_log(), "auto", NETWORK | {"steps": 60})
    assert leaning.policy.leans and leaning.policy.departs
    yield "auto-leaning", leaning
    yield "auto-shop", fit(shop, "auto", NETWORK)
    yield "auto-amounts", fit(amounts, "auto", NETWORK)
    yield "bc-untimed", fit(ratings.select("user", "item"), "bc", NETWORK, retire=["2", "5"])
    yield "bc-window", fit(labelled, "bc", NETWORK | {"encoder": "window", "window": 3})
    yield "cql-drr", fit(clicks, "cql", NETWORK | {"encoder": "drr"})
    yield "cql-shop", fit(shop, "cql", NETWORK)
    yield "ease-shop", fit(shop, "ease")
    yield "als-amounts", fit(amounts, "als", FACTORS)
    for name in ("cql", "sac", "iql", "bcq", "gru4rec", "sasrec", "bert4rec"):
        yield name, fit(labelled if name in ("sac", "sasrec") else ratings, name, NETWORK)
    for name in ("als", "implicit-als", "svd"):
        yield name, fit(ratings, name, FACTORS | {"liked_only": name == "implicit-als"})
    for name in ("user-knn", "item-knn", "content", "ease", "popular", "recent", "random"):
        yield name, fit(labelled if name in ("content", "ease") else ratings, name)
    for about in longplay.models("ratings"):
        name, agent = about["name"], "hidden" in about["settings"]
        settings = AGENT if agent else FACTORS if "factors" in about["settings"] else {}
        yield f"ratings-{name}", fit(labelled if agent else ratings, name, settings, task="ratings")


def write_twin(file):
    # `compare` has no option for a twin's size, and one of the usual size takes megabytes.
    Twin.fit = partialmethod(Twin.__dict__["fit"], settings=NETWORK)
    with tempfile.TemporaryDirectory() as out:
        found = longplay.compare(recommended_log(), ["popular", "random"], out=out, device="cpu")
        shutil.copy(found.twin, file)


def write_traffic(model, file, **request):
    """Decisions, with feedback on some first and some second picks, and a line cut by a crash."""
    app = make_app(Watcher(model, longplay.load, 0.3), Journal(file))
    with TestClient(app, "http://127.0.0.1") as client:
        for turn in range(12):
            about = {"user": str(turn % 5), "episode": f"e{turn % 5}", "k": 3} | request
            reply = client.post("/recommend", json=about).raise_for_status().json()
            if turn % 3 < 2:
                answer = {"item": reply["items"][turn % 3]["item"], "feedback": 1 + turn % 5}
                answer["decision"] = reply["decision"]
                client.post("/feedback", json=answer).raise_for_status()
    with file.open("a") as log:
        log.write('{"type":"decision","deci')


def write_studies(folder, ratings, items):
    (folder / "logs" / "parts").mkdir(parents=True)
    ratings.write_csv(folder / "logs" / "ratings.csv")
    items.write_csv(folder / "logs" / "items.csv")
    for number, part in ((2, ratings[:100]), (10, ratings[100:180])):
        part.write_csv(folder / "logs" / "parts" / f"part-{number}.csv")
    (folder / "logs" / "parts" / "README.md").write_text("Two parts of an invented log.\n")
    for name, text in STUDIES.items():
        (folder / f"{name}.toml").write_text(text)
        with tempfile.TemporaryDirectory() as fits:
            result = longplay.study(folder / f"{name}.toml", out=folder / name, cache=fits)
        assert not result.failures
        yield f"study-{name}", study_answers(result)
        for page in (folder / name).glob("*.html"):  # megabytes, which each run writes again
            page.unlink()


def main(folder):
    (folder / "answers").mkdir(parents=True)
    (folder / "models").mkdir()
    ratings, items, tags = invented_tables()
    answers = {}
    for name, model in models(ratings, items, tags):
        model.save(file := folder / "models" / f"{name}.longplay")
        answers[name] = model_answers(longplay.load(file, device="cpu"))
        if file.stat().st_size > 100_000:  # a rating agent's hash table, nearly all empty
            Path(f"{file}.gz").write_bytes(gzip.compress(file.read_bytes(), mtime=0))
            file.unlink()
    write_twin(folder / "twin.longplay")
    answers["twin"] = twin_answers(longplay.open_world(folder / "twin.longplay"))
    for name, model, request in (
        ("traffic", "ease", {}),
        ("traffic-slates", "auto-shop", {"context": {"device": "phone"}}),
    ):
        write_traffic(folder / "models" / f"{model}.longplay", folder / f"{name}.jsonl", **request)
        answers[name] = traffic_answers(folder / f"{name}.jsonl")
    answers |= write_studies(folder / "studies", ratings, items)
    for name, answer in answers.items():
        (folder / "answers" / f"{name}.json").write_text(json.dumps(answer) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
