import numpy as np
import polars as pl
import pytest

from tests import kit
from widedeep.core.config.input_type import InputType
from widedeep.core.errors import InputError
from widedeep.evaluation.segments import division
from widedeep.evaluation.segments.division import SegmentColumns
from widedeep.serving.folder import ModelFolder


@pytest.fixture(scope="module")
def model(finished_project):
    return ModelFolder(finished_project / "model")


def divided(model, *batches, named=None):
    columns = SegmentColumns(model, named)
    for batch in batches:
        columns.add(pl.DataFrame(batch))
    return {segment.name: segment.rows.tolist() for segment in columns}


def test_by_default_categories_go_by_value_and_numbers_by_quarter(model):
    rows = kit.examples(2000)
    found = divided(model, rows)
    assert found["city = 'Lima'"] == np.flatnonzero(rows["city"] == "Lima").tolist()
    assert found["age missing"] == rows["age"].is_null().arg_true().to_list()
    ages = [name for name in found if name.startswith("age")]
    a, b, c = (int(rows["age"].quantile(share, "lower")) for share in (0.25, 0.5, 0.75))
    assert ages == [f"age ≤ {a}", f"age in ({a}, {b}]", f"age in ({b}, {c}]", f"age > {c}", "age missing"]
    assert found[ages[1]] == rows["age"].is_between(a, b, "right").arg_true().to_list()
    assert len([name for name in found if name.startswith("plan with hash ")]) == 3  # the model doesn't list them
    assert "plan = 'pro'" in divided(model, rows, named=["plan"])
    assert divided(model, rows, named=[]) == {}


def test_rare_values_are_pooled_and_never_named(model):
    doctors = ["Ames"] * 40 + ["Rare"] * 29 + ["Rarer"] + [None] * 29
    found = divided(model, {"doctor": doctors}, named=["doctor"])
    assert found == {"doctor = 'Ames'": list(range(40)), "doctor other": list(range(40, 70))}


def test_numbers_are_quoted_only_if_they_are_like_counts(model):
    salaries = np.repeat([31_417.5, 44_903.0, 52_286.0, 61_771.0, 83_412.0], 40)  # of five people with many rows each
    assert list(divided(model, {"age": salaries})) == [
        "age ≤ 44900",
        "age in (44900, 52300]",
        "age in (52300, 62000]",
        "age > 62000",
    ]
    assert list(divided(model, {"age": [1.0, 2.0, 3.0] * 30})) == ["age = 1", "age = 2", "age = 3"]


def test_many_values_are_divided_only_if_the_column_is_named(model):
    rows = {"city": [f"town {n}" for n in range(60) for _ in range(30 + n)]}
    assert divided(model, rows) == {}
    found = divided(model, rows, named=["city"])
    assert (len(found), len(found["city other"])) == (51, sum(range(30, 40)))


@pytest.mark.parametrize(
    ("values", "names"),
    [
        ([str(hour) for hour in (9, 10, 17)] * 30, ["x = 9", "x = 10", "x = 17"]),
        (["0"] * 900 + [str(n + 0.123) for n in range(100)], ["x ≤ 0", "x > 0"]),
        (["500"] * 900 + [str(n) for n in range(100)], ["x ≤ 100", "x > 100"]),
        (
            [f"{1000.1234 + 10 * n:.4f}" for n in range(400)],
            ["x ≤ 2000", "x in (2000, 3000]", "x in (3000, 4000]", "x > 4000"],
        ),
        (["7"] * 100, []),
        ([None] * 100, []),
    ],
)
def test_numbers_in_a_column_without_a_type(model, values, names):
    assert list(divided(model, {"x": pl.Series(values, dtype=pl.String)}, named=["x"])) == names


def test_times_are_cut_at_whole_days_and_go_by_their_own_clock(model):
    columns = SegmentColumns(model, ["age"])
    columns.types["age"] = InputType(type="datetime", zone="Asia/Tokyo")
    columns.add(pl.DataFrame({"age": 1_704_067_200.0 + 3600 * np.arange(24 * 120)}))
    found = {segment.condition: segment.rows.tolist() for segment in columns}
    assert next(iter(found)) == "≤ 2024-01-30"
    assert found["in hour 9"] == list(range(0, 24 * 120, 24))  # the first row is at midnight UTC on a Monday
    assert found["on a Tuesday"][:24] == list(range(15, 39))


def test_values_that_begin_alike_are_segments_of_their_own(model):
    pages = [f"https://shop.example/{'x' * 60}/{page}" for page in "abc"]
    assert list(divided(model, {"page": pages * 30}, named=["page"])) == [f"page = {page!r}" for page in pages]


def test_rows_that_wait_on_disk_give_the_same_segments(model, monkeypatch):
    rows = kit.examples(1000)
    expected = divided(model, rows)
    monkeypatch.setattr(division, "_HELD_CELLS", 500)
    assert divided(model, *rows.iter_slices(70)) == expected


def test_rows_of_a_file_without_the_column_are_in_none_of_its_segments(model):
    found = divided(model, {"city": ["Oslo"] * 50}, {"sex": ["f"] * 30 + ["m"] * 30}, named=["sex"])
    assert found == {"sex = 'f'": list(range(50, 80)), "sex = 'm'": list(range(80, 110))}


def test_the_label_and_lists_are_refused():
    with pytest.raises(InputError, match=r"report\.segments: 'bought' is the label"):
        kit.config(report__segments=["bought"])
    with pytest.raises(InputError, match="'tags' holds lists"):
        kit.config(report__segments="tags", data__types__tags="text_list")
