"""`init --join` with tables that have several rows for a key."""

import numpy as np
import polars as pl
import pytest
import yaml

import widedeep
from widedeep.core.errors import InputError
from widedeep.data.examples import examples_of
from widedeep.data.ingest import ingest
from widedeep.data.lookups.tables import Tables
from widedeep.workflows.init.joins import SideFile
from widedeep.workflows.init.output import data_yaml
from widedeep.workflows.init.plan import make_plan
from widedeep.workflows.init.roles import role_settings
from widedeep.workflows.init.sample import sample_frames

RANDOM = np.random.default_rng(0)
START = np.datetime64("2026-01-01T00:00", "us")
PRODUCTS = pl.DataFrame({"sku": range(100, 160), "kind": RANDOM.choice(["toy", "tv", "men's"], 60)})
LINES = pl.DataFrame({"basket_id": RANDOM.integers(1000, size=3000), "sku": RANDOM.integers(100, 160, 3000)})
LINES = LINES.with_columns(price=RANDOM.uniform(1, 99, 3000).round(2), noise=RANDOM.normal(size=3000))


def moments(count, unit="m"):
    return START + RANDOM.integers(200 * {"m": 1440, "D": 1}[unit], size=count).astype(f"timedelta64[{unit}]")


def baskets_by(expression):
    """Baskets whose label is mostly whether that figure of their lines is above its median."""
    figures = LINES.join(PRODUCTS, on="sku").group_by("basket_id").agg(figure=expression).sort("basket_id")
    flips = np.random.default_rng(1).random(figures.height) < 0.15
    return figures.select("basket_id", fraud=(pl.col("figure") > pl.col("figure").median()) ^ pl.Series(flips))


@pytest.fixture
def planned(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def plan(rows, time=None, drop=(), keep=(), ahead=None, **tables):
        rows.write_csv("rows.csv")
        sides = []
        for name, table in tables.items():
            table.write_csv(f"{name}.csv")
            side = SideFile.find(f"{name}.csv", rows.columns[:-1], [], time)
            sides.append(SideFile(**vars(side) | {"place": f"{name}.csv"}))
        roles = role_settings(rows.columns[-1], time=time, **ahead or {})
        roles["data"]["files"] = "rows.csv"
        return make_plan(sample_frames([rows]), roles, drop, sides=sides, keep=keep)

    return plan


def test_the_telling_figures_are_kept_under_readable_names_and_ingest_computes_what_init_saw(planned, tmp_path):
    plan = planned(baskets_by(pl.col("price").max()), lines=LINES)
    (table,) = yaml.safe_load(data_yaml(plan))["aggregates"]
    assert table["inputs"]["lines_price_max"] == {"of": "max", "column": "price"}
    assert len(table["inputs"]) <= 6  # of 16
    splits = ingest(plan.config.data, tmp_path, tmp_path / "splits")
    stored = pl.concat(splits.scan(name).collect() for name in splits.names).sort(pl.col("basket_id").cast(int))
    seen = next(column.values for column in plan.columns if column.name == "lines_price_max")
    assert stored["lines_price_max"].equals(seen)
    assert seen.equals(LINES.group_by("basket_id").max().sort("basket_id")["price"])


def test_the_labels_of_held_out_rows_change_no_choice(planned, tmp_path):
    baskets = baskets_by(pl.col("price").sum())
    data = planned(baskets, lines=LINES).config.data
    training = ingest(data, tmp_path, tmp_path / "splits").scan("train").collect()["basket_id"].cast(int)
    other = baskets_by(pl.col("noise").max())["fraud"]
    changed = baskets.with_columns(baskets["fraud"].zip_with(baskets["basket_id"].is_in(training.implode()), other))
    assert planned(changed, lines=LINES).config.data.aggregates == data.aggregates


def test_a_word_among_a_tables_numbers_costs_only_that_column(planned):
    lines = LINES.with_columns(LINES["noise"].cast(pl.String).scatter(7, "void"))
    lines = lines.with_columns(LINES["price"].cast(pl.String).scatter([8, 9], ["?", "NA"]))
    plan = planned(baskets_by(pl.col("price").max()), lines=lines)
    (table,) = plan.config.data.aggregates
    assert "lines_price_max" in table.inputs
    assert "noise" not in table.types
    assert any("'noise' of lines.csv is left out, as it has 'void'" in warning for warning in plan.warnings)


def test_a_key_is_followed_to_a_lines_product(planned):
    plan = planned(baskets_by((pl.col("kind") == "men's").mean()), lines=LINES, products=PRODUCTS)
    (table,) = plan.config.data.aggregates
    assert [(join.files, join.key, join.columns) for join in table.joins] == [(["products.csv"], ["sku"], ["kind"])]
    assert table.inputs["lines_kind_men_s_share"].where == "kind = 'men''s'"


def test_lines_get_their_customer_and_time_from_their_order_and_a_bare_date_counts_from_the_next_day(planned):
    orders = pl.DataFrame({"basket_id": range(1000), "customer": RANDOM.integers(50, size=1000)})
    orders = orders.with_columns(placed=pl.Series(moments(1000, "D")).dt.date())
    rows = pl.DataFrame({"customer": RANDOM.integers(50, size=1500), "at": moments(1500)}).with_row_index()
    pairs = rows.join(LINES.join(orders, on="basket_id"), on="customer")
    age = pl.col("at") - pl.col("placed").cast(pl.Datetime)
    recent = pairs.filter(age.is_between(pl.duration(days=1), pl.duration(days=31), "left"))
    rows = rows.join(recent.group_by("index").agg(spend=pl.sum("price")), on="index", how="left").fill_null(0)
    plan = planned(rows.drop("index"), "at", lines=LINES, orders=orders)
    table = next(table for table in plan.config.data.aggregates if table.files == ["lines.csv"])
    assert (table.key, table.table_time, table.delay) == (["customer"], "placed", "1d")
    assert table.joins[0].columns == ["customer", "placed"]
    seen = next(column.values for column in plan.columns if column.name == "lines_price_sum_30d")
    np.testing.assert_allclose(seen, rows["spend"])


def test_a_column_that_gives_the_label_away_is_left_out_whole_unless_it_is_kept(planned):
    baskets = baskets_by(pl.col("price").max())
    lines = LINES.join(baskets, on="basket_id").with_columns(refund=pl.col("price") * pl.col("fraud")).drop("fraud")
    plan = planned(baskets, lines=lines)
    assert plan.config.data.aggregates[0].types.keys() & {"price", "refund"} == {"price"}
    assert "lines_refund" in plan.warnings[0]
    assert "refund" in planned(baskets, keep=["refund"], lines=lines).config.data.aggregates[0].types
    inputs = planned(baskets, drop=["refund", "*_max"], lines=lines).config.data.aggregates[0].inputs
    assert not any("refund" in name or name.endswith("max") for name in inputs)


def test_a_timed_table_is_refused_for_rows_without_times_until_its_time_is_dropped(planned):
    baskets, lines = baskets_by(pl.col("price").max()), LINES.with_columns(added=moments(3000))
    with pytest.raises(InputError, match=r"at different times in 'added'.*--time.*--drop added"):
        planned(baskets, lines=lines)
    assert planned(baskets, drop=["added"], lines=lines).config.data.aggregates[0].time is None


def test_what_is_filled_in_when_a_ticket_is_closed_is_not_known_when_it_is_opened(planned):
    rows = pl.DataFrame({"customer": RANDOM.integers(50, size=400), "at": moments(400), "y": RANDOM.random(400)})
    tickets = pl.DataFrame({"customer": RANDOM.integers(500, size=900), "opened": moments(900)})
    is_closed = pl.Series(RANDOM.random(900) < 0.7)
    tickets = tickets.with_columns(
        closed=pl.when(is_closed).then(pl.col("opened") + pl.duration(days=9)),
        status=pl.when(is_closed).then(pl.lit("solved")).otherwise(pl.lit("open")),
        urgency=RANDOM.integers(3, size=900),
    )
    plan = planned(rows, "at", keep=["tickets_*"], tickets=tickets)
    (table,) = plan.config.data.aggregates
    assert (table.table_time, list(table.types)) == ("opened", ["opened", "urgency"])
    assert "'status' of tickets.csv is left out" in plan.warnings[-1]


def test_a_key_that_matches_nothing_is_refused_with_an_example_from_each_side(planned):
    with pytest.raises(InputError, match=r"No row has a match in lines.csv.* basket_id '0'.* basket_id 'B\d+'"):
        planned(baskets_by(pl.len()), lines=LINES.with_columns(basket_id=pl.format("B{}", "basket_id")))


def test_a_few_repeats_of_a_key_are_a_mistake_and_no_reason_to_aggregate(planned):
    table = LINES.unique("basket_id")
    data = planned(baskets_by(pl.len()), lines=pl.concat([table, table.head(2)])).config.data
    assert (len(data.joins), data.aggregates) == (1, [])


def test_an_event_of_a_rows_own_instant_is_not_seen_and_a_table_without_times_is_warned_of(planned):
    rows = pl.DataFrame({"customer": RANDOM.integers(20, size=400), "at": moments(400), "y": RANDOM.random(400)})
    payments = rows.rename({"y": "paid"})
    plan = planned(rows, "at", keep=["*_last"], payments=payments)
    seen = next(column.values for column in plan.columns if column.name == "payments_paid_last")
    assert plan.config.data.joins == []
    assert seen.equals(rows.select(pl.col("y").shift().over("customer", order_by="at")).to_series())
    assert "payments.csv has no times" in planned(rows, "at", payments=payments.drop("at")).warnings[-1]


def test_fit_takes_a_frame_of_lines_and_a_new_basket_is_scored_from_newer_ones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    baskets, few = baskets_by(pl.col("price").max()), ["noise", "sku", "*_m[ei]*", "*_std"]
    settings = {"training.max_epochs": 5, "model.hidden_units": [8], "training.threads": 1}
    model = widedeep.fit(baskets, "fraud", join={"lines:basket_id": LINES}, drop=few, preset="quick", settings=settings)
    model.save("model")
    newer = pl.DataFrame({"basket_id": [5000, 5000, 5001], "sku": 100, "price": [2.0, 98.0, 30.0], "noise": 0.0})
    dear, cheap = widedeep.load("model", tables=[newer]).predict(pl.DataFrame({"basket_id": [5000, 5001]}))[
        "probability"
    ]
    assert model.classes[1] == "true"
    assert dear > 0.6 > 0.4 > cheap


WEEKS = pl.DataFrame({"customer": RANDOM.integers(20, size=400), "week": RANDOM.integers(99, size=400)})
WEEKS = WEEKS.with_columns(y=RANDOM.random(400))
TICKETS = pl.DataFrame({"customer": RANDOM.integers(20, size=300), "when": RANDOM.integers(99, size=300)})


@pytest.mark.parametrize("name", ["ticket_week", "Week No", "seconds", "milliseconds"])
def test_a_time_that_is_a_number_under_another_name_hides_later_entries(planned, name, tmp_path):
    rows, scale = WEEKS, {"seconds": 1, "milliseconds": 1000}.get(name)
    tickets = TICKETS.select("customer", **{name: "when", "closed_week": pl.col("when") + 3})
    if scale:
        rows = rows.with_columns(week=pl.from_epoch(1_700_000_000 + pl.col("week") * 604_800))
        tickets = tickets.with_columns((pl.exclude("customer") * 604_800 + 1_700_000_000) * scale)
    plan = planned(rows, "week", tickets=tickets, keep=["tickets_*"])
    assert not any("closed" in name for name in plan.config.data.types)
    splits = ingest(plan.config.data, tmp_path, tmp_path / "splits")
    stored = pl.concat(splits.scan(split).collect() for split in splits.names).sort("y")
    earlier = [TICKETS.filter(pl.col("when") < week, customer=key).height for key, week, _ in WEEKS.sort("y").rows()]
    assert stored["tickets_count"].to_list() == earlier


@pytest.mark.parametrize(("name", "scale", "time"), [("opened", 1, "week"), ("day", 7, "week"), ("week", 1, None)])
def test_a_column_that_may_be_a_tables_time_is_refused_until_it_is_kept(planned, name, scale, time):
    rows, tickets = WEEKS if time else WEEKS.drop("week"), TICKETS.select("customer", **{name: pl.col("when") * scale})
    with pytest.raises(InputError, match=f"'{name}' may tell when the rows of tickets.csv happened.*--keep {name}"):
        planned(rows, time, tickets=tickets)
    assert planned(rows, time, keep=[name], tickets=tickets).config.data.aggregates[0].time is None


def test_lines_that_repeat_their_baskets_time_are_part_of_it(planned):
    baskets = baskets_by(pl.col("price").max())
    baskets = baskets.select("basket_id", pl.Series("at", moments(baskets.height)), "fraud")
    plan = planned(baskets, "at", lines=LINES.join(baskets.drop("fraud"), on="basket_id"))
    seen = next(column.values for column in plan.columns if column.name == "lines_price_max")
    assert seen.equals(LINES.group_by("basket_id").max().sort("basket_id")["price"])


def test_a_forecast_sees_a_related_table_as_it_was_a_horizon_before_and_may_count_its_days_in_seconds(planned):
    day = 1_767_225_600 + 86_400 * np.arange(200)
    rows = pl.DataFrame({"shop": np.repeat(["a", "b"], 200), "sold": np.tile(day, 2), "y": RANDOM.random(400)})
    visits = pl.DataFrame({"shop": RANDOM.choice(["a", "b"], 500), "seen": moments(500)})
    plan = planned(rows, "sold", keep=["visits_count"], ahead={"entity": "shop", "horizon": "7d"}, visits=visits)
    seen = next(column.values for column in plan.columns if column.name == "visits_count")
    known = [visits.filter(pl.col("seen").dt.epoch("s") <= at - 7 * 86_400, shop=shop) for shop, at, _ in rows.rows()]
    assert seen.to_list() == [own.height for own in known]


def test_a_table_without_rows_is_refused(planned):
    with pytest.raises(InputError, match=r"lines\.csv has no rows"):
        planned(baskets_by(pl.len()), lines=LINES.clear())


def test_a_forecast_joins_a_daily_table_only_if_it_is_known_in_advance(planned, tmp_path):
    table = pl.DataFrame({"shop": np.repeat(["a", "b"], 107), "day": np.tile(range(107), 2), "x": RANDOM.random(214)})
    past = table.filter(pl.col("day") < 100)
    rows, ahead = past.select("shop", "day", y=RANDOM.random(200)), {"entity": "shop", "horizon": "7"}
    data = planned(rows, "day", ahead=ahead, visitors=past).config.data
    assert (data.joins, data.aggregates[0].delay) == ([], "7")
    for own, keep, cautions in ((table, [], 0), (past, ["x"], 1)):
        data = planned(rows, "day", keep=keep, ahead=ahead, prices=own).config.data
        tables, examples = Tables(data, ingest(data, tmp_path, tmp_path / f"{cautions}").folder), examples_of(data)
        assert data.joins[0].columns == ["x"]
        assert len(list(examples.cautions(tables, examples.to_predict(tables, None)))) == cautions


def test_one_event_for_some_keys_is_not_joined_to_earlier_rows_but_a_table_without_times_is(planned):
    ended = pl.DataFrame({"customer": range(10), "end_week": range(5, 99, 10), "fee": RANDOM.random(10)})
    data = planned(WEEKS, "week", ended=ended).config.data
    assert (data.joins, data.aggregates[0].table_time) == ([], "end_week")
    assert planned(WEEKS, "week", people=ended.drop("end_week")).config.data.joins[0].columns == ["fee"]
