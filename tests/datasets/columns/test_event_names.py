import re
import shlex

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import longplay
from longplay import LongplayError


def frame(**columns):
    size = len(next(iter(columns.values())))
    return pl.DataFrame({"user": "u", "item": [f"p{n % 2}" for n in range(size)], **columns})


def feedback(source, **options):
    return longplay.read_log(source, **options).events["feedback"].to_list()


def suggested_weights(source, **options):
    with pytest.raises(LongplayError) as error:
        longplay.read_log(source, **options)
    return shlex.split(re.search(r"--weights (.*) \(or", str(error.value), re.DOTALL)[1])[0]


@pytest.mark.parametrize(
    "rival",
    [
        {"revenue": [None, None, 19.5]},
        {"weight": [2090, 1370, 410]},
        {"value": [0, 0, 5]},
        {"quantity": [1, 1, 2]},
        {"rating": [None, None, 4]},
        {"rating": [0, 0, 4]},
    ],
    ids=str,
)
def test_the_event_is_the_feedback_beside_an_amount_or_a_rare_rating(rival):
    events = frame(event=["view", "addtocart", "purchase"], **rival)
    assert feedback(events) == [1, 3, 10]
    assert feedback(events, weights="purchase=20") == [1, 3, 20]


def test_feedback_on_every_row_is_kept_and_the_event_column_is_named(caplog):
    assert feedback(frame(event=["view", "purchase"], rating=[2, 5])) == [2, 5]
    assert "--columns feedback=event" in caplog.text


def test_one_kind_of_event_leaves_the_feedback_to_a_measure():
    assert feedback(frame(event=["play", "play"], watch_time=[30, 5])) == [30, 5]
    assert feedback(frame(event=["view", "view"], weight=[2090, 410])) == [1, 1]
    assert not longplay.read_log(frame(event=["scrobble", "scrobble"])).has("feedback")


@pytest.mark.parametrize(
    ("column", "names", "weights"),
    [
        ("event_name", "view_item_list,select_item,add_to_cart,begin_checkout", [0, 1, 3, 5]),
        ("event", "Product Viewed,Product Added,Checkout Started,Order Completed", [1, 3, 5, 10]),
        ("event", "product_removed,product_clicked,order_completed", [0, 1, 10]),
        (
            "ecommerce_action_type",
            "list_view,product_view,checkout_step,transaction",
            [0, 1, 5, 10],
        ),
        ("name", "product_viewed,product_added_to_cart,checkout_completed", [1, 3, 10]),
        ("EVENT_TYPE", "View,Watch,ViewCart,StartCheckout,Purchase", [1, 1, 3, 5, 10]),
        ("FeedbackType", "read,like,star", [1, 3, 3]),
        ("what happened", "view,cart,buy", [1, 3, 10]),
        ("action", "like,dislike", [1, 0]),
    ],
)
def test_the_usual_names_of_trackers_and_services(column, names, weights):
    assert feedback(frame(**{column: names.split(",")})) == weights


def test_the_column_that_tells_most_is_the_event():
    snowplow = frame(
        event=["struct", "struct", "struct"],
        event_name=["event", "event", "event"],
        se_action=["view", "add-to-basket", "purchase"],
    )
    assert feedback(snowplow) == [1, 3, 10]


def test_a_headerless_file_with_a_category_before_the_event(write):
    path = write("1,2268318,2520377,pv,1511544070\n1,2333346,2520771,buy,1511561733\n")
    assert feedback(path) == [1, 10]


def test_an_items_type_is_no_event_but_a_type_that_varies_is():
    assert longplay.read_log(frame(type=["film", "series"] * 2)).ignored == ("type",)
    assert suggested_weights(frame(type=[1, 2, 2, 4])) == "1=1,2=1,4=1"


def test_codes_are_asked_about_and_remembered(write):
    path = write("user_id\titem_id\tinteraction_type\na\tx\t4\na\ty\t-1\nb\tx\t1\n")
    assert suggested_weights(path) == "-1=1,1=1,4=1"
    model = longplay.train(path, "popular", weights="-1=0,1=2,4=7")
    assert model.read(path).events["feedback"].to_list() == [7, 0, 2]
    assert model.read(frame(feedback=[4, 1])).events["feedback"].to_list() == [4, 1]
    assert feedback(path, columns="feedback=interaction_type") == [4, -1, 1]
    assert not longplay.read_log(path, columns="feedback=none").has("feedback")


def test_one_message_lists_every_unknown_name_and_keeps_the_given_weights():
    events = frame(event=["view", "Quiz Taken", "zoom", "share", "zoom"])
    assert suggested_weights(events) == "Quiz Taken=1,share=1,zoom=1"
    assert suggested_weights(events, weights="zoom=2.5") == "zoom=2.5,Quiz Taken=1,share=1"


@given(st.lists(st.text("qz ,='-$_é", min_size=1, max_size=4), min_size=1, max_size=4))
def test_the_suggested_weights_work(names):
    events = frame(event=["purchase", *(f"x{name}x" for name in names)])
    assert feedback(events, weights=suggested_weights(events)) == [10] + [1] * len(names)


def test_names_on_rows_with_no_item_need_no_weight(write):
    log = longplay.read_log(write("user,item,event\na,,session_start\na,x,view\na,y,buy\n"))
    assert (log.events["feedback"].to_list(), log.skipped) == ([1, 10], {"no item": 1})


def test_a_rare_event_late_in_a_long_file_is_seen():
    assert feedback(frame(event=["view"] * 30_001 + ["purchase"], weight=[5] * 30_002))[-1] == 10


def test_a_model_weighs_a_later_like_as_its_training_log_did():
    model = longplay.train(frame(event=["read", "like"]), "popular")
    assert model.read(frame(event=["like"])).events["feedback"].to_list() == [3]


def test_a_marker_is_no_event_unless_it_has_a_weight():
    events = frame(event=["view", "none", "buy"])
    assert (feedback(events), feedback(events, weights="none=0")) == ([1, 10], [1, 0, 10])


def test_revenue_that_most_rows_lack_does_not_cost_those_rows(caplog):
    events = frame(revenue=[None, None, 19.5])
    assert len(longplay.read_log(events)) == 3 and "--columns feedback=revenue" in caplog.text
    assert feedback(events, columns="feedback=revenue") == [19.5]


def test_events_are_amounts_whatever_their_column_is_called():
    assert longplay.inspect(frame(name=["view", "cart", "buy", "buy"])).feedback.kind == "amount"
