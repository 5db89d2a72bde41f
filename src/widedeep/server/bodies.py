"""The bodies that MLflow's /invocations takes, as frames that have lost nothing.

They never pass through pandas, which would round a long id beside a null, and read the country NA as missing.
"""

from collections.abc import Mapping, Sequence
from email.message import Message
from typing import Any

import polars as pl

from widedeep.config.data import InputType
from widedeep.server.limits import MAX_ROWS, check_csv, check_json, check_limit
from widedeep.sources.arrow import from_arrow, open_parquet
from widedeep.sources.columns import check_names, find_columns
from widedeep.sources.formats.csv import plain_csv_batches
from widedeep.sources.formats.source import Request
from widedeep.sources.frames import from_values
from widedeep.sources.json_text import decode_json
from widedeep.sources.problems import shown
from widedeep.support.errors import InputError

_CSV_BLOCK_BYTES = 1 << 18
_JSON_FORMATS = ("dataframe_records", "dataframe_split", "instances", "inputs")
_CONTENT_TYPES = ("application/json", "text/csv", "application/vnd.apache.parquet")
_CHARSETS = ("utf-8", "utf8", "us-ascii", "utf-16", "iso-8859-1", "windows-1252", "gbk", "gb18030")

Columns = dict[str, Sequence[Any]]


class UnsupportedTypeError(InputError):
    pass


def read_body(body: bytes, content_type: str, inputs: Mapping[str, InputType]) -> pl.DataFrame:
    """A column for each of `inputs`, with the values as they were sent."""
    header = Message()
    header["content-type"] = content_type
    kind = header.get_content_type()
    if kind not in _CONTENT_TYPES:
        raise UnsupportedTypeError(f"The Content-Type is {shown(content_type)}. Send {' or '.join(_CONTENT_TYPES)}.")
    if kind == "application/vnd.apache.parquet":
        return _read_parquet(body, list(inputs))
    charset = header.get_content_charset() or "utf-8"
    if charset not in _CHARSETS:
        raise UnsupportedTypeError(f"The charset {shown(charset)} is unknown. Send UTF-8.")
    try:
        text = body.decode(charset).removeprefix("\ufeff")
    except ValueError:
        raise InputError(f"The body is not {charset} text. Send UTF-8, or name the charset in Content-Type.") from None
    if kind == "text/csv":
        return _read_csv(text, inputs)
    columns = _read_json(text, inputs)
    return pl.DataFrame([from_values(name, columns[name]) for name in inputs])


def _check_rows(count: int) -> None:
    check_limit(count, MAX_ROWS, "rows")


def _read_json(text: str, inputs: Mapping[str, InputType]) -> Columns:
    check_json(text)
    try:
        content = decode_json(text)
    except ValueError as error:
        raise InputError(f"The body is not valid JSON: {error}.") from None
    formats = [key for key in _JSON_FORMATS if key in content] if isinstance(content, dict) else []
    if len(formats) != 1:
        raise InputError(f"The body must be a JSON object with exactly one of the keys {', '.join(_JSON_FORMATS)}.")
    key, names = formats[0], list(inputs)
    given = content[key]
    if key == "dataframe_split":
        return _from_split(given, names)
    if key != "dataframe_records" and isinstance(given, dict):
        return _from_columns(given, inputs)
    if not isinstance(given, list):
        raise InputError(f"{key} is {shown(given)}. Give a list with an object for each row.")
    if key != "dataframe_records" and len(names) == 1 and not any(isinstance(item, dict) for item in given):
        return {names[0]: given}
    return _from_records(given, names)


def _from_records(records: list[Any], names: list[str]) -> Columns:
    try:
        return {name: [record[name] for record in records] for name in names}
    except (KeyError, TypeError):
        pass
    # Every row must have every field. Else a row would be refused alone, yet scored beside others.
    rows, places_by_keys = [], {}
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise InputError(f"row {number} is {shown(record)}. Give an object with a field for each input.")
        if (keys := tuple(record)) not in places_by_keys:
            places_by_keys[keys] = _places(keys, names, f"row {number}", " Send null for a missing value.")
        values = list(record.values())
        rows.append([values[places_by_keys[keys][name]] for name in names])
    return _from_rows(names, rows, names)


def _from_split(split: Any, names: list[str]) -> Columns:
    header, rows = (split.get("columns"), split.get("data")) if isinstance(split, dict) else (None, None)
    if not (isinstance(header, list) and isinstance(rows, list)):
        raise InputError("dataframe_split must be an object with two lists: the `columns`, and the rows as `data`.")
    return _from_rows([str(name) for name in header], rows, names)


def _from_rows(header: list[str], rows: list[Any], names: list[str]) -> Columns:
    _check_rows(len(rows))
    places = _places(header, names, "The request")
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list):
            raise InputError(f"row {number} is {shown(row)}. Give a list with a value for each column.")
        if len(row) != len(header):
            raise InputError(f"row {number} has {len(row)} values for {len(header)} columns. Give one for each.")
    return {name: [row[place] for row in rows] for name, place in places.items()}


def _from_columns(given: dict[str, Any], inputs: Mapping[str, InputType]) -> Columns:
    """A list of values for each input; or, as MLflow allows, the values of a single row."""
    values = list(given.values())
    columns = {name: values[place] for name, place in _places(list(given), list(inputs), "The request").items()}
    if not any(isinstance(value, list) for name, value in columns.items() if not inputs[name].is_list) and not all(
        isinstance(value, list) for value in columns.values()
    ):
        return {name: [value] for name, value in columns.items()}
    first = next(name for name, value in columns.items() if isinstance(value, list))
    for name, value in columns.items():
        if not isinstance(value, list) or len(value) != len(columns[first]):
            raise InputError(f"column {name!r} must be a list of {len(columns[first])} values, as {first!r} is.")
    return columns


def _read_csv(text: str, inputs: Mapping[str, InputType]) -> pl.DataFrame:
    check_csv(text)
    frames, rows = [], 0
    for batch in plain_csv_batches(text, Request("The request", inputs, block_bytes=_CSV_BLOCK_BYTES)):
        batch.refuse()
        _check_rows(rows := rows + batch.frame.height)
        frames.append(batch.frame)
    return pl.concat(frames)


def _read_parquet(body: bytes, names: list[str]) -> pl.DataFrame:
    import pyarrow as pa

    from widedeep.server.parquet_bodies import check_parquet

    try:
        file = open_parquet(pa.BufferReader(body))
        header = file.schema_arrow.names
        stored = {name: header[place] for name, place in _places(header, names, "The request").items()}
        check_parquet(body, file.metadata, list(stored.values()))
        batches = list(file.iter_batches(columns=list(stored.values())))
        frame = from_arrow(pa.Table.from_batches(batches) if batches else file.schema_arrow.empty_table())
    except (pa.ArrowException, OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"The body is not a whole Parquet file ({str(error).splitlines()[0]}).") from None
    return pl.DataFrame([frame[stored[name]].alias(name) for name in names])


def _places(header: Sequence[str], names: list[str], place: str, advice: str = "") -> dict[str, int]:
    check_names(header, place)
    try:
        return find_columns(header, names, place)
    except InputError as error:
        raise InputError(f"{error}{advice}") from None
