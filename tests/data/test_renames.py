import json

import numpy as np
import polars as pl
import pytest

from tests import kit
from widedeep.core.errors import InputError
from widedeep.data.ingest import ingest, ingest_frames
from widedeep.features.folds.base import draws_of

NEW = {"age": "years", "bought": "purchased"}  # `age` is the first input by name, and `years` the last
ROWS = kit.examples(600).drop("tier", "spend")
WRITERS = {"csv": "write_csv", "parquet": "write_parquet", "jsonl": "write_ndjson"}


def data(names=None, **changes):
    names = names or {}
    types = {names.get(name, name): kind for name, kind in kit.settings()["data"]["types"].items()}
    own = {"files": "raw", "types": types, "label": names.get("bought", "bought"), "split": {}}
    own |= {"earlier_names": {new: old for old, new in names.items()}}
    return kit.config().data.model_validate(own | changes)


def ingested(folder, config, *tables, kind="csv"):
    (folder / "raw").mkdir(parents=True, exist_ok=True)
    for number, table in enumerate(tables):
        getattr(table, WRITERS[kind])(folder / "raw" / f"{number}.{kind}")
    return ingest(config, folder, folder / "splits", cache=folder / "cache")


def rows_of(splits, names=None):
    return [splits.scan(split).collect().rename(names or {}).to_dicts() for split in splits.names]


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("setting", [data(NEW), data(earlier_names={"years": "age", "purchased": "bought"})])
def test_old_and_new_files_give_the_same_splits_whichever_name_the_settings_use(kind, setting, tmp_path):
    before = ingested(tmp_path / "before", data(), ROWS)
    after = ingested(tmp_path / "after", setting, ROWS[:300], ROWS[300:].rename(NEW), kind=kind)
    assert rows_of(after) == rows_of(before, NEW if "years" in setting.types else None)


def test_rows_stay_in_their_folds():
    assert np.array_equal(draws_of(ROWS, data()), draws_of(ROWS.rename(NEW), data(NEW)))


@pytest.mark.parametrize("split", [{"column": "id"}, {"by": "time", "column": "id"}, {"by": "group", "column": "id"}])
def test_a_key_a_time_or_a_group_may_be_renamed(split, tmp_path):
    before = ingested(tmp_path / "before", data(split=split), ROWS)
    setting = data(split=split | {"column": "no"}, earlier_names={"no": "id"})
    after = ingested(tmp_path / "after", setting, ROWS[:300], ROWS[300:].rename({"id": "no"}))
    assert [after.rows(name) for name in after.names] == [before.rows(name) for name in before.names]
    assert after.scan("test").collect()["no"].equals(before.scan("test").collect()["id"])


@pytest.mark.parametrize("earlier", [{"c": ["a", "b"]}, {"b": "a", "c": "b"}, {"c": "b", "b": "a"}])
def test_a_column_may_be_renamed_twice(earlier):
    setting = data(earlier_names=earlier)
    assert (setting.other_names["b"], setting.first_name("c")) == (["a", "c"], "a")


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_may_have_both_names_unless_their_values_differ(kind, tmp_path):
    stacked = pl.concat([ROWS[:300], ROWS[300:].rename(NEW)], how="diagonal")
    copied = ROWS.with_columns(years=pl.col("age").cast(int))  # 30 beside 30.0
    expected = rows_of(ingest_frames(data(NEW), tmp_path / "frames", [stacked]))
    assert expected == rows_of(ingested(tmp_path / "plain", data(), ROWS), NEW)
    for name, table in (("stacked", stacked), ("copied", copied)):
        assert rows_of(ingested(tmp_path / name, data(NEW), table, kind=kind)) == expected
    with pytest.raises(InputError, match=r"'years' and 'age' are one column by data\.earlier_names, but a row has"):
        ingested(tmp_path, data(NEW), ROWS.with_columns(years=pl.col("age") + 1), kind=kind)


def test_a_side_tables_key_and_column_may_be_renamed(tmp_path):
    pl.DataFrame({"city": ["Oslo", "Lima"], "size": [1, 9]}).write_csv(tmp_path / "old.csv")
    pl.DataFrame({"town": ["Pune", "Graz"], "people": [7, 3]}).write_csv(tmp_path / "new.csv")
    join = {"files": ["old.csv", "new.csv"], "key": "town", "columns": ["people"]}
    setting = data(
        types={"people": "number"},
        joins=[join],
        earlier_names={"town": "city", "people": "size"},
        split={"column": "id"},
    )
    found = dict(ingested(tmp_path, setting, ROWS).scan("train").select("town", "people").collect().rows())
    assert found == {"Oslo": 1, "Lima": 9, "Pune": 7, "Graz": 3}


def test_two_columns_in_use_cannot_be_one():
    with pytest.raises(InputError, match="makes 'city' and 'plan' one column"):
        kit.config(data__earlier_names={"plan": "city"})


def test_a_new_column_is_named_once(tmp_path, capsys):
    ingested(tmp_path, data(), ROWS[:300], ROWS[300:].with_columns(coupon=1))
    assert "raw/1.csv has new columns, which are ignored: 'coupon'. " in capsys.readouterr().err
    ingested(tmp_path, data())
    assert "new columns" not in capsys.readouterr().err
    ingested(tmp_path, data(), ROWS[:300].with_columns(region=1))  # the first file is replaced
    assert "raw/0.csv has new columns, which are ignored: 'region'. " in capsys.readouterr().err


def test_an_input_that_is_dropped_is_not_new(tmp_path, capsys):
    ingested(tmp_path, data(), ROWS)
    ingested(tmp_path, data(types={"age": "number", "city": "text"}))
    assert "new columns" not in capsys.readouterr().err


def test_names_in_the_wrong_order_are_pointed_out(tmp_path, capsys):
    ingested(tmp_path, data(), ROWS)
    ingested(tmp_path, data(NEW))
    ingested(tmp_path, data(earlier_names={"years": "age"}))
    assert "oldest name" not in capsys.readouterr().err
    ingested(tmp_path, data(earlier_names={"age": "years"}))
    assert 'To keep them, write {"years": ["age"]}.' in " ".join(capsys.readouterr().err.split())


def test_one_of_several_targets_may_be_renamed_in_the_files(tmp_path):
    rows = kit.examples(600)
    targets = {"bought": {"classes": ["no", "yes"]}, "spend": {"task": "regression"}}
    before = ingested(tmp_path / "before", data(task="several", targets=targets), rows)
    setting = data(task="several", targets=targets, earlier_names={"amount": "spend"})
    after = ingested(tmp_path / "after", setting, rows[:300], rows[300:].rename({"spend": "amount"}))
    assert rows_of(after) == rows_of(before)


def test_the_error_about_a_vanished_column_offers_the_setting(tmp_path):
    with pytest.raises(InputError, match="no column 'age'") as refusal:
        ingested(tmp_path, data(), ROWS[:300], ROWS[300:].rename({"age": "Alter"}))
    offered = json.loads(str(refusal.value).partition("earlier_names: ")[2].removesuffix("."))
    assert offered == {"Alter": "age"}
    assert ingested(tmp_path, data(earlier_names=offered)).rows("train")
    with pytest.raises(InputError, match="no column 'age'") as refusal:
        ingested(tmp_path, data(), ROWS[:300].drop("age"))
    assert "earlier_names" not in str(refusal.value)  # as `id` isn't new
