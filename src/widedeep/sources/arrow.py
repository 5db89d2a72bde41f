"""Arrow tables and Parquet files as Polars frames, with the types that Polars lacks turned into plain ones."""

import json
from typing import Any

import polars as pl
import pyarrow as pa


def open_parquet(source: Any, **options: Any) -> Any:
    from pyarrow import parquet

    # Spark's INT96 times would be read as nanoseconds, which wrap outside the years 1677 to 2262.
    return parquet.ParquetFile(source, coerce_int96_timestamp_unit="us", **options)


def from_arrow(table: pa.Table | pa.RecordBatch) -> pl.DataFrame:
    """The same columns, with UUIDs and 256-bit decimals as text, and times at a fixed offset in UTC."""
    for place, field in enumerate(table.schema):
        if field.type == pa.uuid():
            texts = [cell and str(cell) for cell in table[place].to_pylist()]
            table = table.set_column(place, field.name, pa.array(texts, pa.string()))
        elif (plain := _plain_type(field.type)) != field.type:
            table = table.set_column(place, field.name, table[place].cast(plain))
    return without_extensions(pl.DataFrame(table))


def without_extensions(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with pandas' periods as their text, such as 2024-01, and other extension types as they are stored."""
    if not any(isinstance(dtype, pl.Extension) for dtype in frame.dtypes):
        return frame
    return pl.DataFrame([_plain_column(column) for column in frame.iter_columns()])


def _plain_column(column: pl.Series) -> pl.Series:
    if not isinstance(dtype := column.dtype, pl.Extension):
        return column
    if dtype.ext_name() != "pandas.period":
        return column.ext.storage()
    import pandas as pd

    ordinals, frequency = column.ext.storage(), json.loads(dtype.ext_metadata() or "")["freq"]
    periods = pd.PeriodIndex.from_ordinals(ordinals.fill_null(0).to_numpy(), freq=frequency)
    return pl.Series(column.name, periods.astype(str).tolist(), pl.String).set(ordinals.is_null(), None)


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_decimal256(kind):
        return pa.string()
    if pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-")):
        return pa.timestamp(kind.unit, "UTC")
    if pa.types.is_map(kind):
        return pa.map_(_plain_type(kind.key_type), _plain_type(kind.item_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain_type(field.type)) for field in kind])
    if hasattr(kind, "value_type") and (items := _plain_type(kind.value_type)) != kind.value_type:
        return items if pa.types.is_dictionary(kind) else pa.large_list(items)
    return kind
