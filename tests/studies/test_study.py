import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import longplay
from longplay import LongplayError
from longplay.datasets.splits import split_log
from longplay.evaluation.evaluator import Evaluator
from longplay.evaluation.metrics.intervals import Draws
from longplay.mdp.dataset import Dataset
from longplay.mdp.rules import RuleSettings
from longplay.studies import preparations
from longplay.studies.cells import _bounded

GRID = """
worlds = ["steady"]
events = [2000]
models = ["bc", "popular"]
metrics = ["return", "ndcg@10"]
episodes = 50
seeds = [0, 1]
[settings]
bc.steps = [5, 30]
"""


def results(folder):
    return pl.read_parquet(folder / "results.parquet").drop("seconds")


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grid")
    (folder / "grid.toml").write_text(GRID)
    longplay.study(folder / "grid.toml", out=folder / "whole")
    return folder


def running_in_group(group):
    listed = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat="], text=True)
    rows = map(str.split, listed.splitlines())
    return any(int(own) == group and not state.startswith("Z") for own, state in rows)


def test_a_killed_study_leaves_no_worker_and_resumes_to_the_same_results(grid):
    assert results(grid / "whole").filter(model="bc", metric="return")["value"].n_unique() == 4
    code = "import longplay; longplay.study('grid.toml', out='killed')"
    process = subprocess.Popen([sys.executable, "-c", code], cwd=grid, start_new_session=True)
    while process.poll() is None and len(list(grid.glob("killed/cells/*.longplay"))) < 3:
        time.sleep(0.01)
    process.kill()
    process.wait()
    deadline = time.monotonic() + 30
    while (left := running_in_group(process.pid)) and time.monotonic() < deadline:
        time.sleep(0.1)
    if left:
        os.killpg(process.pid, signal.SIGKILL)
    assert not left, "workers outlived their parent"
    result = longplay.study(grid / "grid.toml", out=grid / "killed")
    assert 3 <= result.resumed < result.cells == 8
    assert results(grid / "killed").equals(results(grid / "whole"))
    assert not (grid / "killed" / ".snapshots").exists()


ON_RAY = """
import os, pathlib, signal, longplay
from longplay.studies.executor import run_tasks

def dies_once(marker):
    if not os.path.exists(marker):
        pathlib.Path(marker).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return "survived"

assert list(run_tasks(dies_once, [os.path.abspath("died")], "local")) == ["survived"]
longplay.study("grid.toml", out="ray", ray="local")
log = longplay.simulate("steady", "expert", 2000)
model = longplay.train(log, "item-knn")
assert longplay.recommend(model, ray="local")["item"].equals(model.recommend()["item"])
assert longplay.tune(log, "ease", budget=1, out="tuned.longplay", ray="local").trials >= 1
"""
# Bring up loopback, the only interface of a new network namespace (SIOCSIFFLAGS, IFF_UP).
LOOPBACK = (
    "import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, "
    "struct.pack('16sH22x', b'lo', 1))"
)


def test_ray_gives_the_same_results_and_outlives_a_worker(grid):
    isolated = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("Ray is only run in a network namespace, and none can be made here")
    subprocess.run(
        [*isolated, sys.executable, "-c", LOOPBACK + ON_RAY], cwd=grid, check=True, timeout=400
    )
    assert (grid / "died").exists() and results(grid / "ray").equals(results(grid / "whole"))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Small files in the layouts of MovieLens and of Last.fm 2K."""
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    user, item = np.nonzero(rng.random((40, 50)) < 0.5)
    draw = lambda *bounds: rng.integers(*bounds, len(user))  # noqa: E731
    pairs = pl.DataFrame({"userId": user, "movieId": item})
    pairs.with_columns(rating=draw(1, 6), timestamp=draw(10**9, 2 * 10**9)).write_csv(
        folder / "ratings.csv"
    )
    tags = [
        pairs.with_columns(tag=draw(0, 9), timestamp=draw(10**9, 2 * 10**9))[::2] for _ in range(3)
    ]
    pl.concat(tags).write_csv(folder / "tags.csv")
    pl.DataFrame({"movieId": range(50), "genres": ["Drama", "War"] * 25}).write_csv(
        folder / "movies.csv"
    )
    artists = pl.DataFrame({"userID": user, "artistID": item})
    artists.with_columns(weight=draw(1, 999))[::2].write_csv(
        folder / "user_artists.dat", separator="\t"
    )
    dated = artists.with_columns(tagID=1, day=1, month=draw(1, 13), year=draw(2007, 2011))
    dated.write_csv(folder / "user_taggedartists.dat", separator="\t")
    return folder


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("metric-audit", "The claims of Volovikova"),
        ("verdict", "The verdict on"),
        *((name, "Scores") for name in ("algorithms", "mdp-setups", "lastfm", "tag-ddpg")),
    ],
)
def test_built_in_studies_at_their_quick_size(name, title, data, tmp_path):
    result = longplay.study(name, quick=True, data=data, out=tmp_path)
    assert result.failures == [] and title in Path(result.report).read_text()
    if name == "tag-ddpg":
        assert [c.protocol.test_events for c in result.comparisons.values()][2] > 250


def test_lastfm_1k_feedback_grows_with_plays(write):
    rows = [
        f'user_1\t2009-05-{day:02}T10:00:00Z\t\tAn "Artist\t\tSong\n' for day in range(10, 0, -1)
    ]
    log = preparations.lastfm(write("".join(rows), "plays.tsv"))
    assert log.events["feedback"].to_list() == [1, 1, 2, 2, 2, 2, 2, 2, 3, 3]


def test_mistakes_in_a_study_are_named(write, tmp_path):
    with pytest.raises(LongplayError, match="--data"):
        longplay.study("lastfm")
    with pytest.raises(LongplayError, match="Unknown device 'tpu'"):
        longplay.study("verdict", quick=True, out=tmp_path, device="tpu")
    with pytest.raises(LongplayError, match="no file"):
        longplay.study(write('data = ["absent.csv"]\nmodels = ["bc"]', "s.toml"), out=tmp_path)
    with pytest.raises(LongplayError, match="Did you mean 'bc'"):
        longplay.study(write('worlds = ["moody"]\nmodels = ["bcc"]', "s.toml"), out=tmp_path)


def test_tuning_keeps_a_setting_only_if_it_is_shown_to_be_better(tmp_path):
    rng, user = np.random.default_rng(0), np.repeat(np.arange(300), 12)
    liked = (
        rng.random(3600) < 0.3
    )  # liked items follow the user's group, and the rest are a few hits
    item = np.where(
        liked, 20 + user % 10 * 8 + rng.integers(8, size=3600), rng.integers(20, size=3600)
    )
    log = pl.DataFrame(
        {"user": user, "item": item, "rating": 1 + 4 * liked, "time": rng.permutation(3600)}
    )
    result = longplay.tune(log, "ease", budget=8, out=tmp_path / "m", settings={"repeats": "never"})
    assert result.settings["liked_only"] and result.best.value > result.default.value
    assert longplay.load(result.file).card.settings["liked_only"]
    noise = log.with_columns(item=rng.integers(100, size=3600), rating=5)
    assert (
        longplay.tune(
            noise,
            "content",
            items=pl.DataFrame({"item": range(100), "kind": ["a", "b"] * 50}),
            budget=2,
            out=tmp_path / "m",
        ).settings
        == {}
    )


def test_scores_have_one_row_for_each_model_with_an_interval_over_seeds(grid):
    scores = longplay.study(grid / "grid.toml", out=grid / "whole").findings[-1]
    rows = {row[1]: each for row, each in zip(scores.rows, scores.intervals, strict=True)}
    assert {name for name in rows if "(" not in name} == {
        "bc bc.steps=5",
        "bc bc.steps=30",
        "popular",
    }
    runs = results(grid / "whole").filter(model="popular", metric="return").unique("seed")
    (a, b), own = runs["value"], (runs["high"] - runs["value"]).mean()
    found = rows["popular"][scores.header.index("return")]
    assert (found.value, found.high - found.value) == pytest.approx(
        ((a + b) / 2, np.hypot(12.706 * abs(a - b) / 2, own)), rel=1e-4
    )
    # No seed changes the popular items, so only the resampling of users is left.
    run = results(grid / "whole").filter(model="popular", metric="ndcg@10").unique("seed")
    found = rows["popular"][scores.header.index("ndcg@10")]
    assert run["value"].n_unique() == 1 and found.low < found.value < found.high
    assert (found.low, found.high) == pytest.approx((run["low"].mean(), run["high"].mean()))
    for name, row in rows.items():
        rate = row[scores.header.index("ndcg@10")]
        assert "(" in name or 0 <= rate.low < rate.high <= 1


def test_an_estimated_click_rate_is_known_to_be_a_rate(worse_on_top):
    evaluator = Evaluator(
        Dataset.of(split_log(longplay.read_log(worse_on_top), "time", 0), RuleSettings()), 0
    )
    wide = Draws(0.1, np.linspace(-2, 2, 100))
    ends = {
        name: _bounded(name, wide, evaluator).estimate() for name in ("snips", "return", "other")
    }
    assert np.array([(each.low, each.high) for each in ends.values()]) == pytest.approx(
        np.array([(0, 1), (0, 1.9), (-1.9, 1.9)])
    )


OWN = """
from longplay.policies.popular import Popular
from study_sign import SIGN

class Mine(Popular):
    def scores(self, state):
        return SIGN * super().scores(state)
"""


def test_a_change_in_a_users_code_is_run_again(write, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    write(OWN, "study_own.py")
    text = GRID.replace('"bc"', '"study_own:Mine"').replace("[0, 1]", "[0]").partition("[set")[0]
    study, found = write(text, "own.toml"), []
    for sign in ("1", "-1.0"):
        write(f"SIGN = {sign}", "study_sign.py")
        resumed = longplay.study(study, out=tmp_path / "out").resumed
        found.append(
            dict(results(tmp_path / "out").filter(metric="return")["model", "value"].rows())
        )
    assert resumed == 2 and found[0]["study_own:Mine"] == found[0]["popular"] == found[1]["popular"]
    assert found[1]["study_own:Mine"] != found[1]["popular"]
