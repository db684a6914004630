import bz2
import gzip
import lzma
import zipfile

import polars as pl
import pytest
import xlsxwriter

import longplay
from longplay import LongplayError
from longplay.datasets.files.parts import files_of, zstd
from longplay.datasets.files.sources import read_table

TEXT = b"user,item,rating\na,x,4\nb,y,2\n"
ROWS = [("a", "x", 4.0), ("b", "y", 2.0)]


@pytest.fixture
def folder(tmp_path):
    def fill(files):
        for name, content in files.items():
            (path := tmp_path / "log" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return tmp_path / "log"

    return fill


def rows(source, **reading):
    return longplay.read_log(source, **reading).events.rows()


@pytest.mark.parametrize(
    ("suffix", "module"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma), (".zst", zstd)]
)
def test_each_compression_is_read_whole_and_within_the_limit(write, suffix, module):
    joined = module.compress(TEXT[:20]) + module.compress(TEXT[20:])  # as `cat a.gz b.gz` makes
    assert rows(write(joined, f"log.csv{suffix}")) == rows(write(joined, "000000_0")) == ROWS
    with pytest.raises(LongplayError, match="Cannot unpack"):
        rows(write(joined[:-5], f"cut.csv{suffix}"))


def test_a_stream_that_unpacks_past_the_limit_is_refused(write):
    with pytest.raises(LongplayError, match="its limit"):
        rows(write(zstd.compress(bytes(80 << 20)), "log.csv.zst"))


@pytest.mark.parametrize("writer", ["parquet", "ipc", "avro", "ndjson", "json"])
def test_a_format_needs_no_suffix(tmp_path, writer):
    getattr(pl.read_csv(TEXT), f"write_{writer}")(tmp_path / "20240310_abc")
    assert rows(tmp_path) == ROWS


def test_partition_folders_are_columns(folder, tmp_path):
    files = {
        "event=purchase/shop=a%2Fb c/0.csv": b"user,item\na,x\n",
        "event=view/shop=__HIVE_DEFAULT_PARTITION__/0.csv": b"user,item\nb,y\n",
    }
    log = folder(files)
    with zipfile.ZipFile(tmp_path / "log.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    for source in (log, log / "*" / "*" / "*.csv", log / "**" / "*.csv", tmp_path / "log.zip"):
        assert read_table(source, bool).frame["shop"].to_list() == ["a/b c", None]
        assert rows(source) == [("a", "x", 10.0), ("b", "y", 1.0)]
    # The folders above the path that is named say nothing about its rows.
    assert read_table(log / "event=view", bool).columns == ["user", "item", "shop"]


def test_a_partition_by_day_does_not_replace_a_time(folder):
    log = folder({"date=2001-09-09/0.csv": b"user,item,timestamp\na,x,1000000000\n"})
    assert rows(log) == [("a", "x", 10**18)]


def test_parts_may_be_empty_or_order_their_columns_differently(folder):
    empty = {"0.csv": b"", "1.csv": b"user,item,rating\n", "2.csv.gz": gzip.compress(b"")}
    log = folder(empty | {"3.json": b"[]", "4.csv": b"\n"})
    with pytest.raises(LongplayError, match="has no events"):
        rows(log)
    folder({"5.csv": b"user,item,rating\na,x,4\n", "6.csv": b"rating,item,user\n2,y,b\n"})
    assert rows(log) == ROWS
    with pytest.raises(LongplayError, match="only one has 'rating'"):
        rows(folder({"7.csv": b"user,item,tag\na,x,funny\n"}))


def test_json_parts_may_leave_out_fields(folder):
    files = {
        "a.jsonl": b'{"user": "a", "item": "x", "rating": 4, "page": {"id": 1}}\n',
        "b.jsonl": b'{"rating": 2.0, "item": "y", "user": "b", "page": null}\n',
    }
    assert rows(folder(files)) == ROWS


def test_a_servers_log_may_have_just_been_rotated(folder):
    decision = b'{"type": "decision", "decision": "d", "user": "a", "items": ["x"], "time": 1}\n'
    log = longplay.read_log(folder({"traffic.jsonl": b"", "traffic.jsonl.1": decision}))
    assert log.events.select("user", "item").rows() == [("a", "x")]


def test_a_delta_tables_deleted_rows_are_never_read(folder):
    with pytest.raises(LongplayError, match="Delta table"):
        rows(folder({"part-0.csv": TEXT, "_delta_log/0.json": b"{}"}))


def test_the_files_of_a_path_are_those_that_are_read(folder):
    log = folder(dict.fromkeys(["a/10.csv", "a/2.csv", "b", "_SUCCESS", "a/.2.csv.crc"], TEXT))
    files = [log / "a" / "2.csv", log / "a" / "10.csv", log / "b"]
    assert files_of(log) == files_of(log / "*") == files_of(log / "**") == files
    assert files_of(log / "*" / "*.csv") == files[:2]
    assert files_of(f"sqlite:///{log}/b") == files[2:]
    assert files_of(log / "_SUCCESS") == [log / "_SUCCESS"]
    assert files_of(log / "absent") == files_of("s3://shop/log") == files_of("x" * 300) == []


def test_sheets_with_the_same_columns_are_parts(tmp_path, caplog):
    sheets = {
        "Notes": [["Exported for the shop"]],
        "Jan": [["user", "item", "rating"], ["a", "x", 4]],
        "Blank": [],
        "Feb": [["February"], [], ["item", "user", "rating", "note"], ["y", "b", 2, "late"]],
        "Items": [["item", "title"], ["x", "Ex"]],
        "Old": [["user", "item", "rating"], ["c", "z", "bad"]],
    }
    with xlsxwriter.Workbook(path := tmp_path / "log.xlsx") as book:
        for name, cells in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(cells):
                sheet.write_row(number, 0, row)
        sheet.hide()
    log = longplay.read_log(path, items=path)
    assert (log.events.rows(), log.catalogue.titles.rows()) == (ROWS, [("x", "Ex")])
    assert "'Notes', 'Items'" in caplog.text
    assert rows(path, sheet="Feb") == ROWS[1:]
    with pytest.raises(LongplayError, match="sheet 'Old', line 2"):
        rows(path, sheet="Old")
    with pytest.raises(LongplayError, match="Did you mean 'Feb'"):
        rows(path, sheet="Febr")
