"""`tests/released` opens real files of the release. These are the cases that it has no file for."""

import numpy as np
import pytest

import longplay
from longplay.storage import migrations, model_file

LOG = {"user": np.arange(300) % 20, "item": np.arange(300) % 23, "rating": np.arange(300) % 5 + 1}


@pytest.mark.parametrize(
    ("feedback", "settings", "liked"),
    [
        ({"kind": "rating", "scale": 10}, {}, [8, 9]),
        ({"kind": "rating", "scale": 10, "threshold": 0}, {}, [0, 1, 2, 7, 8, 9]),
        ({"kind": "click"}, {}, [1, 2, 7, 8, 9]),
        ({"kind": "amount", "scale": 7, "threshold": 0}, {}, [1, 2, 7, 8, 9]),
        ({"kind": "amount", "scale": 7}, {}, [7, 8, 9]),
        ({"kind": "amount", "scale": 7}, {"liked_only": True}, [8, 9]),
    ],
)
def test_a_file_of_version_1_gains_its_least_liked_value(feedback, settings, liked):
    values = np.array([0, 1, 2, 7, 8, 9], np.float32)
    arrays = {"events.feedback": values, "events.part": np.zeros(6), "policy.popularity": values}
    record = {"task": "next-item", "settings": settings, "rules": {"feedback": feedback}}
    migrations.migrate(record | {"fit": {"curve": []}}, arrays, 1)
    assert values[values >= feedback["least_liked"]].tolist() == liked


def test_the_earliest_networks_open_and_count_their_updates(tmp_path, monkeypatch):
    model = longplay.train(LOG, "bert4rec", out=tmp_path / "m", settings={"steps": 3, "dim": 4})
    record, arrays = model_file.read_file(tmp_path / "m")
    del record["fit"]["updates"], arrays["retired"], arrays["policy.trunk.users.weight"]
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", 1)
        model_file.write_file(tmp_path / "m", record, arrays)
    opened = longplay.load(tmp_path / "m")
    assert opened.recommend().equals(model.recommend())
    assert (opened.card.fit.updates, len(opened.retired)) == (3, 0)


def test_an_older_twin_loses_only_its_weights():
    record = {"task": "twin", "rules": {"feedback": {"kind": "click"}}}
    arrays = dict.fromkeys(["twin.facts", "twin.member0.by_item", "histories.item"], np.ones(2))
    migrations.migrate(record, arrays, 1)
    assert list(arrays) == ["histories.item"] and record["rules"]["recommended"]


@pytest.mark.parametrize(("written", "steps"), [(1, "abc"), (2, "c"), (3, "")])
def test_a_file_takes_the_steps_of_its_family_from_its_version_on(monkeypatch, written, steps):
    taken = []
    table = [(1, "next-item", "a"), (1, "cql", "b"), (1, "bc", "x"), (2, "cql", "c")]
    table = [(*when, lambda *_, name=name: taken.append(name)) for *when, name in table]
    monkeypatch.setattr(migrations, "MIGRATIONS", table)
    migrations.migrate({"task": "next-item", "model": "cql"}, {}, written)
    assert "".join(taken) == steps
