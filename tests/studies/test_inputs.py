import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import longplay
from longplay.studies.grid import DataSource, read_study, source_name
from longplay.studies.inputs import take_snapshot

RELEASED = Path(__file__).parents[1] / "released" / "0.1.0" / "studies"
MODELS = '\nmodels = ["popular"]\nmetrics = ["ndcg@10"]\n'


def save(frame, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.write_csv(path)


def identity(folder, **source):
    return take_snapshot(DataSource(**{k: str(v) for k, v in source.items()}), folder).identity


@pytest.mark.parametrize(
    ("path", "part"),
    [
        ("a/*.csv", "a/2.csv"),
        ("a", "a/deep/er/2.csv"),
        ("a", "a/part-00002"),
        ("a/*/*", "a/x/2.csv"),
    ],
)
def test_a_log_is_known_by_every_part_that_is_read(path, part, chains, tmp_path):
    save(chains[:700], (tmp_path / part).with_name("1.csv"))
    found = []
    for rest in (chains[700:], chains[700:-1], chains[700:]):
        save(rest, tmp_path / part)
        found.append(identity(tmp_path, path=tmp_path / path))
    assert found[0] == found[2] != found[1]


def test_a_log_is_known_by_its_tables_and_their_order_and_not_by_its_path(chains, tmp_path):
    save(chains, log := tmp_path / "log.csv")
    save(chains, moved := tmp_path / "elsewhere" / "other.csv")
    assert identity(tmp_path, path=log) == identity(tmp_path, path=moved)
    labels = chains.select("item", tag=pl.lit("x")).unique(maintain_order=True)
    save(labels, table := tmp_path / "t.csv")
    found = [
        identity(tmp_path, path=log, **more) for more in ({}, {"items": table}, {"tags": table})
    ]
    for name in ("part-10.csv", "part-1.csv"):  # read after part-2, and before it
        save(chains[:700].drop("time"), tmp_path / f"{name}-parts" / name)
        save(chains[700:].drop("time"), tmp_path / f"{name}-parts" / "part-2.csv")
        found.append(identity(tmp_path, path=tmp_path / f"{name}-parts"))
    assert len(set(found)) == 5


def test_a_database_is_known_by_the_rows_of_its_query(chains, tmp_path):
    file, query = tmp_path / "shop.db", "select * from events where user != 'u1'"
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.execute("create table events (user text, item text, rating real, time integer)")
        database.executemany("insert into events values (?, ?, ?, ?)", chains[:100].rows())
        found = [identity(tmp_path, path=file, query=query)]
        for user in ("u1", "u2"):
            database.execute("delete from events where user = ?", [user])
            found.append(identity(tmp_path, path=file, query=query))
    assert found[0] == found[1] != found[2]


def test_a_url_is_kept_whole_and_named_without_its_password(write):
    url = "postgresql://ann:hunter2@127.0.0.1/shop?password=hunter2"
    for path, data in ((url, None), ("{data}", url)):
        file = write(f'data = [{{ path = "{path}", query = "select 1" }}]' + MODELS, "s.toml")
        (source,) = read_study(str(file), False, data).data
        assert source.path == url and source_name(source) == "127.0.0.1/shop"


def test_each_log_of_a_study_gets_its_own_results(chains, write, tmp_path):
    save(chains, tmp_path / "a" / "logs" / "1.csv")
    save(chains.filter(pl.col("item") < "i3"), tmp_path / "b" / "logs" / "1.csv")
    study = write('data = ["a/logs/*.csv", "b/logs/*.csv", "absent.csv"]' + MODELS, "s.toml")
    result = longplay.study(study, out=tmp_path / "out")
    rows = {row[0]: row[2] for row in result.findings[-1].rows if row[1] == "popular"}
    assert list(rows) == ["logs/*.csv", "logs/*.csv (2)"] and len(set(rows.values())) == 2
    assert result.cells == 4 and ["absent.csv" in each for each in result.failures] == [True]
    save(chains[:-100], tmp_path / "a" / "logs" / "1.csv")
    assert longplay.study(study, out=tmp_path / "out").resumed == 2


def test_a_released_cell_is_not_trusted_where_its_key_missed_a_part(tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "studies")
    text = 'data = ["logs/parts"]' + MODELS + "episodes = 30\n"
    (folder / "s.toml").write_text(text)
    untouched = shutil.copytree(folder, tmp_path / "untouched")
    assert longplay.study(untouched / "s.toml", out=untouched / "lists").resumed == 2
    save(pl.read_csv(folder / "logs" / "ratings.csv")[180:], folder / "logs/parts/later/part.csv")
    assert longplay.study(folder / "s.toml", out=folder / "lists").resumed == 0
