import json

import polars as pl
import pytest

import longplay

START = 1_700_000_000


def slates(source, **options):
    events = longplay.read_log(source, **options).events
    lists = events.group_by("user", "slate", maintain_order=True).agg("item", "feedback")
    return [dict(zip(*row, strict=True)) for row in lists.select("item", "feedback").rows()]


@pytest.mark.parametrize(
    "spell",
    ["|".join, ",".join, " ".join, json.dumps, repr, list],
    ids=lambda spell: str(spell("ab")),
)
def test_a_list_of_what_was_shown_is_a_slate(spell):
    frame = pl.DataFrame(
        {
            "USER_ID": ["u", "v"],
            "ITEM_ID": ["b", "d"],
            "EVENT_TYPE": "click",
            "TIMESTAMP": [START, START + 5],
            "IMPRESSION": [spell(["c", "b", "a"]), spell(["d", "a"])],
        }
    )
    assert longplay.read_log(frame).events.select("item", "feedback", "position").rows() == [
        *(("c", 0, 0), ("b", 1, 1), ("a", 0, 2), ("d", 1, 0), ("a", 0, 1))
    ]
    assert slates(frame.drop("EVENT_TYPE", "TIMESTAMP")) == slates(frame)
    assert slates(frame.rename({"IMPRESSION": "row"}), columns="shown=row") == slates(frame)
    assert len(longplay.read_log(frame, columns="shown=none")) == 2


def test_events_that_carry_one_list_share_a_slate_until_a_pause(write):
    rows = [(0, "a", "click"), (9, "a", "purchase"), (20, "b", "click"), (90_000, "b", "click")]
    text = "".join(f"u,{item},{event},{START + at},a|b|c\n" for at, item, event in rows)
    path = write("user,item,event,time,impression\n" + text)
    assert slates(path) == [{"a": 11, "b": 1, "c": 0}, {"a": 0, "b": 1, "c": 0}]
    assert slates(path, goal="purchase=2")[0] == {"a": 2, "b": 0, "c": 0}


def test_a_list_may_leave_out_the_chosen_item_or_have_no_choice(write):
    path = write("user,item,shown\nu,x,a|b\nu,,c|d\nu,y,\n")
    assert slates(path) == [{"a": 0, "b": 0, "x": 1}, {"c": 0, "d": 0}, {"y": 1}]


def test_a_count_of_impressions_is_no_list(write):
    log = longplay.read_log(write('user,item,impressions\nu,1,"1,200"\nu,2,7\nu,3,3\n'))
    assert (len(log), log.ignored) == (3, ("impressions",))


@pytest.mark.parametrize("event", ["ranking", "served"])
def test_rankings_are_joined_to_their_clicks(write, event):
    def ranking(name, second, *items):
        shown = [{"id": item} for item in items]
        return {
            "event": event,
            "id": name,
            "timestamp": START + second,
            "user": "u",
            "items": shown,
        }

    def answer(name, second, kind, item, **user):
        row = {
            "event": "interaction",
            "id": f"c{second}",
            "ranking": name,
            "type": kind,
            "item": item,
        }
        return row | {"timestamp": START + second} | user

    rows = [
        {"event": "item", "id": "m", "timestamp": START, "item": "a"},
        ranking("r1", 1, "a", "b"),
        ranking("r2", 2, "b", "c"),
        answer("r1", 3, "click", "b", user="u"),
        answer("r1", 90_000, "purchase", "b"),
    ]
    path = write("\n".join(map(json.dumps, rows)), "log.jsonl")
    assert slates(path) == [{"a": 0, "b": 11}, {"b": 0, "c": 0}]
    assert slates(path, columns="shown=items") == slates(path)
    assert len(longplay.train(path, "popular").recommend("new", k=2)) == 2


def test_a_history_may_list_what_was_shown(write):
    path = write(f"user,item,time,shown\nu,a,{START},a|b\nv,b,{START},b|c\n")
    model = longplay.train(path, "popular")
    history = write(f"user,item,time,shown\nw,c,{START + 9},c|a\n", "history.csv")
    assert model.recommend(history=history, k=1)["item"].to_list() == ["b"]


@pytest.mark.parametrize(
    "kinds", [None, ["ranking", "click", "ranking"], ["served", "click", "served"]]
)
@pytest.mark.parametrize("spell", [list, "|".join])
def test_a_request_id_joins_a_list_to_its_click(kinds, spell):
    frame = pl.DataFrame(
        {
            "user": "u",
            "request_id": ["r", "r", "s"],
            "item": [None, "b", None],
            "items": [spell(["a", "b"]), None, spell(["c", "a"])],
            **({"event": kinds} if kinds else {}),
        }
    )
    assert slates(frame) == [{"a": 0, "b": 1}, {"c": 0, "a": 0}]


def test_a_row_may_list_both_what_was_shown_and_what_was_clicked():
    frame = pl.DataFrame(
        {"user": "u", "shown": [["a", "b", "c"], ["a", "d"]], "clicked": [["b", "c"], []]}
    )
    assert slates(frame, columns="item=clicked") == [{"a": 0, "b": 1, "c": 1}, {"a": 0, "d": 0}]


def test_slates_from_lists_are_not_called_implied(write):
    assert not longplay.inspect(write("user,item,shown\nu,a,a|b\n")).slates.implied
