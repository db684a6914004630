from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

import longplay
from longplay.datasets.splits import VALID
from longplay.mdp.dataset import Dataset
from longplay.mdp.fit import FitOptions
from longplay.mdp.rules import RuleSettings
from longplay.tasks import find_task
from longplay.twin.fidelity import twin_fit
from longplay.twin.steps import Slates
from longplay.twin.twin import Twin
from longplay.twin.world import TwinWorld

QUICK = {"simulator_steps": 80, "user_dim": 2, "steps": 2, "dim": 4, "hidden": 4}


@pytest.fixture(scope="module")
def dataset():
    """Half of the users click 80% of what they see and the rest 20%. A fifth leave at each step."""
    rng, size = np.random.default_rng(0), 8000
    session = (rng.random(size) < 0.2).cumsum()
    user = session % 40
    log = pl.DataFrame(
        {
            "user": user,
            "session": session,
            "item": rng.integers(10, size=size),
            "click": (rng.random(size) < np.where(user % 2, 0.8, 0.2)).astype(int),
            "time": 10**9 + np.arange(size) * 60,
            "propensity": 0.1,
        }
    )
    split = find_task("next-item").split(longplay.read_log(log), "time", 0)
    return Dataset.of(split, RuleSettings())


@pytest.fixture(scope="module")
def twin(dataset):
    return Twin.fit(dataset.domain, dataset.training(), FitOptions(device="cpu"), QUICK)


@pytest.fixture(scope="module")
def world(dataset, twin):
    return TwinWorld(twin, dataset.training().histories.with_open(False), dataset.domain.user_ids)


def play(world, users, steps=6):
    visits, rows = world.visit(users, np.arange(len(users))), np.arange(len(users))
    outcomes = [world.step(visits, rows, (rows + step) % 10) for step in range(steps)]
    return np.stack([each.feedback for each in outcomes]), [each.terminated for each in outcomes]


def test_it_foresees_held_out_episodes(dataset, twin):
    """Knowing the user explains 0.3 ** 2 of a variance of 0.5 ** 2."""
    fit = twin_fit(twin, dataset.held_out(VALID))
    assert fit.feedback_r2 == pytest.approx(0.36, abs=0.08)
    assert fit.leaving_ratio == pytest.approx(1, abs=0.2)
    assert fit.return_ratio == pytest.approx(1, abs=0.2)


def test_a_twin_whose_users_leave_too_soon_is_found_out(dataset, twin):
    simulator = twin.inference.simulator
    hasty = replace(simulator, leaving_bias=simulator.leaving_bias + 1)
    inference = replace(twin.inference, simulator=hasty)
    fit = twin_fit(replace(twin, inference=inference), dataset.held_out(VALID))
    assert fit.leaving_ratio > 1.6 and fit.return_ratio < 0.65 and fit.leaving_skill < 0


def test_a_simulated_user_is_like_the_logged_one(world):
    users = np.arange(2000) % world.n_users
    clicks, left = play(world, users)
    keen = world.user_ids.cast(int).to_numpy()[users] % 2 == 1
    assert (clicks[:, keen].mean(), clicks[:, ~keen].mean()) == pytest.approx((0.8, 0.2), abs=0.1)
    assert np.mean(left) == pytest.approx(0.2, abs=0.05)


def test_a_stranger_stays_who_they_are_for_the_episode(world):
    """With a user drawn anew at each step, one click would say nothing of the next."""
    nobody = world.histories.keep(np.zeros(len(world.histories.item), bool))
    strangers = replace(world, histories=replace(nobody, user=np.full(len(nobody), -1)))
    clicks, _ = play(strangers, np.zeros(2000, int))
    assert np.corrcoef(clicks[0], clicks[-1])[0, 1] > 0.15


def test_a_return_by_hand(twin):
    """Half are clicked and half leave, so three steps give 0.5 * (1 + 0.5 + 0.25)."""
    moving = "loading", "bias", "mood", "leaving", "leaving_bias", "fatigue", "satiation"
    draw = twin.draws[0]
    flat = replace(draw, **{name: 0 * getattr(draw, name) for name in (*moving, "repetition")})
    lengths = np.array([3, 0, 1])
    shown = torch.tensor(np.arange(5) < lengths[:, None])[..., None]
    slates = Slates(shown.long(), shown.float(), shown.float())
    found = replace(twin, draws=[flat]).returns(torch.ones(3, 2), slates, lengths)
    assert found[1].ravel() == pytest.approx([0.875, 0, 0.5])


def test_the_draws_doubt_each_item_and_agree_on_the_logs_own_picks(twin):
    def spread(slots):
        slot = torch.nn.functional.pad(slots, (0, 1))[..., None]
        slates = Slates(slot, (slot > 0).float(), (slot > 0).float())
        returns = twin.returns(torch.zeros(len(slot), 2), slates, np.full(len(slot), 5))
        return returns[1:].mean((1, 2)).std() / returns[0].mean()

    mixed = spread(torch.from_numpy(np.random.default_rng(0).integers(1, 11, (200, 5))))
    assert 0 < mixed < 0.08 and spread(torch.ones(1, 5, dtype=torch.long)) > mixed


def test_one_items_logits_are_those_among_all(dataset, twin):
    histories, items = dataset.training().histories, np.arange(120).reshape(40, 3) % 10
    known = twin.inference.start(histories)
    slots = torch.from_numpy(twin.inference.slots[items])[:, None]
    among_all = [part.gather(2, slots) for part in twin.inference.logits(known)]
    torch.testing.assert_close(twin.inference.logits_of(known, items), among_all)


def test_a_saved_twin_plays_and_doubts_alike(dataset, world, tmp_path):
    world.save(tmp_path / "twin.longplay")
    opened, held = longplay.open_world(tmp_path / "twin.longplay"), dataset.held_out(VALID)
    np.testing.assert_equal(play(opened, np.arange(40)), play(world, np.arange(40)))
    assert twin_fit(opened.twin, held) == twin_fit(world.twin, held)
    np.testing.assert_equal(opened.twin.draws[3].to_arrays(), world.twin.draws[3].to_arrays())


def test_it_keeps_to_its_budget_and_learns_from_users_unknown_to_the_policy(dataset, twin):
    train, settings = dataset.training(), QUICK | {"simulator_steps": 10**5, "steps": 10**5}
    train = replace(train, histories=replace(train.histories, user=np.full(40, -1)))
    assert Twin.fit(dataset.domain, train, FitOptions(budget=1), settings).seconds < 3
