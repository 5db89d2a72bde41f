"""From the bodies that MLflow's /invocations takes to a model's rows.

They never pass through pandas, which would round a long id beside a null, and read the country NA as missing.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from email.message import Message
from typing import Any

import polars as pl
import pyarrow as pa

from widedeep.core.config.input_type import InputType
from widedeep.core.errors import InputError
from widedeep.data.formats.csv import plain_csv_batches
from widedeep.data.formats.jsonl import decode_json
from widedeep.data.formats.source import Request
from widedeep.data.values.columns import OtherNames
from widedeep.data.values.frames import from_arrow, from_values, open_parquet
from widedeep.data.values.problems import shown
from widedeep.serving.predictor import Predictor
from widedeep.workflows.serve.limits import (
    MAX_ROWS,
    TooLargeError,
    check_csv,
    check_json,
    check_limit,
    check_parquet,
    check_texts,
)

_MAX_ANSWERED_VALUES = 5_000_000
_CSV_BLOCK_BYTES = 1 << 18
_JSON_FORMATS = ("dataframe_records", "dataframe_split", "instances", "inputs")
_CONTENT_TYPES = ("application/json", "text/csv", "application/vnd.apache.parquet")
_CHARSETS = ("utf-8", "utf8", "us-ascii", "utf-16", "iso-8859-1", "windows-1252", "gbk", "gb18030")

Columns = dict[str, Sequence[Any]]


class UnsupportedTypeError(InputError):
    pass


def read_body(
    body: bytes,
    content_type: str,
    inputs: Mapping[str, InputType],
    optional: Collection[str] = (),
    unused: set[str] | None = None,
    other_names: OtherNames | None = None,
) -> pl.DataFrame:
    """A column for each of `inputs`, with the values as they were sent. An `optional` one may be left out.

    The names of any other columns are added to `unused`.
    """
    request = Request(
        "The request",
        inputs,
        optional=optional,
        block_bytes=_CSV_BLOCK_BYTES,
        other_names=other_names or {},
        unused=set() if unused is None else unused,
    )
    rows = _read(body, content_type, request)
    return request.select(rows) if optional or other_names else rows


def _read(body: bytes, content_type: str, request: Request) -> pl.DataFrame:
    header = Message()
    header["content-type"] = content_type
    kind = header.get_content_type()
    if kind not in _CONTENT_TYPES:
        raise UnsupportedTypeError(f"The Content-Type is {shown(content_type)}. Send {' or '.join(_CONTENT_TYPES)}.")
    if kind == "application/vnd.apache.parquet":
        return _read_parquet(body, request)
    charset = header.get_content_charset() or "utf-8"
    if charset not in _CHARSETS:
        raise UnsupportedTypeError(f"The charset {shown(charset)} is unknown. Send UTF-8.")
    try:
        text = body.decode(charset).removeprefix("\ufeff")
    except ValueError:
        raise InputError(f"The body is not {charset} text. Send UTF-8, or name the charset in Content-Type.") from None
    if kind == "text/csv":
        return _read_csv(text, request)
    return as_table(_read_json(text, request))


def as_table(columns: Columns) -> pl.DataFrame:
    return pl.DataFrame([from_values(name, values) for name, values in columns.items()])


def json_content(text: str, most_rows: int = MAX_ROWS) -> Any:
    check_json(text, most_rows)
    try:
        return decode_json(text)
    except ValueError as error:
        raise InputError(f"The body is not valid JSON: {error}.") from None


def _read_json(text: str, request: Request) -> Columns:
    content = json_content(text)
    formats = [key for key in _JSON_FORMATS if key in content] if isinstance(content, dict) else []
    if len(formats) != 1:
        raise InputError(f"The body must be a JSON object with exactly one of the keys {', '.join(_JSON_FORMATS)}.")
    key, names = formats[0], [name for name in request.types if name not in request.optional]
    given = content[key]
    _refuse_other_keys("The body", content, [key] if content.get("params") else [key, "params"])
    if key == "dataframe_split":
        return _from_split(given, request)
    if key != "dataframe_records" and isinstance(given, dict):
        return _from_columns(given, request)
    if not isinstance(given, list):
        raise InputError(f"{key} is {shown(given)}. Give a list with an object for each row.")
    if key != "dataframe_records" and len(names) == 1 and not any(isinstance(item, dict) for item in given):
        return {names[0]: given}
    return from_records(given, request)


def _refuse_other_keys(place: str, content: dict[str, Any], known: Collection[str]) -> None:
    if others := [key for key in content if key not in known]:
        fix = "Leave it out; each input goes with its row, and a user's events go to /recommend"
        raise InputError(f"{place} has the key {shown(others[0])}, which /invocations doesn't use.", fix=fix)


def from_records(records: list[Any], request: Request) -> Columns:
    names = request.sought
    try:
        columns: Columns = {name: [record[name] for record in records] for name in names}
        if longer := [record for record in records if len(record) > len(names)]:
            request.positions(list(set().union(*longer)))  # which notes the further keys
        return columns
    except (KeyError, TypeError):
        pass
    # Every row must have every field. Else a row would be refused alone, yet scored beside others.
    rows, places_by_keys = [], {}
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise InputError(f"row {number} is {shown(record)}. Give an object with a field for each input.")
        if (keys := tuple(record)) not in places_by_keys:
            places_by_keys[keys] = _places(
                keys, replace(request, name=f"row {number}"), " Send null for a missing value."
            )
        values, places = list(record.values()), places_by_keys[keys]
        rows.append([values[places[name]] if name in places else None for name in names])
    return _from_rows(names, rows, request)


def _from_split(split: Any, request: Request) -> Columns:
    header, rows = (split.get("columns"), split.get("data")) if isinstance(split, dict) else (None, None)
    if not (isinstance(header, list) and isinstance(rows, list)):
        raise InputError("dataframe_split must be an object with two lists: the `columns`, and the rows as `data`.")
    _refuse_other_keys("dataframe_split", split, ("columns", "data", "index"))
    return _from_rows([str(name) for name in header], rows, request)


def _from_rows(header: list[str], rows: list[Any], request: Request) -> Columns:
    check_limit(len(rows), MAX_ROWS, "rows")
    places = _places(header, request)
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list):
            raise InputError(f"row {number} is {shown(row)}. Give a list with a value for each column.")
        if len(row) != len(header):
            raise InputError(f"row {number} has {len(row)} values for {len(header)} columns. Give one for each.")
    return {name: [row[place] for row in rows] for name, place in places.items()}


def _from_columns(given: dict[str, Any], request: Request) -> Columns:
    """A list of values for each input; or, as MLflow allows, the values of a single row."""
    values, singles = list(given.values()), {name for name, kind in request.types.items() if not kind.is_list}
    columns = {name: values[place] for name, place in _places(list(given), request).items()}
    if not any(isinstance(value, list) for name, value in columns.items() if name in singles) and not all(
        isinstance(value, list) for value in columns.values()
    ):
        return {name: [value] for name, value in columns.items()}
    first = next(name for name, value in columns.items() if isinstance(value, list))
    for name, value in columns.items():
        if not isinstance(value, list) or len(value) != len(columns[first]):
            raise InputError(f"column {name!r} must be a list of {len(columns[first])} values, as {first!r} is.")
    return columns


def _read_csv(text: str, request: Request) -> pl.DataFrame:
    check_csv(text)
    frames, rows = [], 0
    for batch in plain_csv_batches(text, request):
        batch.refuse()
        check_limit(rows := rows + batch.frame.height, MAX_ROWS, "rows")
        frames.append(batch.frame)
    return pl.concat(frames)


def _read_parquet(body: bytes, request: Request) -> pl.DataFrame:
    try:
        file = open_parquet(pa.BufferReader(body))
        header = file.schema_arrow.names
        stored = {name: header[place] for name, place in _places(header, request).items()}
        check_parquet(body, file.metadata, list(stored.values()))
        batches = list(file.iter_batches(columns=list(stored.values())))
        frame = from_arrow(pa.Table.from_batches(batches) if batches else file.schema_arrow.empty_table())
    except (pa.ArrowException, OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"The body is not a whole Parquet file ({str(error).splitlines()[0]}).") from None
    return pl.DataFrame([frame[stored[name]].alias(name) for name in stored])


def _places(header: Sequence[str], request: Request, advice: str = "") -> dict[str, int]:
    try:
        return request.positions(header)
    except InputError as error:
        raise InputError(f"{error}{advice}") from None


def request_rows(predictor: Predictor, body: bytes, content_type: str, unused: set[str] | None = None) -> pl.DataFrame:
    """In canonical form, which is what is scored and what is logged. `unused` is as for `read_body`."""
    other_names = predictor.config.data.other_names
    rows = read_body(body, content_type, predictor.request_types, predictor.optional, unused, other_names)
    check_texts(rows, predictor.request_types)
    if rows.height > (most := _MAX_ANSWERED_VALUES // max(len(predictor.classes), 1)):
        raise TooLargeError(f"With {len(predictor.classes):,} classes, the limit is {most:,} rows. Send them in parts.")
    return predictor.parse(rows)
