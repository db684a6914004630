import json
import subprocess
import sys

import polars as pl
import pytest

from longplay.cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        monkeypatch.setattr(sys, "argv", ["longplay", *line.split()])
        with pytest.raises(SystemExit) as exit:
            main()
        out, err = capsys.readouterr()
        assert exit.value.code == code, err
        return err if code else json.loads(out) if "--json" in line else out

    return run


def test_from_a_simulated_log_to_lists(run):
    run("simulate --world steady --logger expert --events 3000 --out log.csv")
    found = run("inspect log.csv --json")
    assert (found["events"], found["users"], found["time"]["first"]) == (
        3000,
        100,
        "2023-11-14T22:13:20Z",
    )
    assert "not-in-episode" in run("inspect log.csv")
    trained = run(
        "train log.csv --model cql --set steps=10 --set batch_size=64 --out m.longplay --json"
    )
    assert trained["model"] == "cql" and 550 < trained["transitions"] <= 640
    assert run("recommend m.longplay --user 3 -k 2").splitlines()[0] == "user,rank,item,score"
    run("recommend m.longplay --all-users -k 3 --out top.parquet")
    assert pl.read_parquet("top.parquet").shape == (300, 4)
    online = run("evaluate m.longplay --world steady --episodes 100 --json")
    assert online["metrics"]["return"]["low"] < online["references"]["oracle"]["high"]
    result = run("compare log.csv --models popular,random --out results --json")
    assert set(result["models"]["popular"]) >= {"metrics", "seconds", "file"}
    assert result["report"] == "results/report.html"
    losing = run("compare log.csv --models popular --split last")
    assert "Keep what runs now" in losing and "Model to use" not in losing
    assert "alpha=" in run("models")
    because = run("explain m.longplay --user 3 --json")["because"]
    assert because[0]["effect"] > because[-1]["effect"]
    assert "After a like" in run("explain m.longplay --overall --world steady --out how.html")
    assert "difference" in run(
        "evaluate m.longplay --world steady --episodes 50 --against results/random.longplay"
    )
    run("train log.csv --task ratings --model bias --out r.longplay")
    assert len(run("predict r.longplay log.csv").splitlines()) == 3001
    assert "is predicted" in run("explain r.longplay --user 3")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inspect absent.csv", "no file absent.csv"),
        ("train log.csv --out log.csv", "would overwrite the input"),
        ("train log.csv --out m --set alpha", "key=value"),
        ("train log.csv --out m --device tpu", "Unknown device"),
        ("recommend log.csv --user a", "not a longplay model"),
        ("recommend log.csv", "Give one of --user, --history"),
        ("compare log.csv", "too small"),
        ("simulate --world mody --out x.csv", "Did you mean 'moody'"),
    ],
)
def test_a_mistake_exits_with_2_and_its_cause(run, write, line, message):
    write("user,item,time\na,b,1\n")
    assert message in run(line, code=2)


def test_help_imports_nothing_heavy():
    code = "import sys, longplay.cli.main; print({'torch', 'numba', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_inspect_needs_neither_torch_nor_numba():
    code = (
        "import sys, longplay.api.inspect, longplay.report.terminal; "
        "print({'torch', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
