import json
import signal
import sys
from pathlib import Path

import pytest

import longplay
from longplay.cli.main import main
from longplay.policies.bc import BC

QUICK = "--set steps=20 --set batch_size=64"


@pytest.fixture
def status(chains, tmp_path, monkeypatch):
    """A command's exit status, in a folder with a log in two parts and a private model."""
    monkeypatch.chdir(tmp_path)
    Path("log").mkdir()
    chains.head(700).write_csv("log/1.csv")
    chains.slice(700).write_csv("log/2.csv")
    longplay.train("log/1.csv", "bc", settings={"steps": 2}, out="m")
    Path("m").chmod(0o600)

    def status(line):
        monkeypatch.setattr(sys, "argv", ["longplay", *line.split()])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code

    return status


@pytest.fixture
def ctrl_c(status, monkeypatch):
    monkeypatch.setattr(
        BC, "after_update", lambda _, step: step == 5 and signal.raise_signal(signal.SIGINT)
    )


@pytest.mark.parametrize("how", ["--model bc", "--from m"])
def test_ctrl_c_keeps_the_old_file_and_saves_the_partial_model_beside_it(status, ctrl_c, how):
    before = Path("m").read_bytes()
    assert status(f"train log {how} --set steps=20 --out m") == 130
    assert Path("m").read_bytes() == before
    assert longplay.load("m.partial").card.fit.curve[-1].step == 5
    assert Path("m.partial").stat().st_mode == Path("m").stat().st_mode
    assert status("train --from m.partial --retire i1 --out kept") == 0 and Path("kept").exists()


@pytest.mark.parametrize(
    "line",
    [
        f"tune log --model bc {QUICK} --metric ndcg@10 --budget 60 --out bc.longplay",
        f"compare log --models bc {QUICK} --metrics ndcg@10 --out .",
    ],
)
def test_ctrl_c_in_other_commands_replaces_no_model(status, ctrl_c, line):
    before = Path("m").rename("bc.longplay").read_bytes()
    assert status(line) == 130
    assert Path("bc.longplay").read_bytes() == before


def test_no_command_overwrites_a_part_of_its_input(status, capsys):
    before = Path("log/2.csv").read_bytes()
    longplay.train("log", "bias", task="ratings", out="r")
    for line in (
        "train log",
        "train log/*.csv",
        "train log/1.csv --items log",
        "train --from m --retire log",
        "tune log --budget 1",
        "recommend m --history log",
        "recommend m --all-users --candidates log/?.csv",
        "predict r log",
        "simulate --world shop --users log/2.csv",
    ):
        assert status(f"{line} --out log/2.csv") == 2
        assert "would overwrite" in capsys.readouterr().err, line
    assert Path("log/2.csv").read_bytes() == before


def test_without_a_log_no_earlier_fit_is_reported(status, capsys):
    Path("items.csv").write_text("item,genre\ni1,a\nnew,a\n")
    assert status("train --from m --items items.csv --out m --json") == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["seconds"], printed["transitions"]) == (0, 0)
    assert "new" in longplay.recommend("m", "u1", k=100)["item"]
    assert Path("m").stat().st_mode & 0o777 == 0o600
