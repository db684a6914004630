import polars as pl
import pytest

import longplay
from longplay.datasets.columns.missing import MISSING


@pytest.mark.parametrize("marker", MISSING)
def test_a_marker_reads_as_a_blank_cell_does(write, marker):
    def read(cell):
        rows = [f"u{n},p{n},{n % 5 + 1},{1_710_000_000_000_000_001 + n}" for n in range(6)]
        rows += [f"{cell},{cell},3,{1_710_000_000_000_000_010 + n}" for n in range(9)]
        rows += [f"u1,p1,{cell},1710000000000000009", f"u1,p2,3,{cell}"]
        return longplay.read_log(write("\n".join(["user,item,rating,time", *rows])))

    marked, blank = read(marker), read("")
    assert marked.events.equals(blank.events) and len(marked) == 6
    assert marked.skipped == blank.skipped


def test_an_artist_called_nan_stays_an_id(write, caplog):
    artists = ["abba", "nan", "blur", "queen"] * 5 + ["nan", "NULL"]
    log = longplay.read_log(write("user,artist\n" + "".join(f"u,{name}\n" for name in artists)))
    assert (log.events["item"] == "nan").sum() == 6 and log.skipped == {"no item": 1}
    assert "'nan' in column 'artist' is read as an id" in caplog.text


def test_a_marker_is_no_session(write):
    text = "user_id,session_id,item_id\nann,NULL,x\nNULL,s1,x\nNULL,NULL,y\nNULL,NULL,z\n"
    log = longplay.read_log(write(text))
    assert log.events.select("user", "episode").rows() == [("ann", None), ("session s1", "s1")]
    assert log.skipped == {"no user": 2}


def test_users_who_log_in_keep_their_ids_among_anonymous_ones(write):
    log = longplay.read_log(
        write("user,session,item\n,s1,x\n,s1,y\n,s2,y\nbo,s3,x\nbo,s4,y\n,s5,x\n,s6,x")
    )
    assert log.events["user"].unique(maintain_order=True).to_list() == [
        *("session s1", "session s2", "bo", "session s5", "session s6")
    ]


@pytest.mark.parametrize("column", ["anonymousId", "user_pseudo_id", "domain_userid"])
def test_a_trackers_id_stands_for_a_visitor_who_has_not_logged_in(column):
    events = pl.DataFrame({"user_id": ["7", None, None], column: ["a", "b", "7"], "item": "x"})
    assert longplay.read_log(events).events["user"].to_list() == ["7", "b", "visitor 7"]
    assert longplay.read_log(events.drop("user_id")).events["user"].to_list() == ["a", "b", "7"]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,000.5", "211.5", "NA"], [1000.5, 211.5, None]),
        (["1,000", "950", "12,500"], [1000, 950, 12500]),
        (["1.000,5", "2.300", "7,25"], [1000.5, 2300, 7.25]),
        (["1 000,5", "12 300", "NULL"], [1000.5, 12300, None]),
        (["$1,000.50", "$20.00", "$3.10"], [1000.5, 20, 3.1]),
    ],
)
def test_numbers_in_a_table_of_users_and_in_context(cells, numbers):
    table = pl.DataFrame({"user": ["a", "b", "c"], "spend": cells})
    log = longplay.read_log(table.with_columns(item=pl.lit("x")), users=table, context="spend")
    assert log.attributes["user:spend"].cast(float).to_list() == numbers
    assert log.events["context:spend"].cast(float).to_list() == numbers


def test_guests_are_not_one_user(write):
    log = longplay.read_log(write("user,session,item\nguest,s1,x\nguest,s2,x\nbo,s3,x\n"))
    assert log.events["user"].to_list() == ["session s1", "session s2", "bo"]


def test_ids_that_were_saved_as_floats_beside_a_marker(write):
    log = longplay.read_log(write("user,item,rating\n1.0,x,4\nNaN,x,4\n2.0,x,-\n"))
    assert log.events.rows() == [("1", "x", 4)]


def test_numbers_in_an_item_table():
    items = pl.DataFrame({"item": list("abcd"), "price": ["1,000.5", "1000.50", "NULL", "NULL"]})
    log = longplay.read_log(pl.DataFrame({"user": ["u"], "item": ["a"]}), items=items)
    assert log.catalogue.features.rows() == [("a", "price: 1000.5"), ("b", "price: 1000.5")]
