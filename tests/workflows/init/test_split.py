"""The split that `init` and `fit` choose by themselves."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from tests.dependent_rows import days, statements
from widedeep.core.config.overrides import merged, nested
from widedeep.core.errors import InputError
from widedeep.data.ingest import ingest_frames
from widedeep.workflows.init.joins import SideFile
from widedeep.workflows.init.plan import make_plan
from widedeep.workflows.init.roles import role_settings
from widedeep.workflows.init.sample import Sample, sample_frames


def plan_of(rows, *settings, label="left", drop=(), time=None, group=None):
    roles = role_settings(label, time=time, group=group)
    sample = rows if isinstance(rows, Sample) else sample_frames([rows])
    return make_plan(sample, merged(roles, nested(list(settings))), drop)


def split_of(*arguments, **options):
    split = plan_of(*arguments, **options).config.data.split
    return split.by, split.column, split.group


def test_customers_are_held_out_beside_other_rows_of_known_ones_and_stay_an_input():
    data = plan_of(statements()).config.data
    assert (data.split.by, data.split.column, data.split.known, data.split.is_refit) == ("group", "customer", 0.1, True)
    assert "customer" in data.types


@pytest.mark.parametrize("seed", range(6))
def test_a_lone_id_that_tells_nothing_names_no_groups(seed):
    random = np.random.default_rng(seed)
    shops = [f"s{shop:03}" for shop in random.integers(300, size=3000)]
    assert split_of(pl.DataFrame({"shop": shops, "left": random.random(3000) < 0.5}))[0] == "row"


@pytest.mark.parametrize(
    ("change", "column"),
    [
        (lambda rows: rows.rename({"customer": "ref"}), "ref"),
        (lambda rows: rows.with_columns(pl.col("customer").str.slice(1).cast(int)), "customer"),
        (lambda rows: rows.sample(fraction=1, shuffle=True, seed=0), "customer"),
        (lambda rows: rows.drop("customer"), "income"),
        (lambda rows: rows.drop("customer", "age"), "income"),
        (lambda rows: rows.with_columns(left=pl.col("risk")).drop("risk"), "customer"),
        (lambda rows: rows.with_columns(left=pl.concat_list("left", pl.lit("any"))).drop("risk"), None),
    ],
    ids=["unnamed", "numbered", "shuffled", "no id", "only an income", "a number", "lists"],
)
def test_customers_are_found_in_other_forms(change, column):
    rows = change(statements(with_risk=True)).drop("risk", strict=False)
    assert split_of(rows)[:2] == ("group", column or "customer")


def test_customers_come_before_products_that_matter_more():
    rows, random = statements(effect=1.5, with_risk=True), np.random.default_rng(1)
    product = random.integers(0, 200, rows.height)
    rows = rows.with_columns(product_id=product, left=pl.col("risk") + 5 * random.normal(size=200)[product])
    assert split_of(rows.drop("risk"))[:2] == ("group", "customer")
    assert split_of(rows.drop("risk", "customer", "age", "income"))[:2] == ("group", "product_id")


def test_a_dropped_id_still_keeps_its_rows_together():
    plan = plan_of(statements(), drop=["customer"])
    assert (plan.config.data.split.column, "customer" in plan.config.data.types) == ("customer", False)


def test_customers_are_found_in_a_thin_sample():
    rows = statements(customers=8000, each=5).sample(4000, seed=0)
    assert split_of(Sample(rows, 40_000))[:2] == ("group", "customer")


def test_customers_who_share_nothing_are_split_at_random():
    assert split_of(statements(effect=0))[0] == "random"


@pytest.mark.parametrize(("name", "values"), [("country", 200), ("origin", 40)])
def test_a_country_is_no_customer(name, values):
    rows = statements(customers=values, each=15).rename({"customer": name}).drop("age", "income")
    assert split_of(rows)[0] == "random"


@pytest.mark.parametrize(
    "change",
    [
        lambda day: day,
        lambda day: day.dt.strftime("%d.%m.%Y"),
        lambda day: day.dt.epoch("d") - 20_000,
        lambda day: pl.when(pl.int_range(pl.len()) % 50 > 0).then(day),
    ],
    ids=["dates", "spelt", "counted", "with gaps"],
)
def test_rows_whose_rate_changes_by_the_day_are_split_by_time(change):
    rows = days().sample(fraction=1, shuffle=True, seed=0).with_columns(day=change(pl.col("day")))
    assert split_of(rows) == ("time", "day", None)


def test_a_time_that_tells_nothing_leaves_the_split_random():
    assert split_of(days(effect=0))[0] == "random"


@pytest.mark.parametrize("name", ["date_of_birth", "geboren"])
def test_a_date_of_birth_is_no_rows_time(name):
    random = np.random.default_rng(0)
    years = random.uniform(0, 35, 2000)
    born = [date(1971, 1, 1) + timedelta(days=int(365 * year)) for year in years]
    assert split_of(pl.DataFrame({name: born, "left": years**2 + random.normal(size=2000)}))[0] == "random"


def both():
    rows, random = statements(with_risk=True), np.random.default_rng(1)
    day = random.integers(0, 60, rows.height)
    left = rows["risk"] + 3 * np.cumsum(random.normal(size=60))[day] / 2
    return rows.drop("risk").with_columns(left=left, day=pl.Series(day + 20_000).cast(pl.Date))


def test_rows_of_customers_over_time_are_split_by_both():
    assert split_of(both()) == ("time", "day", "customer")


def test_the_users_own_choice_wins():
    assert split_of(both(), "data.split.by=random")[0] == "random"
    assert split_of(both(), "data.split.column=statement") == ("random", "statement", None)
    assert split_of(both(), "data.test_files=test.csv")[0] == "random"
    assert split_of(both(), time="day") == ("time", "day", None)
    assert split_of(both(), group="customer") == ("group", "customer", None)
    assert split_of(both(), time="day", group="customer") == ("time", "day", "customer")


def test_a_split_that_would_hold_out_one_label_is_not_chosen():
    rows = days().with_columns(left=pl.when(pl.col("day") > date(2025, 3, 20)).then(pl.lit("no")).otherwise("left"))
    plan = plan_of(rows)
    assert plan.config.data.split.by == "random"
    assert any("rows depend on 'day'" in warning for warning in plan.warnings)


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.String])
def test_counts_that_look_like_dates_keep_their_order(tmp_path, dtype):
    steps = np.random.default_rng(0).permutation(200)
    rows = pl.DataFrame({"seq": pl.Series(20_240_100 + steps).cast(dtype), "x": steps % 7, "left": steps + 0.5})
    data = plan_of(rows, time="seq").config.data
    splits = ingest_frames(data, tmp_path / "splits", [rows])
    assert sorted(splits.scan("test").collect()["left"]) == [step + 0.5 for step in range(170, 200)]
    unset = data.model_copy(update={"split": data.split.model_copy(update={"format": None})})
    with pytest.raises(InputError, match=r"only some are dates.*data\.split\.format=count"):
        ingest_frames(unset, tmp_path / "splits", [rows])


def test_a_missing_date_among_digits_does_not_make_them_counts(tmp_path):
    dates = [f"{date(2024, 1, 1) + timedelta(day):%Y%m%d}" for day in range(199)]
    rows = pl.DataFrame({"seq": ["20000000", *dates], "x": np.arange(200) % 7, "left": np.arange(200) + 0.5})
    data = plan_of(rows, "data.missing=20000000", "data.split.test_period=1w", time="seq").config.data
    assert ingest_frames(data, tmp_path / "splits", [rows]).rows("test") == 7


def stored(tmp_path, rows, *settings, **options):
    """The rows of each split that the plan leads to."""
    splits = ingest_frames(plan_of(rows, *settings, **options).config.data, tmp_path / "splits", [rows])
    return {name: splits.scan(name).collect() for name in splits.names}


@pytest.mark.parametrize("step", [1000, 10_000])
def test_customers_are_found_by_a_combination_of_inputs(tmp_path, step):
    rows = statements(customers=400).with_columns(income=pl.col("income") // step)
    who = rows["customer"].str.slice(1).cast(int).to_numpy()
    rows = rows.with_columns(town=np.random.default_rng(1).choice(list("abcdefgh"), 400)[who]).drop("customer")
    found = stored(tmp_path, rows.sample(fraction=1, shuffle=True, seed=0))
    people = {name: set(own.select("age", "income", "town").rows()) for name, own in found.items()}
    assert not people["test"] & people["train"]
    assert people["test_known"] <= people["train"]
    assert len(set(found["test"]["age"]) & set(found["train"]["age"])) > 20  # people are held out, not ages


@pytest.mark.parametrize("by_time", [False, True])
def test_customers_are_found_in_a_side_table(tmp_path, monkeypatch, by_time):
    monkeypatch.chdir(tmp_path)
    rows = (both() if by_time else statements()).with_columns(card=pl.format("K{}", pl.col("statement") // 2))
    rows.select("card", "customer", "age").unique(maintain_order=True).write_csv("cards.csv")
    rows = rows.drop("statement", "customer", "age", "income")
    side = replace(SideFile.find("cards.csv", rows.columns, [], None), place="cards.csv")
    data = make_plan(sample_frames([rows]), {"data": {"label": "left"}}, sides=[side]).config.data
    splits = ingest_frames(data, tmp_path / "splits", [rows])
    who = {name: set(splits.scan(name).collect()["customer"]) for name in splits.names}
    assert (data.split.by == "time", splits.for_refit().rows("train")) == (by_time, rows.height)
    assert not who["test"] & who["train"]
    assert who["test_known"] & who["train"]


def test_customers_with_two_rows_are_found_by_their_income():
    assert split_of(statements(customers=1000, each=2).drop("customer"))[:2] == ("group", "income")


def test_a_customers_signup_date_is_no_rows_time():
    rows = statements()
    signup = np.random.default_rng(3).integers(18_000, 19_500, 250).repeat(8)
    assert split_of(rows.with_columns(signup=pl.Series(signup).cast(pl.Date))) == ("group", "customer", None)


def test_a_countrys_code_is_no_id():
    codes = [first + second for first in "ABCDEFGHIJKL" for second in "ABCDEFGHIJ"]
    rows = statements(customers=120).select("usage", "left", origin_id=pl.Series(np.repeat(codes, 8)))
    assert split_of(rows)[0] == "random"


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("booked", lambda day: (day + 20_000).cast(pl.Date).dt.strftime("%Y%m%d")),
        ("q", lambda day: pl.format("{}Q{}", 1999 + day // 4, day % 4 + 1)),
        ("day_index", lambda day: day),
        ("date", lambda day: (day * 80 - 2000 + day % 2 * 78).cast(pl.Date)),
        (
            "seen",
            lambda day: pl.when(pl.int_range(pl.len()) % 50 > 0).then(day + 20_000).otherwise(-25_567).cast(pl.Date),
        ),
    ],
    ids=["digits", "quarters", "index", "decades", "placeholders"],
)
def test_times_are_found_in_other_forms(name, change):
    rows = days().sample(fraction=1, shuffle=True, seed=0)
    times = change(pl.col("day").dt.epoch("d") - pl.col("day").dt.epoch("d").min())
    assert split_of(rows.select("usage", "left", times.alias(name))) == ("time", name, None)


def test_a_few_periods_are_enough_to_split_by(tmp_path):
    found = stored(tmp_path, days(count=8, each=250))
    assert [found[name].height for name in ("train", "validation", "test")] == [1500, 250, 250]


def test_the_group_is_found_whatever_its_case():
    assert split_of(both(), time="DAY", group="Customer") == ("time", "day", "customer")


def test_days_that_other_inputs_also_name_are_still_times():
    rows = days(count=200, each=12)
    weather = np.random.default_rng(1).integers(0, 20, (2, 200)).repeat(12, axis=1)
    assert split_of(rows.with_columns(heat=weather[0], wind=weather[1])) == ("time", "day", None)
    assert split_of(rows.with_columns(batch_id=pl.col("day").dt.epoch("d") * 7 % 1009)) == ("time", "day", None)
