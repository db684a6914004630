"""Files that release 0.1.0 wrote still open, and give the answers that it gave.

`write_files.py` wrote `0.1.0/` with the release's code, asking the questions below. Never write
those files again with newer code: a failure here calls for a migration.
"""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors.numpy

import longplay
from longplay.worlds.environments import WorldVectorEnv

FILES = Path(__file__).parent / "0.1.0"
MODELS = {file.name.partition(".")[0]: file for file in sorted((FILES / "models").glob("*"))}
USERS = ["1", "7", "nobody"]
HISTORY = {"item": ["3", "11", "5"]}
PAIRS = {"user": ["1", "7", "7", "nobody", "1"], "item": ["2", "2", "9", "9", "unheard"]}


def columns(frame):
    return frame.to_dict(as_series=False)


def model_answers(model):
    card = model.card
    answers = {
        "card": card.model_dump(mode="json", exclude={"fit"}),
        "lists": columns(model.recommend(USERS, k=4)),
        "allowed": columns(model.recommend("2", k=2, allow=["3", "4", "5", "6", "7", "8"])),
        "titles": columns(model.titles[:3]),
        "explained": model.explain("1").model_dump(include={"item", "score"}),
        "stored": summary(stored_events(model)),
    }
    if card.task == "ratings":
        later = PAIRS | {"rating": [1, 5, 2, 4, 3], "time": [2 * 10**9 + n for n in range(5)]}
        answers["predictions"] = columns(model.predict(PAIRS))
        answers["streamed"] = columns(model.predict(later, stream=True))
    else:
        candidates = {"user": ["1", "1", "1", "2", "2"], "item": ["3", "4", "5", "4", "6"]}
        answers["candidates"] = columns(model.recommend(candidates=candidates))
        answers["retired"] = model.retired.to_list()
        history = HISTORY
        if card.origin.reading.goal:
            history = history | {"click": [1, 1, 0], "purchase": [0, 1, 0]}
            answers["in context"] = columns(
                model.recommend(USERS, k=4, context={"device": "phone"})
            )
        elif "feedback" in card.origin.columns:
            history = history | {card.origin.columns["feedback"]: [5, 1, 4]}
        answers["from a history"] = columns(model.recommend(history=history, k=4))
    return answers


def stored_events(model):
    if model.card.task != "ratings":
        return as_released(
            model.events.decode(np.arange(model.card.n_users), model.card.rules.goal)
        )
    rating_log, events = model.rating_log, model.rating_log.events
    ids = {
        "user": rating_log.users.ids.gather(events.user),
        "item": rating_log.items.ids.gather(events.item),
    }
    return pl.DataFrame(ids | {"feedback": events.rating, "time": events.time})


def as_released(events):
    """With slates, context codes and the goal's parts spelled as the release's answers have them."""
    if "slate" in events:
        events = events.with_columns(slate="\0" + pl.col("slate").cast(str))
    if "codes" in events:
        codes = events["codes"].to_numpy().T
        events = events.with_columns(**{f"code:{n}": column for n, column in enumerate(codes)})
    return events.with_columns(pl.col("^goal$").struct.unnest().name.prefix("goal:"))


def summary(events):
    """Some rows from all over a table, and its size."""
    return {"rows": len(events), "sample": columns(events.gather_every(len(events) // 5))}


def twin_answers(world):
    env = WorldVectorEnv(world, 8)
    users = env.reset(seed=0)[0]["user"]
    steps = [env.step((np.arange(8) + step) % 12)[1:3] for step in range(6)]
    return {
        "users": env.world.user_ids.gather(users).to_list(),
        "items": env.world.item_ids.to_list(),
        "feedback": [feedback.tolist() for feedback, _ in steps],
        "left": [left.tolist() for _, left in steps],
    }


def study_answers(result):
    table = pl.read_parquet(result.results)
    return {
        "cells": result.cells,
        "failures": result.failures,
        "results": columns(
            table.select("model", "seed", "metric", "value", "low", "high", "seconds")
        ),
        "means": [finding.rows for finding in result.findings],
    }


def traffic_answers(file):
    log = longplay.read_log(file)
    return {"events": columns(log.events), "skipped": sum(log.skipped.values())}


def assert_same(now, then, where="answers"):
    """Every answer of the release still holds. Records may have gained keys since."""
    if isinstance(then, dict):
        for key in then:
            assert key in now, f"{where} has lost {key}"
            assert_same(now[key], then[key], f"{where}/{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for index, (new, old) in enumerate(zip(now, then, strict=True)):
            assert_same(new, old, f"{where}/{index}")
    elif isinstance(then, float):  # processors round differently
        assert now == pytest.approx(then, rel=1e-4, abs=1e-4, nan_ok=True), where
    else:
        assert now == then, where


def opened(name, folder):
    file = MODELS[name]
    if file.suffix == ".gz":
        (folder / file.stem).write_bytes(gzip.decompress(file.read_bytes()))
        file = folder / file.stem
    return longplay.load(file, device="cpu")


def released(name):
    return json.loads((FILES / "answers" / f"{name}.json").read_text())


def test_every_built_in_model_of_the_release_has_a_file():
    assert (
        len({(card["task"], card["model"]) for card in (released(n)["card"] for n in MODELS)}) == 33
    )


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_the_same_answers_and_can_be_saved_again(name, tmp_path):
    model = opened(name, tmp_path)
    answers, then = model_answers(model), released(name)
    if model.card.model == "auto":
        for setting in ("anchor", "variety"):
            del then["card"]["settings"][setting]
        if model.card.rules.recommended:  # its ranker carries over, and its effects do not
            then = {key: then[key] for key in ("card", "titles", "stored", "retired")}
    assert_same(answers, then)
    model.save(tmp_path / "again.longplay")
    again = longplay.load(tmp_path / "again.longplay", device="cpu")
    assert_same(columns(again.recommend(USERS, k=4)), answers["lists"])
    assert stored_events(again).equals(stored_events(model))


@pytest.mark.parametrize("name", ["auto-leaning", "auto-shop", "sac", "ease", "ratings-ddpg"])
def test_training_goes_on_from_a_model(name, tmp_path):
    earlier = opened(name, tmp_path)
    newer = {"user": ["1", "new", "new"], "item": ["fresh", "3", "4"]}
    newer["time"] = [2 * 10**9 + 60 * n for n in range(3)]
    if name == "auto-shop":
        newer |= {"click": [1, 0, 1], "purchase": [0, 0, 1], "device": ["phone"] * 3}
    else:
        newer[earlier.card.origin.columns["feedback"]] = [5, 1, 4]
    settings = {"steps": 2} if "steps" in earlier.card.settings else {}
    model = longplay.train(newer, from_=earlier, settings=settings, device="cpu")
    before, after = (
        stored_events(each).select("user", "item", "time") for each in (earlier, model)
    )
    assert len(after) == len(before) + 3
    assert after.join(before, before.columns, "anti")["item"].sort().to_list() == [
        "3",
        "4",
        "fresh",
    ]
    assert model.card.rules.feedback == earlier.card.rules.feedback
    assert model.titles.sort("item").equals(earlier.titles.sort("item"))
    assert model.recommend("new", k=3)["score"].is_finite().sum() == 3


def test_an_auto_that_leaned_serves_from_the_weights_of_its_ranker(tmp_path):
    policy = opened("auto-leaning", tmp_path).policy
    written = safetensors.numpy.load_file(MODELS["auto-leaning"])
    assert not policy.plans
    for name in ("trunk.items.weight", "behaviour.bias"):
        assert (policy.to_arrays()[name] == written[f"policy.{name}"]).all()


def test_a_twin_keeps_its_users_and_is_fitted_to_them():
    world = longplay.open_world(FILES / "twin.longplay")
    found, then = twin_answers(world), released("twin")
    assert (found["users"], found["items"]) == (then["users"], then["items"])
    assert world.twin.config.dim == 4 and world.twin.horizon >= 8
    logged = safetensors.numpy.load_file(FILES / "twin.longplay")["histories.feedback"]
    assert (world.histories.feedback == logged).all()
    assert np.isin(found["feedback"], [0, *logged]).all()  # 0 as an ended episode starts again
    assert np.mean(found["feedback"]) == pytest.approx(np.mean(then["feedback"]), rel=0.3)


@pytest.mark.parametrize("name", ["lists", "ratings"])
def test_a_study_resumes_with_nothing_run_again(name, tmp_path):
    folder = shutil.copytree(FILES / "studies", tmp_path / "studies")
    result = longplay.study(folder / f"{name}.toml", out=folder / name)
    assert result.resumed == result.cells
    assert_same(study_answers(result), released(f"study-{name}"))


@pytest.mark.parametrize("name", ["traffic", "traffic-slates"])
def test_a_servers_log_holds_the_same_events(name):
    assert_same(traffic_answers(FILES / f"{name}.jsonl"), released(name))
