import gzip
import json
import zipfile

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import longplay
from longplay import LongplayError
from longplay.datasets.files.delimited import as_utf8
from longplay.datasets.files.output import write_table
from longplay.datasets.files.sources import read_table

ROWS = [
    ("Zoë", "007", "4.5", "1000000000"),
    ("b", "7", "3", "1000000060"),
    ("b", "8", "1", "1000000120"),
]
EXPECTED = [(user, item, float(rating), int(time) * 10**9) for user, item, rating, time in ROWS]
HEADER = ("userId", "movieId", "rating", "timestamp")


def text(separator=",", header=HEADER, end="\n"):
    return "".join(separator.join(row) + end for row in ([header] if header else []) + ROWS)


@pytest.mark.parametrize(
    "content",
    [
        text(),
        text("\t"),
        text("|"),
        text("::", header=None),
        text("\t", header=None),
        text(";").replace("4.5", "4,5"),
        text(", "),
        text(end="\r\n"),
        text(end="\r"),
        text(end="\n\n"),
        text(header=(" USER ID", "Item_Id ", "Rating", "TIME")),
        text().rstrip(),
        text() + ",,,\n",
        "Ratings export\n\n" + text(),
        "Ratings export,,,\n,,,\n" + text(),
        text().replace("Zoë", '"Zoë"'),
        text().encode("utf-8-sig"),
        text().encode("utf-16"),
        text().encode("cp1252"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(write, content):
    assert longplay.read_log(write(content)).events.rows() == EXPECTED


def test_parquet_and_frames_read_like_text(tmp_path):
    frame = pl.DataFrame(ROWS, HEADER, orient="row").cast({"rating": float, "timestamp": int})
    frame.write_parquet(tmp_path / "log.parquet")
    pandas = pd.DataFrame(frame.to_dict(as_series=False))
    dated = pandas.assign(timestamp=pd.to_datetime(pandas.timestamp, unit="s", utc=True))
    for source in (frame, frame.lazy(), tmp_path / "log.parquet", pandas, dated):
        assert longplay.read_log(source).events.rows() == EXPECTED


def test_large_and_float_ids_keep_their_digits(write):
    assert (
        longplay.read_log(write("user,item\n1,9007199254740993\n")).events["item"][0]
        == "9007199254740993"
    )
    log = longplay.read_log(pd.DataFrame({"user": [1, 2], "item": [7, None]}))
    assert (log.events.rows(), log.skipped) == ([("1", "7")], {"no item": 1})


def test_bare_quotes_in_a_tab_file_are_text(write):
    log = longplay.read_log(write('user\titem\na\t"Weird Al" Y\nb\t12" mix\nc\tplain\n'))
    assert log.events["item"].to_list() == ['"Weird Al" Y', '12" mix', "plain"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ('user,item\na,b\na,"Weird Al" Y\n', "line 3.*quote"),
        ("user,item\nZoë,café\n".encode() + b"a,caf\xc3\n", "line 3 is not UTF-8"),
        ("user,item\n", "has no events"),
        ("user,rating\na,1\n", "no item column"),
        ("item,rating\na,1\n", "no user or session column"),
        (
            "user,item,rating\na,b,1\n\na,c,great\n",
            "line 4: 'great' in column 'rating' is not a number",
        ),
        ("user,item,rating\na,b,1\na,c,inf\n", "line 3"),
        ("user,item,time\na,b,2020-01-01\na,c,soon\n", "line 3: 'soon'"),
        ("user,item,propensity\na,b,0\n", "line 2.*not a probability"),
        ("user,item\na,b\na,c\na,d,e\na,f\n", "line 4: expected 2 fields"),
        ("user,movie_id,product_id\na,b,c\n", "could each be the item"),
        ('user,item,count\na,b,"1,234"\n', "decimal comma or a thousands separator"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(write, content, message):
    with pytest.raises(LongplayError, match=message):
        longplay.read_log(write(content))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(LongplayError, match=r"no file .*absent\.csv"):
        longplay.read_log(tmp_path / "absent.csv")


@given(st.lists(st.text("'=+-@a\",1", min_size=1, max_size=5), min_size=1, max_size=5))
def test_ids_survive_a_csv_that_runs_no_formula(tmp_path_factory, ids):
    path = tmp_path_factory.mktemp("ids") / "log.csv"
    write_table(pl.DataFrame({"user": "u", "item": ids}), path)
    assert not any(cell[0] in "=+-@" for cell in pl.read_csv(path, infer_schema=False)["item"])
    assert longplay.read_log(path).events["item"].to_list() == ids


@given(st.binary(max_size=60) | st.text('ab1,;"\n\t:.', max_size=60).map(str.encode))
def test_any_bytes_give_a_log_or_a_clear_error(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("bytes") / "log.csv"
    path.write_bytes(data)
    try:
        assert len(longplay.read_log(path)) > 0
    except LongplayError as error:
        assert "log.csv" in str(error)


def test_archives_parts_json_lines_and_sheets(write, tmp_path):
    frame = pl.DataFrame(ROWS, HEADER, orient="row")
    (tmp_path / "parts").mkdir()
    write("", "parts/_SUCCESS")
    with zipfile.ZipFile(tmp_path / "log.zip", "w") as archive:
        for number, part in ((10, frame[1:]), (2, frame[:1])):
            archive.write(write(part.write_csv(), f"parts/part-{number}.csv"), f"part-{number}.csv")
    frame.cast({"rating": float, "timestamp": int}).write_excel(
        tmp_path / "log.xlsx", position="A3"
    )
    write(gzip.compress(text().encode()), "log.csv.gz")
    write(frame.cast({"rating": float}).write_ndjson(), "log.jsonl")
    for name in ("parts", "parts/*.csv", "log.zip", "log.xlsx", "log.csv.gz", "log.jsonl"):
        assert longplay.read_log(tmp_path / name).events.rows() == EXPECTED
    write("userId,movieId,rating,timestamp\na,b,bad,1\n", "parts/part-3.csv")
    with pytest.raises(LongplayError, match=r"part-3\.csv, line 2"):
        longplay.read_log(tmp_path / "parts")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.csv.gz", lambda: gzip.compress(bytes(80 << 20)), "its limit"),
        ("log.csv.gz", lambda: gzip.compress(text().encode())[:-9], "Cannot unpack"),
        ("log.zip", lambda: b"PK", "Cannot unpack"),
        ("log.xlsx", lambda: b"PK", "Cannot read"),
        ("log.parquet", lambda: b"PAR1", "Cannot read"),
        ("log.jsonl", lambda: b'{"user": 1', "Cannot read"),
        ("log.csv", lambda: b"a," * 2**20, "line of over"),
    ],
)
def test_damaged_or_outsized_files_are_refused(write, name, content, message):
    with pytest.raises(LongplayError, match=message):
        longplay.read_log(write(content(), name))


def test_a_title_that_reads_like_a_columns_name_is_not_a_header(write):
    assert (
        len(
            longplay.read_log(
                write(
                    "ann\t2009-05-04T23:08:57Z\tArtist\tTime\n" + "bo\t2009-05-04T23:09:57Z\tB\tC\n"
                )
            )
        )
        == 2
    )


def test_nested_fields_are_columns_and_lists_stay_lists(write, tmp_path):
    rows = [
        {"user": "a", "props": {"product": {"id": "p1"}, "price": 2.5}, "seen": [{"id": "x"}]},
        {"user": "b", "props": {"product": {"id": "p2"}}, "seen": []},
        {"user": "c", "props": None, "seen": None},
    ]
    frame = pl.DataFrame(rows)
    frame.write_parquet(tmp_path / "log.parquet")
    files = write(frame.write_ndjson(), "log.jsonl"), write(frame.write_json(), "log.json")
    for source in (*files, tmp_path / "log.parquet", frame, rows, pd.DataFrame(rows)):
        table = read_table(source, bool)
        assert table.columns == ["user", "props.product.id", "props.price", "seen"]
        assert table.frame["seen"].to_list() == [[{"id": "x"}], [], None]
        log = longplay.read_log(source, columns="item=props.product.id,feedback=none")
        assert log.events.select("user", "item").rows() == [("a", "p1"), ("b", "p2")]


@pytest.mark.parametrize(
    "document",
    [
        lambda rows: {"data": rows},
        lambda rows: {"count": 3, "timestamp": 1, "errors": [{"a": 1}], "page": {"items": rows}},
        lambda rows: pd.DataFrame(rows).to_dict("list"),
        lambda rows: pd.DataFrame(rows).to_dict(),
        lambda rows: pd.DataFrame(rows).to_dict("split"),
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_json_may_wrap_its_table(write, document, indent):
    rows = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    path = write(json.dumps(document(rows), indent=indent), "log.json")
    assert longplay.read_log(path).events.rows() == EXPECTED


def test_a_lone_event_that_holds_a_list_is_one_row(write):
    path = write('{"user": "a", "item": "x", "related": [{"item": "y"}]}', "log.jsonl")
    assert longplay.read_log(path).events.rows() == [("a", "x")]


@pytest.mark.parametrize(("between", "indent"), [("", None), ("\n", None), ("\n", 2)])
def test_json_objects_may_follow_each_other_and_hold_nan(write, between, indent):
    rows = [dict(zip(HEADER, row, strict=True), note=float("nan")) for row in ROWS]
    path = write(between.join(json.dumps(row, indent=indent) for row in rows), "stream-1")
    assert longplay.read_log(path).events.rows() == EXPECTED


@pytest.mark.parametrize("bad", ['{"user": "a"', '{"user": "a', "oops", '{"user": a}'])
def test_broken_json_is_refused_with_its_line(write, bad):
    good = '{"user": "a", "item": "x"}\n'
    with pytest.raises(LongplayError, match="line 3: it is not valid JSON"):
        longplay.read_log(write(good * 2 + bad + "\n" + good, "log.jsonl"))


@pytest.mark.parametrize("item", ["Coke™", "shop::sku", '12" pan', "a::b::c::d"])
@pytest.mark.parametrize("every", [1, 700])
def test_an_odd_id_stays_as_it_is(write, item, every):
    items = [item if row % every == 0 else f"i{row}" for row in range(1500)]
    content = "user,item,rating\n" + "".join(f"u,{each},4\n" for each in items) + 'u,"a,b::",1\n'
    assert longplay.read_log(write(content)).events["item"].to_list() == [*items, "a,b::"]


@pytest.mark.parametrize("after", ["", "a,b\n" * 9, "a,b\n" * 50_000])
def test_a_quote_that_never_closes_is_refused_with_its_line(write, after):
    with pytest.raises(LongplayError, match="line 302: expected 2"):
        longplay.read_log(write("user,item\n" + "a,b\n" * 300 + 'a,"c\n' + after))


@given(st.text(st.characters(categories=["L", "N", "S"], min_codepoint=128), min_size=1))
def test_valid_utf8_is_utf8_whatever_the_encoding_of_other_tables(text):
    for encoding in (None, "cp1251", "utf-16"):
        assert as_utf8(text.encode(), encoding) == text.encode()


def test_the_encoding_reaches_the_logs_side_tables(write):
    def table(content, name):
        return write(content.encode("cp1251"), name)

    log = longplay.read_log(
        write("user,item\nЮля,Жизнь\n"),
        items=table("item,title\nЖизнь,Война и мир\n", "items.csv"),
        users=table("user,city\nЮля,Тверь\n", "users.csv"),
        tags=table("user,item,tag_id\nЮля,Жизнь,1\n", "tags.csv"),
        tag_names=table("tag_id,tag\n1,эпопея\n", "names.csv"),
        encoding="cp1251",
    )
    assert log.catalogue.titles.rows() == [("Жизнь", "Война и мир")]
    assert (log.attributes.rows(), log.tags["tag"][0]) == ([("Юля", "Тверь")], "эпопея")


def test_a_pandas_index_and_durations_are_read():
    times = pd.to_datetime([10**9, 10**9 + 60], unit="s", utc=True).tz_convert("Asia/Tokyo")
    watched = pd.to_timedelta(["90s", "1500ms"])
    frame = pd.DataFrame({"user": ["a", "b"], "item": ["x", "y"], "watch_time": watched}, times)
    expected = [("a", "x", 90.0, 10**18), ("b", "y", 1.5, 10**18 + 60 * 10**9)]
    later = frame.assign(timestamp=times).set_axis(times + pd.Timedelta("1D"))
    for source in (frame, frame.rename_axis("date").set_index("user", append=True), later):
        assert longplay.read_log(source, columns="feedback=watch_time").events.rows() == expected


def test_an_item_tables_lists_of_objects_are_features():
    items = [{"item": item, "genres": [{"name": "Drama"}], "by": {"id": "z"}} for item in "xy"]
    log = longplay.read_log({"user": ["a"], "item": ["x"]}, items=items)
    assert set(log.catalogue.features["name"]) == {'genres: {"name":"drama"}', "by.id: z"}
