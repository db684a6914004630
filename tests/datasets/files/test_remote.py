"""Object storage, against a real S3 server that these tests start on loopback."""

import gzip
import os
import socket
import subprocess
import sys
import time
import traceback
from datetime import timedelta
from pathlib import Path

import obstore
import polars as pl
import pytest

import longplay
from longplay import LongplayError

SERVER = Path(sys.prefix, "servers", "bin", "rclone")
KEY, SECRET = "test-key", "opensesame"
ROWS = [("a", "x", 1.0), ("b", "y", 1.0), ("c", "z", 10.0)]


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    if not SERVER.exists():
        pytest.skip("rclone is not installed; see `make servers`")
    root = tmp_path_factory.mktemp("s3")
    parquet = root / "shop" / "log" / "event=view" / "part-10"
    parquet.parent.mkdir(parents=True)
    pl.DataFrame({"user": ["b"], "item": ["y"]}).write_parquet(parquet)
    for key, data in {
        "log/event=view/part-2.csv": b"user,item\na,x\n",
        "log/event=view/part-3.csv": b"",
        "log/x=1/_SUCCESS": b"done",
        "logbook.csv": b"something,else\n1,2\n",
        "all@once.csv.gz": gzip.compress(b"user;item;event\na;x;view\nb;y;view\nc;z;purchase\n"),
    }.items():
        (path := root / "shop" / key).parent.mkdir(exist_ok=True)
        path.write_bytes(data)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        host, port = listener.getsockname()
    options = ["--addr", f"{host}:{port}", "--auth-key", f"{KEY},{SECRET}", "--config", ""]
    with subprocess.Popen([SERVER, "serve", "s3", root, "--quiet", *options]) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex((host, port)) == 0:
                        break
                time.sleep(0.05)
            assert server.poll() is None
            yield f"http://{host}:{port}"
        finally:
            server.kill()


@pytest.fixture(autouse=True)
def credentials(endpoint, monkeypatch):
    """All of them, so that the client never looks for any elsewhere."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "127.0.0.1")


@pytest.mark.parametrize(
    ("key", "rows"),
    [
        ("all@once.csv.gz", ROWS),
        ("*.gz", ROWS),
        ("log", ROWS[:2]),
        ("log/", ROWS[:2]),
        ("log/event=*", ROWS[:2]),
        ("log/**/part-?.csv", ROWS[:1]),
    ],
)
def test_an_object_a_prefix_and_a_glob_are_logs(key, rows):
    assert longplay.read_log(f"s3://shop/{key}").events.rows() == rows


def test_a_signed_url_is_read_and_its_signature_is_never_shown():
    store = obstore.store.S3Store("shop", client_options={"allow_http": True})
    url = obstore.sign(store, "GET", "all@once.csv.gz", timedelta(minutes=5))
    log = longplay.read_log(url)
    assert log.events.rows() == ROWS
    assert "Signature" in url and log.name == url.partition(".gz?")[0]
    with pytest.raises(LongplayError, match="answers 40") as caught:
        longplay.read_log(url.replace("Signature=", "Signature=0"))
    assert url[-20:] not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("s3://shop/absent.csv", "no file s3://shop/absent.csv"),
        ("s3://shop/log/*.json", "no file"),
        ("s3://absent/log", "Check the bucket"),
        (f"s3://{KEY}:{SECRET}@shop/log", "AWS_ACCESS_KEY_ID"),
        (f"s3://shop/log?secret_access_key={SECRET}", "AWS_ACCESS_KEY_ID"),
    ],
)
def test_a_bad_url_is_explained_without_its_secret(url, message):
    with pytest.raises(LongplayError, match=message) as caught:
        longplay.read_log(url)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_wrong_credentials_are_named_as_the_cause(monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(LongplayError, match=r"Cannot read s3://shop/log.*credentials"):
        longplay.read_log("s3://shop/log")
