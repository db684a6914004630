import polars as pl
import pytest

import longplay
from longplay.datasets.ids import IdMap


def test_columns_by_name_or_position(write):
    path = write("when,who,what,how\n5,a,x,2\n")
    log = longplay.read_log(path, columns="user=Who,item=3,feedback=how,time=1")
    assert log.events.rows() == [("a", "x", 2.0, 5 * 10**9)]


def test_a_headerless_third_column_of_times_is_not_feedback(write):
    log = longplay.read_log(write("1,2,1500000000\n1,3,1500000001\n"))
    assert list(log.columns) == ["user", "item", "time"]


def test_equal_times_keep_the_files_order():
    items = [str(n) for n in range(500, 0, -1)]
    log = longplay.read_log(pl.DataFrame({"user": "a", "item": items, "time": [2, 1] * 250}))
    assert log.events["item"].to_list() == items[1::2] + items[::2]


def test_sessions_or_rows_stand_in_for_users(write):
    log = longplay.read_log(write("user,session,item\nNA,s1,x\nNA,s1,y\nNA,s2,x\n"))
    assert log.events["user"].to_list() == ["s1", "s1", "s2"]
    log = longplay.read_log(write("item,click,propensity\nx,0,0.5\ny,1,0.5\n"))
    assert log.events["episode"].n_unique() == 2


def test_the_k_core_filter_repeats_until_stable():
    pairs = ["ax", "ay", "bx", "by", "cy", "cz"]  # dropping z leaves c with one event
    frame = pl.DataFrame([tuple(pair) for pair in pairs], ["user", "item"], orient="row")
    log = longplay.read_log(frame, min_events=2)
    assert log.events["user"].to_list() == list("aabb")
    assert log.skipped == {"fewer than 2 events": 2}


@pytest.mark.parametrize(
    ("name", "events", "users", "items", "kind"),
    [
        ("ml-latest-small/ratings.csv", 100_836, 610, 9724, "rating"),
        ("movietweetings-100k/ratings.dat", 100_000, 16_554, 10_506, "rating"),
        ("lastfm-2k/user_artists.dat", 92_834, 1892, 17_632, "amount"),
        ("open-bandit/random-men.csv", 10_000, 10_000, 34, "click"),
    ],
)
def test_public_logs_have_their_published_sizes(real, name, events, users, items, kind):
    found = longplay.inspect(real(name))
    assert (found.events, found.users, found.items, found.feedback.kind) == (
        events,
        users,
        items,
        kind,
    )


def test_event_names_have_weights_that_a_model_remembers(write):
    path = write("timestamp,visitorid,event,itemid\n1,a,view,x\n2,a,Add to cart,x\n3,a,share,y\n")
    with pytest.raises(longplay.LongplayError, match=r"line 4: 'share'.*--weights"):
        longplay.read_log(path)
    model = longplay.train(path, "popular", weights="share=2,view=0.5")
    assert model.read(path).events["feedback"].to_list() == [0.5, 3, 2]
    assert longplay.inspect(write("user,item,thumb\na,x,up\na,y,down\n")).feedback.kind == "click"


def test_exact_duplicates_are_counted_unless_they_may_be_events(write):
    log = longplay.read_log(write(",user,item,time,page\n0,a,x,61,p\n1,a,x,61,p\n2,a,x,61,q\n"))
    assert (len(log), log.skipped) == (2, {"an exact duplicate": 1})
    twice = pl.DataFrame({"user": "a", "item": list(range(50)) * 2, "time": 61})
    assert longplay.read_log(twice).events["item"].to_list() == list(map(str, range(50)))
    assert len(longplay.read_log(write("user,item,date\na,x,2020-01-01\na,x,2020-01-01\n"))) == 2


def test_a_missing_user_is_no_user(write):
    assert longplay.read_log(write("user,item\n1,x\nNA,y\n")).skipped == {"no user": 1}
    log = longplay.read_log(write("user,session,item\n1,s,x\n2,t,x\nNA,1,y\n"))
    assert log.events["user"].to_list() == ["1", "2", "session 1"]


def test_a_few_ids_are_found_in_a_large_map_as_many_are():
    items = IdMap(str(number) for number in range(999, -1, -1))
    asked = ["0", "007", None, "zzz", "", "999", "7"]
    assert items.indices(asked).tolist() == [999, -1, -1, -1, -1, 0, 992]
    assert items.indices(asked * 500).tolist() == items.indices(asked).tolist() * 500
    assert items.indices([]).dtype == items.indices(asked * 500).dtype


def binges():
    """Each user watches six episodes in order, three a day."""
    rows = [
        (f"u{user}", f"ep{user % 7 + step}", f"2024-03-{1 + user % 9 + step // 3:02}")
        for user in range(40)
        for step in range(6)
    ]
    return pl.DataFrame(rows, ["user", "item", "date"], orient="row")


@pytest.mark.parametrize("by_date", [True, False])
def test_ties_in_a_file_that_runs_backwards_run_backwards_too(by_date):
    forwards = binges().sort("date", maintain_order=True) if by_date else binges()
    assert longplay.read_log(forwards.reverse()).events.equals(longplay.read_log(forwards).events)


def test_a_history_that_runs_backwards_is_turned_too():
    model = longplay.train(binges(), "recent")
    history = binges().filter(user="u3").drop("user")
    expected = model.recommend(history=history, k=3)
    assert model.recommend(history=history.reverse(), k=3).equals(expected)
    assert longplay.read_log(history.reverse().with_columns(user=1)).events["item"][-1] == "ep8"


def test_an_order_export_has_a_time_a_basket_and_an_amount(write):
    text = "order_id,customer_id,product_id,quantity,order_date\n"
    text += "o1,7,x,2,2024-03-01\no1,7,y,1,2024-03-01\n"
    log = longplay.read_log(write(text))
    assert log.events.select("item", "feedback", "basket").rows() == [
        ("x", 2, "o1"),
        ("y", 1, "o1"),
    ]
    assert log.columns["time"] == "order_date" and longplay.inspect(log).feedback.kind == "amount"
    assert (
        longplay.read_log(write("cart,item\nc,x\n"), columns="basket=cart").events["user"][0] == "c"
    )


def test_a_stray_rating_is_named_with_its_line_and_can_be_kept(write, caplog):
    ratings = [6, *[1, 2, 3, 4, 5] * 40]
    path = write("user,item,rating\n" + "".join(f"u,{n},{r}\n" for n, r in enumerate(ratings)))
    assert longplay.read_log(path).skipped == {"no feedback": 1}
    assert "line 2: 6 in column 'rating' is off the scale of 1 to 5" in caplog.text
    model = longplay.train(path, "popular", weights="6=6")
    assert model.read(path).events["feedback"].to_list() == ratings


def test_shopifys_export_of_orders(write):
    text = "Name,Email,Total,Created at,Lineitem quantity,Lineitem name,Lineitem sku\n"
    text += "#1002,a@example.com,30,2024-03-02 10:00:00 -0500,2,Hat,H1\n"
    assert longplay.read_log(write(text)).events.rows() == [
        ("a@example.com", "H1", 2, 1_709_391_600 * 10**9, "#1002")
    ]
