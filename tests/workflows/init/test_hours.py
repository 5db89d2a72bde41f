from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from widedeep.core.errors import InputError
from widedeep.data.ingest import ingest_frames
from widedeep.data.values.parse import canonical_frame
from widedeep.serving.inputs import canonical_inputs
from widedeep.workflows.init.plan import make_plan
from widedeep.workflows.init.roles import role_settings
from widedeep.workflows.init.sample import sample_frames

TIMES = [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=hour) for hour in range(1, 24 * 20 + 1)]
SPELLINGS = {
    "number": lambda time: (f"{time:%Y-%m-%d}", time.hour),
    "clock": lambda time: (f"{time:%d/%m/%Y}", f"{time:%H:%M}"),
    "ending": lambda time: (f"{time - timedelta(hours=1):%Y-%m-%d}", time.hour or 24),
}


def planned(rows, time):
    return make_plan(sample_frames([rows]), role_settings("y", time=time)).config


def table(spelling):
    rows = pl.DataFrame(list(map(SPELLINGS[spelling], TIMES)), ["day", "hr"], orient="row")
    return rows.with_columns(y=pl.int_range(pl.len()) * 37 % 101 / 4)


@pytest.mark.parametrize(("spelling", "time"), [("number", "day,hr"), ("clock", ["day", "HR"]), ("ending", "day,hr")])
def test_a_day_and_an_hour_are_one_time(tmp_path, spelling, time):
    rows, expected = table(spelling), [time.timestamp() for time in TIMES]
    config = planned(rows, time)
    splits = ingest_frames(config.data, tmp_path / "splits", [rows])
    assert pl.concat(splits.scan(split) for split in splits.names).collect()["day"].to_list() == expected
    assert "hr" in config.required_types
    parsed = canonical_inputs(rows, config.request_types(), [])
    assert parsed["day"].to_list() == expected
    assert canonical_frame(parsed, config.request_types()).equals(parsed)


def test_a_second_column_that_holds_no_hours_is_refused():
    with pytest.raises(InputError, match="in 'hr' hours from 0 to 24"):
        planned(table("number").with_columns(pl.col("hr") * 100), "day,hr")


def test_a_gap_keeps_the_rows_before_each_held_out_split_for_the_refit(tmp_path):
    rows = table("number")
    data = planned(rows, "day,hr").data
    split = data.split.model_copy(update={"gap": "6h", "validation": 0.1, "test": 0.05})
    splits = ingest_frames(data.model_copy(update={"split": split}), tmp_path / "splits", [rows])
    times = {name: splits.scan(name).collect()["day"] for name in splits.names}
    assert {name: len(own) for name, own in times.items()} == {"train": 398, "validation": 48, "test": 24, "spare": 10}
    assert times["test"].min() - times["validation"].max() == times["validation"].min() - times["train"].max() == 21_600
    assert splits.for_refit().rows("train") == rows.height
