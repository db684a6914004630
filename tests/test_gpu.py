"""Every network on a GPU, beside the same fit on the CPU. Without CUDA these are skipped."""

import signal
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

import longplay
from longplay.learning.embeddings import EmbeddingTable
from longplay.learning.hardware import seeded
from longplay.learning.training.loop import Trainer, TrainingTask
from longplay.mdp.fit import FitOptions
from longplay.policies.bc import BC

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")

GPU = "cuda"
SUPERVISED = ["auto", "bc", "gru4rec", "sasrec", "bert4rec"]
BY_VALUE = ["cql", "sac", "iql", "bcq"]
SETTINGS = {"steps": 300, "batch_size": 256}
ITEMS = pl.DataFrame({"item": [f"i{n}" for n in range(40)], "kind": list("abcd") * 10})


@pytest.fixture(scope="module")
def wide():
    """17,000 users and as many items. Of the first 20 items, each leads to the next."""
    rng, size = np.random.default_rng(0), 17_000
    ring = (rng.integers(20, size=(size, 1)) + np.arange(4)) % 20
    items = np.column_stack([np.arange(size), ring]).ravel()
    return pl.DataFrame({"user": np.arange(len(items)) // 5, "item": items}).with_columns(
        time=10**9 + pl.int_range(len(items))
    )


def on_both(log, name, **options):
    models = [longplay.train(log, name, device=device, **options) for device in (GPU, "cpu")]
    network = models[0].model if options.get("task") == "ratings" else models[0].policy
    network = getattr(network, "ranker", network)
    assert network.device.type == GPU
    return models


def last_losses(models):
    return [sum(point.loss for point in each.card.fit.curve[-5:]) / 5 for each in models]


def assert_serves_as_on_a_cpu(model, users, path):
    model.save(path)
    lists = model.recommend(users)
    for device in ("cpu", GPU):
        loaded = longplay.load(path, device=device)
        assert loaded.recommend(users)["score"].to_numpy() == pytest.approx(
            lists["score"].to_numpy(), rel=1e-3, abs=1e-2
        )
    assert str(model.explain(users[0]).item) == str(lists["item"][0])


@pytest.mark.parametrize("items", [None, ITEMS], ids=["ids", "features"])
@pytest.mark.parametrize("name", SUPERVISED + BY_VALUE)
def test_a_policy_learns_as_on_a_cpu(chains, name, items, tmp_path, record_property):
    late = pl.col("time").rank().over("user") > 20
    models = on_both(chains.filter(~late), name, items=items, settings=SETTINGS)
    gpu, cpu = (
        longplay.evaluate(each, chains, metrics="ndcg@10").metrics["ndcg@10"].value
        for each in models
    )
    record_property("ndcg", f"{gpu:.4f} against {cpu:.4f}")
    record_property("loss", losses := last_losses(models))
    assert losses[0] == pytest.approx(losses[1], rel=0.3, abs=0.05)
    if name not in ("sac", "iql"):  # these do not aim at the logged item
        assert gpu == pytest.approx(cpu, abs=0.1)
    assert_serves_as_on_a_cpu(models[0], ["u0", "u7"], tmp_path / "model")


@pytest.mark.parametrize(
    ("name", "settings"),
    [(name, {}) for name in SUPERVISED + BY_VALUE]
    + [("cql", {"encoder": encoder}) for encoder in ("window", "drr", "attention")]
    + [("bc", {"start": "als"})],
    ids=str,
)
def test_slates_and_context(shop_log, name, settings, tmp_path, record_property):
    models = on_both(shop_log, name, settings=SETTINGS | settings)
    record_property("loss", losses := last_losses(models))
    assert losses[0] == pytest.approx(losses[1], rel=0.3, abs=0.05)
    users = models[0].domain.user_ids[:2].to_list()
    assert_serves_as_on_a_cpu(models[0], users, tmp_path / "model")


@pytest.mark.parametrize("name", SUPERVISED + BY_VALUE)
def test_large_tables_and_sampled_items(wide, name, tmp_path, record_property):
    models = on_both(wide, name, settings=SETTINGS)
    record_property("loss", losses := last_losses(models))
    assert losses[0] == pytest.approx(losses[1], rel=0.3, abs=0.05)
    gpu, cpu = (each.policy.trunk.items.weight.norm(dim=1).median().item() for each in models)
    record_property("norm", f"{gpu:.4f} against {cpu:.4f}")
    assert gpu == pytest.approx(cpu, rel=0.15)
    assert_serves_as_on_a_cpu(models[0], ["3", "16999"], tmp_path / "model")


def test_replayed_updates_of_a_large_table_are_the_cpus():
    def fitted(device):
        with seeded(0):
            table = EmbeddingTable(16_000, 8, std=1.0).to(device)
        rows = iter(np.random.default_rng(0).integers(16_000, size=(50, 300)))
        task = TrainingTask(
            table, rows, lambda row: ((table(row) - 5).square().sum(), 1), 0.01, 0.3
        )
        trainer = Trainer(task, FitOptions())
        trainer.run(50)
        trainer.finish()
        return table.weight.detach().cpu()

    torch.testing.assert_close(fitted(GPU), fitted("cpu"), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ddpg", {}),
        ("ddpg", {"preset": "paper", "steps": 1000}),
        ("dqn", {"gamma": 0.5}),
        ("supervised", {}),
    ],
    ids=str,
)
def test_a_rating_agent_learns_as_on_a_cpu(name, settings, tmp_path, record_property):
    log = longplay.simulate("moody", events=8000).sort("time").rename({"feedback": "rating"})
    models = on_both(log[:6000], name, task="ratings", settings=settings)
    gpu, cpu = (longplay.evaluate(each, log).metrics["rmse"].value for each in models)
    record_property("rmse", f"{gpu:.4f} against {cpu:.4f}")
    assert gpu == pytest.approx(cpu, rel=0.05)
    models[0].save(tmp_path / "model")
    pairs = log[6000:6050].select("user", "item")
    here, there = (
        longplay.predict(each, pairs, device="cpu")["prediction"].to_numpy()
        for each in (models[0], tmp_path / "model")
    )
    assert here == pytest.approx(there, abs=1e-3)
    assert models[0].explain(pairs["user"][0], item=pairs["item"][0])
    longplay.export(models[0], tmp_path / "model.onnx")


@pytest.mark.parametrize("name", ["auto", "bcq", "sasrec"])
def test_a_model_on_a_gpu_exports(chains, name, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples")
    settings = SETTINGS | {"steps": 30} | ({"recommended": "yes"} if name == "auto" else {})
    model = longplay.train(chains, name, items=ITEMS, settings=settings, device=GPU)
    longplay.export(model, tmp_path / "model.onnx")
    served = import_module("serve_onnx").Recommender(tmp_path / "model.onnx")
    assert served.recommend([]) == model.recommend("new")["item"].to_list()


@pytest.mark.parametrize("world", ["clickbait", "shop"])
def test_compare_fits_the_twin_and_fqe(world, tmp_path, record_property):
    log = longplay.simulate(world, "mixed", 20_000)
    found = longplay.compare(
        log, "auto,cql,popular", metrics="ndcg@10,twin,fqe", out=tmp_path, device=GPU, budget=40
    )
    twin = longplay.open_world(tmp_path / "twin.longplay")
    assert twin.twin.propensities.device.type == GPU
    gpu, cpu = (
        longplay.evaluate(
            found.verdict.file, world=tmp_path / "twin.longplay", episodes=300, device=device
        ).metrics["return"]
        for device in (GPU, "cpu")
    )
    record_property("return", f"{gpu.value:.2f} against {cpu.value:.2f}")
    assert gpu.value == pytest.approx(cpu.value, rel=0.1)
    assert longplay.explain(found.verdict.file, overall=True, device=GPU)


def test_a_model_goes_on_with_new_items_and_ranks_candidates(chains):
    earlier, settings = (
        chains.filter(pl.col("item") != "i39")[:900],
        SETTINGS | {"repeats": "allowed"},
    )
    first = longplay.train(earlier, settings=settings, device=GPU)
    model = longplay.train(chains, from_=first, device=GPU)
    candidates = pl.DataFrame({"user": "u1", "item": ["i1", "i39"]})
    assert set(longplay.recommend(model, candidates=candidates)["item"]) == {"i1", "i39"}


def test_an_interrupted_fit_resumes(chains, tmp_path, monkeypatch):
    options = {"settings": SETTINGS, "out": tmp_path / "model", "device": GPU}
    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(
            BC, "after_update", lambda _, step: step == 25 and signal.raise_signal(signal.SIGINT)
        )
        longplay.train(chains, "bc", **options)
    curve = longplay.train(chains, "bc", **options).card.fit.curve
    assert (curve[0].step, curve[-1].step) == (35, 300)


def test_a_fit_follows_its_seed_and_leaves_the_callers_random_state(chains):
    before = torch.cuda.get_rng_state()
    first, again, other = (
        longplay.train(chains, "bc", settings={"steps": 10}, seed=seed, device=GPU).card.fit.curve[
            0
        ]
        for seed in (0, 0, 1)
    )
    assert torch.equal(before, torch.cuda.get_rng_state())
    assert first.loss == pytest.approx(again.loss, rel=1e-5) != other.loss
