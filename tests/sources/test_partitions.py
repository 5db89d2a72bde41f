import json

import polars as pl
import pytest

from widedeep.config.data import DataConfig
from widedeep.sources.ingest import ingest
from widedeep.sources.paths import resolve_files
from widedeep.support.errors import InputError

ROWS = pl.DataFrame({"region": ["north", "São Paulo/SP", None] * 20, "year": [2023, 2024] * 30, "y": range(60)})


def write_as_spark(folder):
    """Its names, its files beside the data, and a part with no rows."""
    names = {"north": "north", "São Paulo/SP": "São Paulo%2FSP", None: "__HIVE_DEFAULT_PARTITION__"}
    for (region, year), rows in ROWS.group_by("region", "year"):
        part = folder / f"region={names[region]}/year={year}/part-00000-c000.snappy.parquet"
        rows.select("y").write_parquet(part, mkdir=True)
        rows.select("y").clear().write_parquet(part.with_name("part-00001-c000.snappy.parquet"))
        part.with_name(f".{part.name}.crc").write_bytes(b"crc\0")
    for name in ("_SUCCESS", "_metadata", "_common_metadata", "_committed_123"):
        (folder / name).write_bytes(b"PAR1\0")


WRITERS = {
    "pandas": lambda folder: ROWS.to_pandas().to_parquet(folder, partition_cols=["region", "year"]),
    "polars": lambda folder: ROWS.write_parquet(folder, partition_by=["region", "year"]),
    "spark": write_as_spark,
}


@pytest.mark.parametrize("pattern", ["table", "table/**"])
@pytest.mark.parametrize("writer", WRITERS)
def test_folder_names_are_columns(tmp_path, writer, pattern):
    WRITERS[writer](tmp_path / "table")
    types, split = {"region": "text", "year": "integer"}, {"validation": 0, "test": 0}
    config = DataConfig(files=pattern, types=types, label="y", task="regression", split=split)
    assert ingest(config, tmp_path, tmp_path / "out").scan("train").sort("y").collect().rows() == ROWS.rows()


def commit(table, version, *actions):
    (table / "_delta_log").mkdir(exist_ok=True)
    (table / f"_delta_log/{version:020}.json").write_text("".join(json.dumps(action) + "\n" for action in actions))


@pytest.mark.parametrize("pattern", [".", "**", "*.parquet"])
def test_a_delta_table_is_its_latest_version(tmp_path, pattern):
    for name in ("old", "new one", "kept", "uncommitted"):
        ROWS.write_parquet(tmp_path / f"{name}.parquet")
    commit(tmp_path, 0, {"add": {"path": "old.parquet"}}, {"add": {"path": "kept.parquet"}})
    commit(tmp_path, 1, {"remove": {"path": "old.parquet"}}, {"add": {"path": "new%20one.parquet"}})
    assert [path.stem for path in resolve_files([pattern], tmp_path)] == ["kept", "new one"]

    (tmp_path / f"_delta_log/{0:020}.json").unlink()
    with pytest.raises(InputError, match="version 0 is missing"):
        resolve_files([pattern], tmp_path)
    checkpoint = pl.DataFrame({"add": [{"path": "old.parquet"}, {"path": "kept.parquet"}, None]})
    checkpoint.write_parquet(tmp_path / f"_delta_log/{0:020}.checkpoint.parquet")
    assert [path.stem for path in resolve_files([pattern], tmp_path)] == ["kept", "new one"]

    commit(tmp_path, 2, {"add": {"path": "kept.parquet", "deletionVector": {"cardinality": 3}}})
    with pytest.raises(InputError, match="deletion vectors"):
        resolve_files([pattern], tmp_path)
