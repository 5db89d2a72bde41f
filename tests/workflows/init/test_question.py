import numpy as np
import polars as pl
import pytest

from tests.shop import shop
from widedeep.core.errors import InputError
from widedeep.data.ingest import ingest
from widedeep.workflows.init.output import summary
from widedeep.workflows.init.roles import role_settings
from widedeep.workflows.init.start import plan_files

ORDERS, CUSTOMERS, TICKETS = shop(400, 360, hazards=(1 / 80, 1 / 900))  # where the plan matters very much


def planned(root, orders=ORDERS, tables=None, keep=(), **asked):
    (folder := root / "data/raw").mkdir(parents=True)
    for name, table in ({"orders": orders} | (tables or {})).items():
        table.write_csv(folder / f"{name}.csv")
    asked = {"entity": "customer", "time": "ordered_at", "predict": "count(*) = 0", "horizon": "30d"} | asked
    overrides = role_settings(**asked)
    joins = [str(folder / f"{name}.csv") for name in tables or ()]
    return plan_files(root, [str(folder / "orders.csv")], [], overrides, ["orders_*_*"], "quick", joins, keep)[0]


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("churn"), np.random.default_rng(0)
    customers = CUSTOMERS.with_columns(age=random.integers(18, 80, 400), town=random.choice(list("ABCDEFGH"), 400))
    plan = planned(root, tables={"customers": customers})
    splits = ingest(plan.config.data, root, root / "splits")
    return plan, pl.concat(splits.scan(name).collect() for name in splits.names)


def test_columns_that_were_filled_in_later_are_left_out_and_lasting_traits_are_not(churn):
    inputs = churn[0].config.inputs()
    assert churn[0].config.data.suspects.keys() - inputs.keys() == {"last_order", "status", "orders", "spent"}
    assert {"plan", "age", "town"} <= inputs.keys()


def test_neither_the_entity_nor_any_date_is_an_input_but_a_joined_dates_age_is(churn):
    plan, rows = churn
    assert not {"customer", "ordered_at", "joined"} & plan.config.inputs().keys()
    rows = rows.join(CUSTOMERS.select("customer", day=pl.col("joined").dt.epoch("d")), on="customer")
    np.testing.assert_allclose(rows["days_since_joined"], rows["ordered_at"] / 86_400 - rows["day"])


def test_init_shows_the_examples_that_ingest_makes_and_their_rate_over_time(churn):
    plan, rows = churn
    cutoffs, text = rows["ordered_at"].unique().sort(), summary(plan)
    assert f"{rows.height:,}, of {rows['customer'].n_unique()} values of 'customer' at {len(cutoffs)} cut-offs" in text
    first = rows.filter(pl.col("ordered_at") <= cutoffs[(len(cutoffs) - 1) // 6])
    assert f"Label rate  {(first['outcome'] == 'true').mean():.1%} from 2025-0" in text


def test_columns_may_be_spelt_loosely_and_hold_flags_numbered_ids_and_plain_numbers_as_times(tmp_path):
    week = (pl.col("ordered_at").dt.ordinal_day() // 7).alias("Week No")
    orders = ORDERS.select("customer", week, (pl.col("amount") > 60).alias("Is Big"), status_id=pl.col("amount") // 40)
    asked = {"time": "week no", "horizon": "4", "predict": 'bool_or("is big") AND max(STATUS_ID) > 1'}
    data = planned(tmp_path, orders.cast({"status_id": int}), **asked).config.data
    rows = ingest(data, tmp_path, tmp_path / "splits").scan("test").collect()
    at = rows["Week No"].max()
    later = (
        orders.filter(pl.col("Week No") > at, pl.col("Week No") <= at + 4).group_by("customer").agg(pl.max("status_id"))
    )
    expected = {name: str(most > 1).lower() for name, most in later.rows()}
    assert dict(rows.filter(pl.col("Week No") == at).select("customer", "outcome").rows()).items() <= expected.items()
    assert at == 47


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"predict": "sum(amont)"}, "no column 'amont'. Did you mean 'amount'"),
        ({"predict": "count(*) < 0"}, "is false for every 'customer' at every cut-off"),
        ({"predict": "max(amount) FILTER (WHERE amount < 0)"}, "has an answer for only 0 pairs"),
        ({"horizon": "2y"}, "The horizon, 2y, is longer than the log"),
        ({"horizon": "30"}, "has no unit"),
        ({"horizon": "soon"}, "'soon' is not a period"),
        ({"entity": "custmer"}, "Did you mean 'customer'"),
        ({"time": "channel"}, "which is no time"),
        ({"tables": {"tickets": TICKETS.with_columns(pl.col("customer") + "x")}}, "No row has a match in tickets.csv"),
        (
            {"tables": {"people": CUSTOMERS.select(pl.col("customer") + "x", "plan")}},
            "No row has a match in people.csv",
        ),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(asked, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        planned(tmp_path, **asked)


def test_cancellations_whose_time_is_a_number_under_another_name_count_only_once_they_have_happened(tmp_path):
    orders = ORDERS.select("customer", week=pl.col("ordered_at").dt.ordinal_day() // 7)
    ended = CUSTOMERS.filter(status="closed").select("customer", end_week=pl.col("last_order").dt.ordinal_day() // 7)
    data = planned(tmp_path, orders, {"ended": ended}, time="week", horizon="4").config.data
    assert (data.joins, data.aggregates[-1].table_time) == ([], "end_week")


def test_seconds_since_1970_are_dates_whatever_their_name_if_the_horizon_has_a_unit(tmp_path):
    plan = planned(tmp_path, ORDERS.select("customer", placed=pl.col("ordered_at").dt.epoch("s")), time="placed")
    assert "to 2025-11-25" in summary(plan)
