import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest

from longplay import LongplayError
from longplay.server.stores import protocol, redis, sqlite
from longplay.server.stores.locations import open_store
from longplay.server.stores.protocol import Entry, StoreError


class Redis:
    """A real one on loopback, which keeps its data in `folder`."""

    def __init__(self, folder):
        places = os.pathsep.join([str(Path(sys.prefix, "servers", "bin")), os.environ["PATH"]])
        if not (program := shutil.which("redis-server", path=places)):
            pytest.skip("redis-server is not installed; see `make servers`")
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        options = f"--bind 127.0.0.1 --port {port} --appendonly yes --dir".split()
        self.command, self.url = [program, *options, folder], f"redis://127.0.0.1:{port}"
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.PIPE)
        next(line for line in self.process.stdout if b"Ready to accept" in line)

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def server(tmp_path):
    yield (started := Redis(tmp_path))
    started.kill()


@pytest.fixture(params=["sqlite", "redis"])
def location(request, tmp_path):
    return (
        tmp_path / "store" if request.param == "sqlite" else request.getfixturevalue("server").url
    )


def test_two_copies_agree(location):
    one, other = open_store(location), open_store(location)
    entries = [Entry("u", "a", b"1"), Entry("u", "a", b"2"), Entry("v", "a", b"3")]
    assert one.put("events", entries, replace=False) == [None, b"1", None]
    assert other.values("events", "u") == [b"1"] and other.values("decisions", "u") == []
    assert other.put("events", entries[1:2], replace=True) == [b"1"]
    one.put("decisions", entries, replace=True)
    assert one.get("events", "u", "a") == b"2"
    other.delete("u")
    assert one.values("events", "u") == [] and one.get("decisions", "u", "a") is None
    assert one.values("events", "v") == [b"3"]


def test_an_owner_keeps_its_latest_entries(location):
    store = open_store(location)
    store.put("events", [Entry("u", str(n), b"%d" % n) for n in range(200)], False)
    store.put("events", [Entry("u", "0", b"0"), Entry("u", "200", b"200")], True)
    assert sorted(map(int, store.values("events", "u"))) == [0, *range(2, 201)]


def test_the_whole_store_is_bounded(location, monkeypatch):
    monkeypatch.setattr(sqlite, "_MOST_ENTRIES", 3)
    monkeypatch.setattr(redis, "_MOST_OWNERS", 3)
    store = open_store(location)
    for owner in "abcde":
        store.put("events", [Entry(owner, "1", b"1")], False)
    assert [owner for owner in "abcde" if store.values("events", owner)] == list("cde")
    monkeypatch.setitem(protocol.LIFETIMES, "decisions", 0)
    store.put("decisions", [Entry("a", "1", b"1")], False)
    assert store.get("decisions", "a", "1") is None


def test_redis_refuses_while_it_is_down_and_loses_nothing(server):
    store = open_store(server.url)
    store.put("events", [Entry("u", "a", b"1")], False)
    server.kill()
    with pytest.raises(StoreError):
        store.put("events", [Entry("u", "b", b"2")], False)
    assert open_store(server.url)  # a copy may start meanwhile
    server.start()
    assert store.values("events", "u") == [b"1"]


def test_a_redis_that_hangs_is_not_waited_for_twice(server):
    store = open_store(server.url)
    server.process.send_signal(signal.SIGSTOP)
    for _ in range(2):
        began = time.monotonic()
        with pytest.raises(StoreError):
            store.values("events", "u")
    assert time.monotonic() - began < 0.4


def test_a_file_of_something_else_is_left_alone(tmp_path):
    with sqlite3.connect(tmp_path / "shop.db") as database:
        database.execute("CREATE TABLE events (id)")
    (tmp_path / "log.csv").write_text("user,item\n" * 100)
    for location in (tmp_path / "shop.db", tmp_path / "log.csv", "postgres://127.0.0.1/shop"):
        with pytest.raises(LongplayError, match="--store"):
            open_store(location)
