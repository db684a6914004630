"""`encoding` reaches each table that a function reads, beside a log that is UTF-8."""

# ruff: noqa: RUF001

import pytest

import longplay

ITEMS = ["Жизнь", "Шинель", "Ревизор", "Чайка"]
CP1251 = {"encoding": "cp1251"}


@pytest.fixture
def table(write):
    return lambda text, name="side.csv": write(text.encode("cp1251"), name)


@pytest.fixture
def log(write):
    rows = (
        f"Юля{step % 20},{ITEMS[step // 7 % 4]},{step % 2},0.25,{10**9 + step * 60}\n"
        for step in range(200)
    )
    return write("user,item,click,propensity,time\n" + "".join(rows))


@pytest.fixture
def model(log):
    return longplay.train(log, "popular", settings={"repeats": "allowed"})


def test_recommend(model, table):
    def items(*users, **tables):
        return longplay.recommend(model, *users, **tables, **CP1251)["item"].to_list()

    assert items("Юля1", allow=table("item\nШинель\n")) == ["Шинель"]
    assert items(candidates=table("user,item\nЮля1,Чайка\n")) == ["Чайка"]
    history = table("user,item\nИлья,Чайка\n")
    assert set(longplay.recommend(model, history=history, **CP1251)["user"]) == {"Илья"}


def test_estimate(log, table):
    policy = "item,probability\nШинель,1\n"
    found = longplay.estimate(log, table(policy), **CP1251)
    assert found == longplay.estimate(log, {"item": ["Шинель"], "probability": [1]})


def test_train_and_compare(log, table, tmp_path):
    rules = {"settings": {"repeats": "allowed"}, **CP1251}
    model = longplay.train(log, "popular", retire=table("item\nЧайка\n"), **rules)
    assert set(model.recommend("Юля1")["item"]) == set(ITEMS[:3])
    rows = "".join(f"Юля{user},{item}\n" for user in range(20) for item in ITEMS)
    lists = table("user,item\n" + rows)
    found = longplay.compare(log, ["popular"], candidates=lists, out=tmp_path / "out", **rules)
    assert found.verdict.pick == "popular"
