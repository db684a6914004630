"""SQLite and DuckDB files, and a real PostgreSQL server that these tests start on loopback."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import traceback
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import duckdb
import psycopg
import pytest

import longplay
from longplay import LongplayError
from longplay.datasets.files import databases
from longplay.datasets.files.sources import located, read_table

PASSWORD = "opensesame@/7"
SCRIPT = """
create table events (user_id text, item_id bigint, rating numeric(2, 1), created_at timestamp);
insert into events values
    ('Zoë', 9007199254740993, 4.5, '2001-09-09 01:46:40'),
    ('b', null, 2, '2001-09-09 01:47:00'),
    ('b', 7, 3, '2001-09-09 01:47:40');
create table products (item_id bigint, title text);
insert into products values (7, 'Seven');
"""
EXPECTED = [("Zoë", "9007199254740993", 4.5, 10**18), ("b", "7", 3.0, 10**18 + 60 * 10**9)]
EVERYTHING = "select * from events"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def postgresql():
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not initdb:
        pytest.skip("PostgreSQL is not installed; see `make servers`")
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True)

        port = free_port()
        run(
            "initdb", "-Uann", "--pwfile=password", "-Ascram-sha-256", "-EUTF8", "--no-locale", "-N"
        )
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        try:
            url = f"postgresql://ann:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/postgres"
            with psycopg.connect(url) as connection:
                connection.execute(SCRIPT)
                connection.execute("create sequence counter")
            yield url
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def sqlite(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "my shop?.db")) as connection:
        connection.executescript(SCRIPT)
    return str(path)


@pytest.fixture
def duck(tmp_path):
    with duckdb.connect(path := tmp_path / "shop.db") as connection:
        connection.execute(SCRIPT)
    return str(path)


@pytest.fixture(params=["sqlite", "duck", "postgresql"])
def database(request):
    return request.getfixturevalue(request.param)


def test_a_query_is_a_log(database, monkeypatch):
    monkeypatch.setattr(databases, "_ROWS_AT_ONCE", 1)  # so that types differ between batches
    products = {"items": database, "items_query": "select * from products;"}
    query = f"{EVERYTHING} where user_id like '%' order by created_at -- all of it"
    log = longplay.read_log(database, query=query, **products)
    assert (log.events.rows(), log.skipped) == (EXPECTED, {"no item": 1})
    assert log.catalogue.titles.rows() == [("7", "Seven")]


def test_a_time_may_have_a_zone_or_be_a_number(postgresql):
    for time in ("created_at at time zone 'UTC'", "extract(epoch from created_at)"):
        query = f"select user_id, item_id, rating, {time} as time from events"
        assert longplay.read_log(postgresql, query=query).events.rows() == EXPECTED


def test_a_join_may_repeat_a_columns_name(database):
    query = "select * from events e join products p on e.item_id = p.item_id"
    assert longplay.read_log(database, query=query).events.rows() == EXPECTED[1:]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (None, "--query.*Its tables: events, products"),
        ("select * from absent", "Cannot read .*absent"),
        (f"{EVERYTHING} where 1 = 0", "has no events"),
    ],
)
def test_a_missing_or_bad_query_is_explained(database, query, message):
    with pytest.raises(LongplayError, match=message):
        longplay.read_log(database, query=query)


def test_a_query_changes_nothing(database, tmp_path):
    for query in (
        "delete from events",
        "delete from events returning *",
        "select 1; commit; drop table events",
        "select nextval('counter')",
        f"attach '{tmp_path}/new' as other",
        f"vacuum into '{tmp_path}/new'",
        f"copy events to '{tmp_path}/new'",
    ):
        with pytest.raises(LongplayError, match="Cannot read"):
            longplay.read_log(database, query=query)
    assert longplay.read_log(database, query=EVERYTHING).events.rows() == EXPECTED
    assert not (tmp_path / "new").exists()


def test_a_file_may_be_a_url_and_its_only_table_needs_no_query(sqlite, duck, write):
    assert longplay.read_log(f"duckdb:///{duck}", query=EVERYTHING).events.rows() == EXPECTED
    with closing(sqlite3.connect(sqlite)) as connection:
        connection.executescript('drop table products; alter table events rename to "a ""b"')
    assert longplay.read_log(f"sqlite:///{sqlite}").events.rows() == EXPECTED
    with pytest.raises(LongplayError, match="--query needs"):
        longplay.read_log(write("user,item\na,b\n"), query=EVERYTHING)


def test_each_databases_own_types_are_read(sqlite, duck, postgresql):
    uuid = "00000000-0000-0000-0000-00000000000a"
    typed = f"select '{uuid}'::uuid, interval '90 seconds', array['x', 'y'], "
    for source, query, row in (
        (postgresql, typed + """'{"id": "p"}'::jsonb""", (uuid, 90.0, ["x", "y"], "p")),
        (postgresql, "select 'NaN'::numeric", ("NaN",)),
        (duck, typed + "{'id': 'p'}", (uuid, 90.0, ["x", "y"], "p")),
        (sqlite, "select x'ff00', 7 union all select null, 'b'", ("ff00", "7")),
    ):
        table = read_table(located(source, query=query), bool)
        assert table.frame.select(table.columns).row(0) == row


def test_no_file_or_message_of_a_run_holds_the_password(postgresql, chains, tmp_path, caplog):
    rows = ", ".join(map(str, chains.head(400).rows()))
    query = f"select * from (values {rows}) as private_words (user_id, item, rating, time)"
    host = postgresql.rpartition("@")[2]
    for url in (postgresql, f"postgres://ann@{host}?password={quote(PASSWORD, safe='')}"):
        said = repr(longplay.read_log(url, query=query).name) + str(
            longplay.inspect(url, query=query)
        )
        assert host in said and "opensesame" not in said
    result = longplay.compare(postgresql, ["popular"], query=query, out=tmp_path)
    written = [file.read_bytes() for file in tmp_path.rglob("*.*")]
    assert len(written) >= 2
    for text in (*written, result.model_dump_json().encode(), caplog.text.encode()):
        assert b"opensesame" not in text and b"private_words" not in text


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://ann:opensesame@{host}", "password authentication failed"),
        ("postgresql://ann:opensesame@127.0.0.1:{closed}/shop", "refused"),
        ("postgresql://ann:opensesame%zz@{host}", "%25"),
        ("postgresql://ann:x@opensesame@{host}", "%40"),
        ("postgresql://ann:opensesame/x@{host}", "%2F"),
        ("postgresql://ann:123/opensesame@{host}", "%2F"),
        ("postgresql://ann:opensesame?a=1@{host}", "%3F"),
        ("postgresql://ann@{host}?password=x&opensesame", "%26"),
        ("postgresql://ann@{host}?password=x@opensesame", "%40"),
        ("postgresql:/ann:opensesame@{host}", "no file"),
        ("jdbc:postgresql://{host}?user=ann&password=opensesame", "must start with"),
        ("mysql://ann:opensesame@{host}", "must start with"),
        ("host=127.0.0.1 password=opensesame", "no file"),
    ],
)
def test_no_error_holds_the_password(postgresql, url, message):
    url = url.format(host=postgresql.rpartition("@")[2], closed=free_port())
    with pytest.raises(LongplayError, match=message) as caught:
        longplay.read_log(url, query=EVERYTHING)
    assert "opensesame" not in "".join(traceback.format_exception(caught.value))
