from dataclasses import replace
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest

import longplay
from longplay.ratings.state.features import NAMES

ITEMS = pl.DataFrame({"item": [f"i{n}" for n in range(40)], "kind": list("abcd") * 10})


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("auto", {"recommended": "yes"}),
        ("bcq", {"encoder": "window"}),
        ("sasrec", {}),
        ("bert4rec", {}),
    ],
)
def test_onnx_gives_the_same_top_10(chains, name, settings, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    model = longplay.train(
        chains, name, items=ITEMS, settings=settings | {"steps": 30, "batch_size": 128}
    )
    longplay.export(model, tmp_path / "model.onnx")
    served = import_module("serve_onnx").Recommender(tmp_path / "model.onnx")
    for user in ("u0", "u7"):
        events = chains.filter(user=user).select("item", "rating").rows()
        assert (
            served.recommend([events[:8], events[8:16], events[16:]], user)
            == model.recommend(user)["item"].to_list()
        )
    assert served.recommend([]) == model.recommend("new")["item"].to_list()


def test_onnx_marks_down_an_episodes_misses(chains, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    log = chains.select("user", "item", "time", click=(pl.col("rating") > 3).cast(int))
    model = longplay.train(log, "cql", items=ITEMS, settings={"steps": 5, "encoder": "window"})
    longplay.export(model, tmp_path / "model.onnx")
    served = import_module("serve_onnx").Recommender(tmp_path / "model.onnx")
    history = log.filter(user="u0").head(8).with_columns(user=pl.lit("new"))
    expected = model.recommend(history=history)["item"].to_list()
    assert model.policy.miss_cost > 0
    assert served.recommend([history.select("item", "click").rows()]) == expected


def test_a_rating_network_exports_and_a_table_does_not(chains, tmp_path):
    model = longplay.train(chains, "ddpg", task="ratings")
    longplay.export(model, tmp_path / "model.onnx")
    state = np.random.default_rng(0).normal(0, 0.2, (1, len(NAMES))).astype(np.float32)
    (found,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"state": state})
    assert found == pytest.approx(model.model.predict_states(state), abs=1e-4)
    with pytest.raises(longplay.LongplayError, match="Only networks"):
        longplay.export(longplay.train(chains, "ease"), tmp_path / "model.onnx")


def test_onnx_reads_context_and_leaves_out_retired_items(shop_log, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    model = longplay.train(shop_log, "bc", settings={"steps": 30})
    context = {"device": "phone", "age": 30, "segment": "Trade"}
    model = model.retire(model.recommend("new", k=2, context=context)["item"])
    longplay.export(model, tmp_path / "model.onnx")
    served = import_module("serve_onnx").Recommender(tmp_path / "model.onnx")
    expected = model.recommend("new", context=context)["item"].to_list()
    assert served.recommend([], context=context) == expected != served.recommend([])


def test_onnx_plans_over_slates_and_own_choices_as_auto_does(shop_log, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    model = longplay.train(shop_log, settings={"steps": 30})
    longplay.export(model, tmp_path / "model.onnx")
    served = import_module("serve_onnx").Recommender(tmp_path / "model.onnx")
    user = model.domain.user_ids[3]
    stored, ids = model.stored(pl.Series([user])).with_open(True), model.domain.item_ids
    assert model.policy.plans and stored.own.any() and stored.starts.sum() > 1
    events = list(zip(ids.gather(stored.item), stored.feedback, stored.own, strict=True))
    episodes = [events[begin:end] for begin, end in pairwise(stored.episode_offsets)]
    scores = model.policy.scores(model.policy.start(replace(stored, contexts=None, context=None)))
    served.rules["repeats"] = "allowed"
    assert served.recommend(episodes, user) == ids.gather(np.argsort(-scores[0])[:10]).to_list()


def test_weights_past_the_size_of_an_onnx_file_go_beside_it(chains, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    monkeypatch.setattr("torch.onnx._internal.exporter._onnx_program._LARGE_MODEL_THRESHOLD", 1000)
    model = longplay.train(chains, "bc", settings={"steps": 5, "encoder": "window"})
    longplay.export(model, tmp_path / "model.onnx")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "model.onnx.data"]
    served = import_module("serve_onnx").Recommender(tmp_path / "model.onnx")
    assert served.recommend([]) == model.recommend("new")["item"].to_list()
