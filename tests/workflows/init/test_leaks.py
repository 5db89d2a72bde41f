import numpy as np
import polars as pl
import pytest

import widedeep
from tests import kit
from tests.workflows.init.test_plan import plan_of
from widedeep.workflows.init.start import start_project

ROWS = 1200
RANDOM = np.random.default_rng(0)
WORDS = ["bill", "plan", "speed", "asked", "visit", "router", "email"]
SHOP = kit.examples(ROWS).with_columns(
    dice=RANDOM.random(ROWS),
    amount=RANDOM.uniform(5, 90, ROWS).round(2),
    fee=RANDOM.uniform(0, 9, ROWS).round(2),
    count=RANDOM.integers(1, 9, ROWS),
    customer=RANDOM.integers(0, 120, ROWS),
    note=pl.Series(
        [
            " ".join(RANDOM.choice(["bill", "plan", "speed", "asked", "visit", "router", "email"], 6))
            for _ in range(ROWS)
        ]
    ),
    tags=pl.Series(
        [list(map(str, RANDOM.choice(list("abcdef"), size, False))) for size in RANDOM.integers(1, 4, ROWS)]
    ),
)
BOUGHT, TIER, SPEND, DICE, AMOUNT, FEE, COUNT, CUSTOMER, NOTE, TAGS, CITY = map(
    pl.col, ("bought", "tier", "spend", "dice", "amount", "fee", "count", "customer", "note", "tags", "city")
)
YES = BOUGHT == "yes"
SOME = YES & (DICE < 0.6)
GRADE = "grade " + (CUSTOMER % 15).cast(pl.String)
DAY = pl.datetime(2024, 1, 1) + pl.duration(days=CUSTOMER)


def either(condition, value, otherwise=None):
    return pl.when(condition).then(value).otherwise(otherwise)


def verdicts(label, columns, *settings, **options):
    """Whether each suspect is still an input."""
    frame = SHOP.select("age", "city", "plan", y=label, **columns)
    data = plan_of(frame, "y", *settings, **options).config.data
    return {name: name in data.types for name in data.suspects}


LEAKS = {
    "filled for some of a class": (BOUGHT, either(SOME, CITY)),
    "filled, with a few strays": (BOUGHT, either(SOME | (DICE > 0.995), AMOUNT)),
    "filled with one word": (BOUGHT, either(SOME, pl.lit("x"), pl.lit("N/A"))),
    "a date that is filled": (BOUGHT, either(SOME, DAY)),
    "a list that is filled": (BOUGHT, either(SOME, TAGS)),
    "filled for one of three": (TIER, either((TIER == "top") & (DICE < 0.5), CITY)),
    "filled for one of several tags": (TAGS, either(TAGS.list.contains("a"), AMOUNT)),
    "filled where an amount is": (either(YES, SPEND, 0), either(SOME, CITY)),
    "nonzero": (BOUGHT, either(SOME, AMOUNT, 0)),
    "not a placeholder": (BOUGHT, either(SOME, AMOUNT, -1)),
    "a word": (BOUGHT, either(SOME, NOTE + " Cancelled.", NOTE)),
    "one of two words": (BOUGHT, either(SOME, NOTE + either(DICE < 0.3, pl.lit(" left"), pl.lit(" quit")), NOTE)),
    "set phrases": (BOUGHT, either(YES & (DICE < 0.9), pl.lit("gone "), pl.lit("here ")) + GRADE),
    "each class's name": (TIER, NOTE + " " + TIER),
    "a category named like the class": (either(YES, pl.lit("left"), pl.lit("no")), either(SOME, pl.lit("Left"), CITY)),
    "an item": (BOUGHT, either(SOME, TAGS.list.concat(pl.lit("won")), TAGS)),
    "a recoding": (TIER, TIER.replace_strict({"low": 7, "mid": 2, "top": 4})),
    "a copy with slips": (BOUGHT, YES ^ (DICE < 0.01)),
    "a finer recoding": (BOUGHT, BOUGHT + CITY),
    "what the class was cut from": (AMOUNT > 60, AMOUNT),
    "a rescaling": (SPEND, (SPEND * -0.00092).round(1)),
    "a logarithm": (AMOUNT, either(DICE < 0.9, AMOUNT.log())),
    "bands": (SPEND, (SPEND // 100_000).cast(pl.String) + " lakh or so"),
    "one place of a vector": (pl.concat_list(AMOUNT, FEE), FEE * 3),
}


@pytest.mark.parametrize(("label", "column"), LEAKS.values(), ids=LEAKS)
def test_a_column_that_gives_the_label_away_is_left_out(label, column):
    assert verdicts(label, {"x": column}) == {"x": False}


FORMULAS = {
    "a sum": AMOUNT + COUNT,
    "a sum with slips": either(DICE < 0.02, SPEND / 1000, AMOUNT + COUNT),
    "a rounded difference": (1.19 * AMOUNT - 2.5 * COUNT + 3).round(1),
    "a product": AMOUNT * COUNT,
    "a rounded ratio": (AMOUNT / COUNT).round(2),
}


@pytest.mark.parametrize("label", FORMULAS.values(), ids=FORMULAS)
def test_the_terms_of_a_formula_for_the_label_are_left_out(label):
    assert verdicts(label, {"a": AMOUNT, "b": COUNT, "other": FEE}) == {"a": False, "b": False}


def test_a_product_may_have_zeros_and_a_discount():
    factors = {"price": AMOUNT, "units": COUNT - 1, "discount": (DICE / 3).round(2)}
    total = (AMOUNT * (COUNT - 1) * (1 - factors["discount"])).round(2)
    assert verdicts(total, factors | {"other": FEE}) == dict.fromkeys(factors, False)


def test_a_leak_of_any_of_several_labels_is_left_out():
    frame = SHOP.select("age", "city", "bought", "spend", refund=either(SOME, AMOUNT, 0), tax=SPEND * 0.2)
    data = plan_of(frame, "bought", "data.targets={bought: {}, spend: {}}").config.data
    assert (list(data.types), list(data.suspects)) == (["age", "city"], ["refund", "tax"])


MOODS = [f" {mood}{place}" for mood in ("good", "bad") for place in range(4)]
SUSPECTS = {
    "a flag": (BOUGHT, SOME),
    "a category's value": (BOUGHT, either(SOME, pl.lit("Rome"), CITY)),
    "one of many categories": (BOUGHT, either(SOME, pl.lit("children ") + CITY, GRADE)),
    "a shop that is closed": (either(YES, SPEND, 0), YES.cast(pl.Int8)),
    "a close estimate": (SPEND, SPEND + 1000 * FEE),
    "a text about the label": (BOUGHT, NOTE + pl.lit(pl.Series(MOODS)).gather(COUNT % 4 + either(YES, 0, 4))),
}


@pytest.mark.parametrize(("label", "column"), SUSPECTS.values(), ids=SUSPECTS)
def test_a_column_that_may_be_honest_stays_as_a_suspect(label, column):
    assert verdicts(label, {"x": column}) == {"x": True}


@pytest.mark.parametrize("label", [BOUGHT, TIER, SPEND])
def test_what_identifies_a_customer_is_no_leak(label):
    columns = {"who": "c" + CUSTOMER.cast(pl.String), "number": CUSTOMER, "income": AMOUNT.first().over(CUSTOMER)}
    assert verdicts(label.first().over(CUSTOMER), columns | {"name": NOTE.first().over(CUSTOMER)}) == {}


@pytest.mark.parametrize(
    ("settings", "keep"), [((), ["X"]), (["data.types.x=number"], []), (["features.deep.x.as=value"], [])]
)
def test_a_leak_that_the_user_names_stays_as_a_suspect(settings, keep):
    assert verdicts(SPEND, {"x": SPEND * 2, "z": -SPEND}, *settings, keep=keep) == {"x": True, "z": False}


def test_the_only_inputs_stay():
    plan = plan_of(SHOP.select("id", "amount", "fee", y=AMOUNT + FEE), "y")
    assert list(plan.config.data.types) == ["amount", "fee"]
    assert plan.warnings[0].startswith("'amount' adds up with 'fee' to 'y'. ")


def test_fit_leaves_a_leak_out_and_an_estimator_only_names_it():
    rows, settings = SHOP.select("age", tax=SPEND * 0.2, spend=SPEND).head(200), {"training.max_epochs": 1}
    assert list(widedeep.fit(rows, "spend", preset="quick", settings=settings).settings["data"]["types"]) == ["age"]
    estimator = widedeep.WideDeepRegressor(preset="quick", settings=settings).fit(rows.drop("spend"), rows["spend"])
    assert estimator.ignored_features_ == []
    assert estimator.warnings_[0].startswith("'tax' is 'y' on another scale")


def test_joined_leaks_are_left_out_and_a_later_value_is_no_leak(tmp_path, monkeypatch):
    monkeypatch.setattr("widedeep.workflows.init.start.build_project", lambda *_: [])
    status = [SHOP.select("id", at=DAY + pl.duration(days=days), status=now) for days, now in ((-9, CITY), (9, BOUGHT))]
    tables = {
        "rows": SHOP.select("id", "age", "bought", at=DAY),
        "exits": SHOP.filter(SOME).select("id", reason=CITY),
        "people": SHOP.select("id", "plan", refund=either(SOME, AMOUNT, 0)),
        "status": pl.concat(status),
    }
    for name, table in tables.items():
        table.write_parquet(tmp_path / f"{name}.parquet")
    rows, *sides = (str(tmp_path / f"{name}.parquet") for name in tables)
    overrides = {"data": {"label": "bought", "split": {"by": "time", "column": "at"}}}
    data = start_project(tmp_path / "project", [rows], [], overrides, joins=sides)[0].config.data
    assert list(data.suspects) == ["reason", "refund"]
    assert [join.columns for join in data.joins] == [["plan"], ["status"]]
