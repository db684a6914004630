"""Nested exports, laid out as each tracker writes them."""

import json

import polars as pl
import pytest

import longplay
from longplay import LongplayError

START = 1_710_000_000


@pytest.fixture
def lines(write):
    return lambda rows, name="log.jsonl": write("\n".join(map(json.dumps, rows)), name)


def events(source, *columns, **options):
    found = longplay.read_log(source, **options).events
    return found.select(columns or ("user", "item", "feedback")).rows()


def segment(second, event, user="u1", **properties):
    return {
        "type": "track" if event else "page",
        "userId": user,
        "anonymousId": "anon-1",
        "event": event,
        "timestamp": f"2024-03-09T16:00:{second:02}.000Z",
        "receivedAt": "2024-03-09T17:00:00.000Z",
        "context": {"library": {"name": "analytics.js"}, "traits": {"userId": user}},
        "properties": properties,
    }


SEGMENT = [
    segment(0, None, None, path="/"),
    segment(1, "Product Viewed", None, product_id="p1", sku="G-1", position=3, value=9.5),
    segment(2, "Product Added", product_id="p1", sku="G-1", quantity=1),
    segment(3, "Signed Up"),
    segment(
        4,
        "Order Completed",
        order_id="o1",
        revenue=25,
        products=[{"product_id": "p1", "sku": "G-1"}, {"product_id": "p2", "sku": "G-2"}],
    ),
]


def test_segment_keeps_an_orders_products_in_a_list(lines):
    path = lines(SEGMENT)
    expected = [("anon-1", "p1", 1), ("u1", "p1", 3), ("u1", "p1", 10), ("u1", "p2", 10)]
    assert events(path) == events(path, columns="item=properties.product_id") == expected
    assert events(path, "basket") == [(None,), (None,), ("o1",), ("o1",)]
    assert events(path, "item", columns="item=properties.sku")[-1] == ("G-2",)
    assert events(path, "feedback", goal="Order Completed=4") == [(0,), (0,), (4,), (4,)]


def test_a_model_reads_a_later_file_that_has_only_the_list(lines):
    model = longplay.train(lines(SEGMENT), "popular")
    later = model.read(lines(SEGMENT[-1:], "later.jsonl"))
    assert later.events["item"].to_list() == ["p1", "p2"]
    assert len(model.recommend(history=lines(SEGMENT[1:2], "history.jsonl"), k=1)) == 1


def ga4(second, event, *items):
    return {
        "event_date": "20240309",
        "event_timestamp": str((START + second) * 10**6),
        "event_name": event,
        "event_params": [{"key": "page_title", "value": {"string_value": "Shop"}}],
        "user_id": None,
        "user_pseudo_id": "17.42",
        "device": {"category": "mobile"},
        "ecommerce": {"transaction_id": "(not set)"},
        "items": [{"item_id": item, "item_name": "Hat", "quantity": 2} for item in items],
    }


def test_google_analytics_has_a_list_of_items_in_every_event(lines, tmp_path):
    rows = [ga4(0, "session_start"), ga4(1, "view_item", "a"), ga4(2, "view_item", "(not set)")]
    path = lines([*rows, rows[1], ga4(3, "purchase", "a", "b")])
    pl.read_ndjson(path).write_parquet(tmp_path / "log.parquet")
    expected = [("17.42", "a", 1), ("17.42", "a", 10), ("17.42", "b", 10)]
    assert events(path) == events(tmp_path / "log.parquet") == expected
    assert events(path, columns="item=items") == events(path, columns="item=items.item_id")
    assert events(path, "item", columns="item=items.item_name")[0] == ("Hat",)
    assert events(path, "context:device.category", context="device.category")[0] == ("mobile",)
    assert longplay.read_log(path).skipped == {"an exact duplicate": 1, "no item": 2}


def test_a_click_joins_the_list_that_had_just_shown_its_item(lines):
    rows = [
        ga4(0, "view_item_list", "a", "b"),
        ga4(10, "view_item_list", "b", "c"),
        ga4(20, "select_item", "b"),
        ga4(9000, "view_item", "a"),
    ]
    assert events(lines(rows), "item", "feedback", "position", "recommended") == [
        *(("a", 0, 0, True), ("b", 0, 1, True)),
        *(("b", 1, 0, True), ("c", 0, 1, True)),
        ("a", 1, None, False),
    ]


def test_shopify_has_the_product_in_another_place_for_each_event(lines):
    def pixel(second, name, **data):
        time = f"2024-03-09T16:00:{second:02}Z"
        return {
            "id": f"e{second}",
            "clientId": "c",
            "name": name,
            "type": "standard",
            "timestamp": time,
            "data": data,
        }

    def variant(product):
        return {"id": "v", "sku": "s", "product": {"id": product, "type": "Hats"}}

    lines_bought = [{"id": "l", "quantity": 1, "variant": variant(each)} for each in "12"]
    rows = [
        pixel(0, "page_viewed"),
        pixel(1, "product_viewed", productVariant=variant("1")),
        pixel(2, "product_added_to_cart", cartLine={"quantity": 1, "merchandise": variant("2")}),
        pixel(3, "checkout_completed", checkout={"lineItems": lines_bought}),
    ]
    assert events(lines(rows)) == [("c", "1", 1), ("c", "2", 3), ("c", "1", 10), ("c", "2", 10)]


def test_orders_with_a_list_of_lines_are_baskets(lines):
    rows = [
        {
            "order_id": 1,
            "customer_id": 7,
            "items": [{"sku": "a", "quantity": 2}, {"sku": "b", "quantity": 1}],
        },
        {"order_id": 2, "customer_id": None, "items": [{"sku": "a", "quantity": 5}]},
        {"order_id": 3, "customer_id": 7, "items": []},
    ]
    assert events(lines(rows), "user", "item", "feedback", "basket") == [
        *(("7", "a", 2, "1"), ("7", "b", 1, "1"), ("basket 2", "a", 5, "2"))
    ]


def test_a_plain_list_of_items_for_each_user():
    frame = pl.DataFrame({"user": ["a", "b"], "item_ids": [[3, 1], [2]]})
    assert events(frame, "user", "item") == [("a", "3"), ("a", "1"), ("b", "2")]


@pytest.mark.parametrize("role", ["user", "time", "feedback", "episode", "position", "propensity"])
def test_a_list_in_another_role_is_refused(role):
    frame = pl.DataFrame({"user": ["a"], "item": ["x"], "tags": [["new"]]})
    with pytest.raises(LongplayError, match=r"row 1.*'tags' is a list"):
        longplay.read_log(frame, columns={role: "tags"})


def test_a_warehouse_exports_the_list_as_json_text(tmp_path):
    products = json.dumps([{"product_id": "p1", "name": "Hat, red"}, {"product_id": "p2"}])
    columns = {"event": ["product_viewed", "order_completed"], "product_id": ["p1", None]}
    pl.DataFrame({"user_id": "u", **columns, "products": [None, products]}).write_csv(
        tmp_path / "log.csv"
    )
    assert events(tmp_path / "log.csv") == [("u", "p1", 1), ("u", "p1", 10), ("u", "p2", 10)]
