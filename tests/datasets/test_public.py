"""Every set is fetched from a loopback server, in small files of its own layout."""

import hashlib
import io
import tarfile
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread
from types import SimpleNamespace

import pytest

import longplay
from longplay import LongplayError
from longplay.datasets.public import PUBLIC_SETS

FILES = {
    "u.data": "1\t7\t3\t881250949\n2\t8\t4\t881250950\n",
    "u.item": "7|Café (1995)|01-Jan-1995||http://a|0|1\n8|B (1995)|01-Jan-1995||http://b|0|1\n",
    "ratings.dat": "1::7::3::978300760\n2::8::4::978300761\n",
    "movies.dat": "7::Café: A, B (1995)::Drama|War\n8::B (1995)::Drama\n",
    "ratings.csv": "userId,movieId,rating,timestamp\n1,7,3.0,964982703\n2,8,4.0,964982704\n",
    "movies.csv": 'movieId,title,genres\n7,"A, The (1995)",Drama\n8,B (1995),Drama\n',
    "tags.csv": "userId,movieId,tag,timestamp\n1,7,funny,964982705\n",
    "tags.dat": "1::7::funny::1215184630\n2::8::dark::1215184631\n",
    "userid-timestamp-artid-artname-traid-traname.tsv": 'u1\t2009-05-04T23:08:57Z\t\t7\t\t12" mix\nu2\t2009-05-04T23:09:57Z\tid\t8\t\tB\n',
    "user_artists.dat": "userID\tartistID\tweight\n1\t7\t300\n2\t8\t40\n",
    "artists.dat": "id\tname\turl\n7\tA\thttp://a\n8\tB\thttp://b\n",
    "user_taggedartists.dat": "userID\tartistID\ttagID\tday\tmonth\tyear\n1\t7\t1\t1\t4\t2009\n",
    "big_matrix.csv": "user_id,video_id,play_duration,time,date,timestamp,watch_ratio\n1,7,9,2020-07-05 00:08:23,20200705,1593878903.438,1.2\n2,8,9,2020-07-05 00:08:24,20200705,1593878904.1,0.3\n",
    "log_random_4_22_to_5_08_pure.csv": "user_id,video_id,date,hourmin,time_ms,is_click,is_like\n1,7,20220430,1800,1651314030792,0,0\n2,8,20220430,1800,1651314030799,1,0\n",
    "random/men/men.csv": ",timestamp,item_id,position,click,propensity_score\n0,2019-11-24 00:01:03.9+00:00,7,1,0,0.5\n1,2019-11-24 00:01:04.9+00:00,8,2,1,0.5\n",
    "random/men/item_context.csv": ",item_id,item_feature_0\n0,7,0.5\n1,8,0.5\n",
}  # fmt: skip


def packed(name, known):
    members = {ending: FILES[ending] for ending in known.files.values()}
    if "tag_names" in known.files:
        members["tags.dat"] = "tagID\ttagValue\n1\tfunny\n"
    members = {f"top/{ending}": text.encode("latin-1") for ending, text in members.items()}
    out = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(out, "w") as archive:
            for member, data in members.items():
                archive.writestr(member, data)
    elif name.endswith(".tar.gz"):
        with tarfile.open(fileobj=out, mode="w:gz") as tar:
            for member, data in members.items():
                (entry := tarfile.TarInfo(member)).size = len(data)
                tar.addfile(entry, io.BytesIO(data))
    return out.getvalue() or members[f"top/{name}"]


@pytest.fixture
def site(tmp_path, monkeypatch):
    (folder := tmp_path / "site").mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("LONGPLAY_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    for name, known in PUBLIC_SETS.items():
        downloads = {}
        for file in (address.rpartition("/")[2] for address in known.downloads):
            (folder / file).write_bytes(data := packed(file, known))
            downloads[f"http://127.0.0.1:{server.server_port}/{file}"] = hashlib.sha256(
                data
            ).hexdigest()
        monkeypatch.setitem(PUBLIC_SETS, name, replace(known, downloads=downloads))
    yield folder
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("name", PUBLIC_SETS)
def test_a_name_works_as_a_log(site, name, caplog):
    log, known = longplay.read_log(name), PUBLIC_SETS[name]
    assert log.events["item"].to_list() == ["7", "8"] and known.licence in caplog.text
    assert (log.catalogue is not None) == ("items" in known.files)
    assert "tags" not in known.files or log.tags["tag"][0] == "funny"


def test_a_broken_download_is_refused_and_a_good_one_is_kept(site):
    good = (site / "ml-1m.zip").read_bytes()
    (site / "ml-1m.zip").write_bytes(good[:100])
    with pytest.raises(LongplayError, match="does not match"):
        longplay.data("get", "ml-1m")
    (site / "ml-1m.zip").write_bytes(good)
    files = longplay.data("get", "ml-1m")
    (site / "ml-1m.zip").unlink()
    assert longplay.data("get", "ml-1m") == files


def test_a_download_that_breaks_is_tried_again(site, monkeypatch):
    send, attempts = SimpleHTTPRequestHandler.copyfile, []

    def break_twice(handler, source, out):
        attempts.append(handler.path)
        return send(handler, source, out) if len(attempts) > 2 else out.write(source.read(50))

    monkeypatch.setattr(SimpleHTTPRequestHandler, "copyfile", break_twice)
    assert longplay.read_log("ml-1m").events["item"].to_list() == ["7", "8"]
    assert attempts == ["/ml-1m.zip"] * 3
