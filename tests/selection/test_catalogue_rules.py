"""`where`, `at_most`, `boost` and `bar`, on a model's item table."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import longplay
from longplay import LongplayError
from longplay.cli.main import app
from longplay.datasets.ids import IdMap
from longplay.selection.choices import Choices
from longplay.selection.rules import build_rules
from longplay.selection.rules.item_table import ItemTable
from longplay.selection.selector import Selector

ITEMS = """item,Name,price,in_stock,genres
a,Ash,"$1,200",yes,x|y
b,Birch,20,no,x
c,Cedar,5,yes,X
d,Dogwood,,yes,y|z
e,Elm,25,yes,
f,Fir,8,yes,z
"""
LOG = pl.DataFrame(
    [(f"u{user}", item) for count, item in enumerate("fedcba") for user in range(count + 1)],
    ["user", "item"],
    orient="row",
)


@pytest.fixture
def file(write, tmp_path):
    """A model that lists a b c d e f."""
    longplay.train(LOG, "popular", items=write(ITEMS, "items.csv"), out=tmp_path / "m")
    return tmp_path / "m"


def listed(file, k=6, **rules):
    return "".join(longplay.recommend(file, "new", k=k, **rules)["item"])


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"where": "price < 30 and in_stock"}, "cef"),
        ({"where": "not price < 30"}, "a"),
        ({"where": "price is null or \"Name\" ilike 'e%'"}, "de"),
        ({"where": "list_contains(genres, 'y') and item not in ('a', 'it''s')"}, "d"),
        ({"where": "lower(name) = 'fir' OR in_stock = 0"}, "bf"),
        ({"where": "price > 1e6"}, ""),
        ({"where": "-price + 2 * 10 between 0 and 12 and price not in (8, -1)"}, "b"),
        ({"where": "not in_stock or price % 5 = 3 and name like '_ir'"}, "bf"),
        ({"where": "(not in_stock or price = 8) and name like '%'"}, "bf"),
        ({"where": "name like '.%' or name like '%o%d' or coalesce(price, 0) / 2 = 2.5"}, "cd"),
        ({"where": "in_stock is not true or genres is null"}, "be"),
        ({"at_most": {"genres": 1}}, "aef"),
        ({"at_most": "genres=2,in_stock=3"}, "abde"),
        ({"boost": "price < 6=1.5"}, "acbdef"),  # from third to second
        ({"boost": {"item = 'f'": 3, "item = 'a'": 0.25}}, "fbcdae"),
        ({"boost": "genres like '%z%'=100"}, "dfabce"),
        ({"boost": "in_stock=0.001"}, "bacdef"),
        ({"bar": "a,c", "where": "in_stock", "at_most": "genres=1", "boost": "price=8=9"}, "fe"),
    ],
    ids=str,
)
def test_by_hand(file, rules, expected):
    assert listed(file, **rules) == expected


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"where": "colour = 'red'"}, "no column 'colour'. It has item, Name, price"),
        ({"where": "price"}, "not true or false"),
        ({"where": "name < 3"}, "cannot compare"),
        ({"where": "price < 3 price"}, "cannot be read"),
        ({"at_most": "genres"}, "genres=2"),
        ({"at_most": {"genres": 0}}, "genres=2"),
        ({"boost": "in_stock=-1"}, "is_new=1.5"),
    ],
    ids=str,
)
def test_a_mistake_is_named(file, rules, message):
    with pytest.raises(LongplayError, match=message):
        listed(file, **rules)


def test_the_command_line_takes_every_rule(file, write):
    rules = ["--where", "in_stock", "--at-most", "genres=1", "--boost", "price=8=9"]
    command = ["recommend", str(file), "--user", "new", *rules, "--bar", str(write("item\na\n"))]
    lines = CliRunner().invoke(app, command).stdout.split()
    assert [line.split(",")[2] for line in lines[1:]] == ["f", "c", "e"]


@pytest.mark.parametrize(("model", "task"), [("ease", "next-item"), ("svd", "ratings")])
def test_stock_changes_and_other_cells_stay(write, tmp_path, model, task):
    log, file = LOG.with_columns(rating=pl.int_range(pl.len()) % 5 + 1), tmp_path / "m"
    longplay.train(log, model, task=task, items=write(ITEMS, "items.csv"), out=file)
    longplay.train(None, from_=file, items={"item": ["b", "c"], "in_stock": [1, 0]}, out=file)
    assert sorted(listed(file, where="price < 30 and in_stock")) == ["b", "e", "f"]
    assert longplay.load(file).titles["title"].to_list().count("Birch") == 1


def test_the_table_lasts_through_further_training(file):
    model = longplay.train({"user": ["v"], "item": ["g"]}, from_=file)
    assert listed(model, where="price is null") == "dg"


def test_compare_scores_every_model_under_the_rules(chains, tmp_path):
    items = {"item": [f"i{n}" for n in range(40)], "cheap": [n < 4 for n in range(40)]}
    asked = {"items": items, "metrics": "coverage@10", "refit": False, "out": tmp_path}
    result = longplay.compare(chains, "popular,random", where="cheap", **asked)
    assert [each.metrics["coverage@10"].value for each in result.models.values()] == [0.1, 0.1]
    assert "where cheap" in (tmp_path / "report.html").read_text()


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 3), st.sampled_from([0.3, 1, 4]))
def test_rules_are_never_broken_and_no_list_is_short_while_an_item_fits(seed, k, cap, factor):
    rng, n = np.random.default_rng(seed), 200
    tags = [
        set(rng.choice(list("abcdefg"), rng.integers(3), p=[0.7] + [0.05] * 6)) for _ in range(n)
    ]
    price, ids = rng.integers(2, 100, n), [str(item) for item in range(n)]
    cells = pl.DataFrame({"item": ids, "price": price, "tags": ["|".join(t or "a") for t in tags]})
    tags, table = [t or {"a"} for t in tags], ItemTable(IdMap(ids), n, cells.cast(pl.String))
    values = {"where": "price < 70", "at_most": {"tags": cap}, "boost": {"price < 20": factor}}
    selector = Selector(n, "never", build_rules(values | {"bar": ids[:9]}, table))
    scores, keys = rng.normal(size=(4, n)).astype(np.float32), np.arange(4)
    choices = Choices(np.tile(~selector.allowed, (4, 1)))
    greedy = selector.lists(scores, choices, k, keys).items
    open = [item for item in range(9, n) if price[item] < 70]
    for own, picks in zip(scores, greedy, strict=True):
        rank = {item: at + 1 for at, item in enumerate(sorted(open, key=lambda i: -own[i]))}
        place = {
            i: rank[i] / factor - np.log(factor) / 1e3 if price[i] < 20 else rank[i] for i in open
        }
        counts, expected = Counter(), []
        for item in sorted(open, key=place.get):
            if len(expected) < k and all(counts[tag] < cap for tag in tags[item]):
                counts.update(tags[item])
                expected.append(item)
        assert picks[picks >= 0].tolist() == expected
        order = np.argsort(-own)[:100]
        if looked_up := selector.from_ranking(order, own[order], k):
            assert looked_up.items[0].tolist() == expected
    for picks in selector.exploring(1, k).lists(scores, choices, k, keys).items:
        picks = picks[picks >= 0].tolist()
        assert set(picks) <= set(open) and len(set(picks)) == len(picks)
        assert max(Counter(tag for item in picks for tag in tags[item]).values()) <= cap
