"""A forecast's inputs, with the settings that `init` chooses. No model is trained."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from widedeep.core.errors import InputError
from widedeep.data.examples import examples_of
from widedeep.data.forecast.lookup import forecast_lookup
from widedeep.data.ingest import ingest_frames
from widedeep.data.lookups.tables import Tables
from widedeep.data.values.parse import canonical_frame
from widedeep.workflows.init.plan import make_plan
from widedeep.workflows.init.roles import role_settings
from widedeep.workflows.init.sample import sample_frames

START = date(2024, 1, 1)  # a Monday


def sales(days=150, shops=(("a", 1e-3), ("b", 1e6)), kept=0.9):
    random = np.random.default_rng(0)
    rows = [
        (shop, START + timedelta(day), size * random.uniform(1, 3))
        for day in range(days)
        for shop, size in shops
        if day in (0, days - 1) or random.random() < kept
    ]
    return pl.DataFrame(rows, ["shop", "day", "y"], orient="row")


def planned(rows, horizon="3d", entity="shop", time="day", task=None):
    roles = role_settings("y", task=task, time=time, entity=entity, horizon=horizon)
    return make_plan(sample_frames([rows]), roles).config


def tables_of(rows, folder, config=None, **options):
    data = (config or planned(rows, **options)).data
    return Tables(data, ingest_frames(data, folder / "splits", [rows]).folder)


def inputs(tables, rows):
    return tables.complete(canonical_frame(rows, tables.config.key_types))


def coming(tables, time="day"):
    rows = examples_of(tables.config).to_predict(tables, None)
    return forecast_lookup(tables).grid.readable(rows[time]).unique(maintain_order=True).to_list()


def test_lags_and_windows_match_a_naive_count_despite_gaps_and_sizes(tmp_path):
    tables = tables_of(rows := sales(), tmp_path)
    found, own = inputs(tables, rows), tables.config.forecast
    labels = {(shop, day): y for shop, day, y in rows.iter_rows()}
    for (shop, day, _), got in zip(rows.iter_rows(), found.iter_rows(named=True), strict=True):

        def past(*ages, shop=shop, day=day):
            return [labels[key] for age in ages if (key := (shop, day - timedelta(age))) in labels]

        month = past(*range(3, 31))
        level = max(np.mean(month), own.level.floor) if month else own.level.usual
        figures = {
            "y_7d_ago": past(7),
            "y_4d_ago": past(4),
            "y_latest": past(*range(3, 150))[:1],
            "y_mean_7d": past(*range(3, 10)),
            "y_mean_every_7d": past(7, 14, 21, 28),
            "y_max_every_7d": sorted(past(7, 14, 21, 28))[-1:],
        }
        expected = {name: np.mean(values) / level if values else None for name, values in figures.items()}
        expected |= {"y_level": level}
        assert {name: got[name] for name in expected} == pytest.approx(expected)


def test_no_label_within_the_horizon_changes_an_input(tmp_path):
    config, day = planned(rows := sales(kept=1)), START + timedelta(100)
    is_unknown = pl.col("day") > day - timedelta(3)
    changed = rows.with_columns(y=pl.when(is_unknown).then(pl.col("y") * 5).otherwise("y"))
    asked = rows.filter(pl.col("day").is_between(day, day + timedelta(1)))
    before = inputs(tables_of(rows, tmp_path, config), asked)
    for name, other in (("changed", changed), ("deleted", rows.filter(~is_unknown | (pl.col("day") > day)))):
        after = inputs(tables_of(other, tmp_path / name, config), asked)
        assert_frame_equal(after.head(2), before.head(2), check_exact=True)
        assert not after.tail(2).equals(before.tail(2))


@pytest.mark.parametrize("horizon", ["3mo", "90d", "3"])
def test_months_are_steps_whatever_their_length(tmp_path, horizon):
    ends = pl.date_range(date(2015, 1, 1), date(2020, 11, 1), "1mo", eager=True).dt.month_end()
    rows = pl.DataFrame({"day": ends, "y": np.arange(len(ends)) + 1.0})
    tables = tables_of(rows, tmp_path, horizon=horizon, entity=None)
    found = inputs(tables, rows).tail(40)
    assert tables.config.forecast.horizon == "3mo"
    assert np.allclose(found["y_1y_ago"] * found["y_level"], rows["y"].tail(40) - 12)
    assert np.allclose(found["y_latest"] * found["y_level"], rows["y"].tail(40) - 3)
    assert coming(tables) == [datetime(2020, 12, 31), datetime(2021, 1, 31), datetime(2021, 2, 28)]


def test_a_lag_keeps_the_hour_on_the_wall_when_the_clock_changes(tmp_path):
    times = pl.datetime_range(date(2024, 3, 1), date(2024, 11, 20), "1h", time_zone="Europe/Berlin", eager=True)
    rows = pl.DataFrame({"day": times, "y": times.dt.hour() + 1.0})
    found = inputs(tables_of(rows, tmp_path, horizon="1d", entity=None), rows)
    for name in ("y_1d_ago", "y_7d_ago"):
        errors = (found[name] * found["y_level"] - rows["y"]).slice(168)
        assert errors.abs().max() < 1e-9
        assert errors.null_count() == 1  # the hour that spring skips


def test_rows_without_a_label_are_the_future_and_those_beyond_the_horizon_are_refused(tmp_path):
    rows = sales(kept=1).with_columns(y=pl.when(pl.col("day") < START + timedelta(140)).then("y"))
    tables = tables_of(rows, tmp_path)
    assert coming(tables) == [datetime(2024, 5, day) for day in (20, 21, 22)]
    assert not inputs(tables, rows.filter(pl.col("day") == date(2024, 5, 22)))["y_latest"].has_nulls()
    with pytest.raises(InputError, match=r"is 2024-05-29, but the labels end at 2024-05-19, .* forecasts 3d ahead"):
        inputs(tables, rows)


def test_a_series_that_is_new_or_behind_the_others_gets_a_warning(tmp_path):
    tables = tables_of(sales(kept=1).head(-1), tmp_path)  # b lacks the last day, 29 May

    def cautions(shop, day):
        rows = inputs(tables, pl.DataFrame({"shop": shop, "day": day}))
        return " ".join(examples_of(tables.config).cautions(tables, rows))

    assert cautions("a", "2024-06-01") == cautions("b", "2024-05-31") == ""
    assert "end before the others" in cautions("b", "2024-06-01")
    assert "without any labels" in cautions("c", "2024-06-01")


def test_a_weekend_without_rows_is_no_part_of_the_horizon(tmp_path):
    rows = sales(days=152, kept=1).filter(pl.col("day").dt.weekday() < 6)  # to Friday, 31 May
    tables = tables_of(rows, tmp_path, horizon="1d")
    assert coming(tables) == [datetime(2024, 6, 3)]
    with pytest.raises(InputError, match="labels end at 2024-05-31"):
        inputs(tables, pl.DataFrame({"shop": "a", "day": "2024-06-04"}))


def test_later_labelled_rows_are_the_past_of_those_after_them(tmp_path):
    config, is_old = planned(rows := sales()), pl.col("day") < START + timedelta(110)
    later = canonical_frame(rows.filter(~is_old), config.data.key_types).with_columns(rows.filter(~is_old)["y"])
    scored = examples_of(config.data).scored(tables_of(rows.filter(is_old), tmp_path, config), [later])
    assert_frame_equal(pl.concat(scored), tables_of(rows, tmp_path / "whole", config).complete(later))


def test_the_seasonal_naive_rule_takes_the_newest_known_label_of_the_same_weekday(tmp_path):
    rows = sales(kept=1, shops=[("a", 1)]).with_columns(y=pl.int_range(pl.len()) + 1.0)
    tables = tables_of(rows, tmp_path, horizon="10d")
    naive = forecast_lookup(tables).seasonal_naive(canonical_frame(rows, tables.config.key_types))
    assert naive[10:16].tolist() == [1, 2, 3, 4, 1, 2]  # the newest label stands in until two weeks have passed
    assert naive[14:].tolist() == list(range(1, 137))


def test_sparse_counts_get_the_mean_and_a_level_of_at_least_one(tmp_path):
    rows = sales().with_columns(y=(pl.int_range(pl.len()) % 9 == 0) * (pl.col("shop") == "a").cast(int) * 2)
    tables = tables_of(rows, tmp_path)
    assert tables.config.task == "regression"
    found = inputs(tables, rows.tail(2))
    assert found["y_level"].to_list() == [2, 2]
    assert found["y_since_nonzero"].is_null().to_list() == [False, True]


def test_numbers_can_count_the_steps_and_two_columns_can_name_a_series(tmp_path):
    pairs = [(shop, item, year, year - 1949.0) for shop in "ab" for item in "xy" for year in range(1950, 2000)]
    rows = pl.DataFrame(pairs, ["shop", "item", "year", "y"], orient="row")
    with pytest.raises(InputError, match=r"50% of the rows repeat .* --entity shop,item"):
        planned(rows, "2", time="year")
    found = inputs(tables_of(rows, tmp_path, horizon="2", entity="shop,item", time="year"), rows.tail(1))
    assert (found["y_3_ago"] * found["y_level"]).to_list() == pytest.approx([47])


def test_the_hour_beside_a_day_is_found():
    rows = sales(40, [(hour, 1) for hour in range(24)]).rename({"shop": "hr"})
    data = planned(rows, "1d", entity=None).data
    assert (data.types["day"].hour, data.forecast.step, data.forecast.season) == ("hr", "1h", "7d")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"entity": None}, "repeat another's 'day'.* --entity shop"),
        ({}, {"horizon": "60d"}, "span 150d, too short .* 60d ahead"),
        ({}, {"horizon": "soon"}, "'soon' is not a period"),
        ({}, {"entity": "store"}, "no column 'store'"),
        ({}, {"task": "multiclass"}, "is of a number"),
        ({"y": pl.col("shop")}, {}, "is of a number, and 'y' holds text"),
        ({"day": pl.from_epoch(1_700_000_000 + pl.int_range(pl.len()) ** 3)}, {}, "regular steps"),
    ],
)
def test_what_is_no_series_is_refused_with_the_cause(change, options, message):
    with pytest.raises(InputError, match=message):
        planned(sales().with_columns(**change), **options)
