"""For a model whose examples are made from a log: further rows of that log, and the examples that they give.

`predict`, `monitor`, the gate and `Model.evaluate` all ask here.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from widedeep.core.config.input_type import InputType
from widedeep.core.config.periods import DAY
from widedeep.core.errors import InputError
from widedeep.core.zones import LOCAL, MIXED, offsets_at
from widedeep.data.examples import examples_of
from widedeep.data.formats.reader import read_for_scoring
from widedeep.data.lookups.table_files import TableFiles, has_columns
from widedeep.data.values.columns import find_columns
from widedeep.data.values.instants import exact_times, with_times
from widedeep.data.values.parse import parse_frame
from widedeep.serving.folder import ModelFolder


def with_events(model: ModelFolder, files: Iterable[Path]) -> ModelFolder:
    """The same model, whose tables also hold the rows of these files."""
    if not (events := [str(path.absolute()) for path in files]):
        return model
    if not model.config.data.lookups:
        raise InputError("This model looks nothing up in a log.", fix="Leave out --events")
    extended = ModelFolder(model.path, replace(model.table_finder, events=events))
    extended.config = model.config  # which may follow a project's
    return extended


def is_log(model: ModelFolder, path: Path) -> bool:
    """Whether a file holds rows of the model's log, and not rows to score. Its columns tell, or else its times."""
    data = model.config.data
    if not examples_of(data).are_made:
        return False
    columns = TableFiles(data, []).columns_of(data.files)
    has = partial(has_columns, path, format=data.format, others=data.other_names)
    if not has(columns) or has([data.label]):
        return False
    if set(columns) - set(data.key_types):
        return True
    tables = ModelFolder(model.path, model.table_finder).tables  # as `model` may yet be given further events
    return examples_of(data).are_events(tables, next(read_for_scoring(path, data, data.key_types)))


def moment(model: ModelFolder, written: object) -> float | None:
    """A time that a caller names, written as in ISO 8601 or as the model's data writes it."""
    if written is None:
        return None
    data = model.config.data
    if not (name := next(filter(None, (lookup.time for lookup in data.lookups)), None)):
        raise InputError("This model looks nothing up as of a time.", fix="Leave the time out")
    own = data.key_types[name]
    for format in (None, own.format):
        kind = InputType(type=own.type, zone=own.zone, format=format)
        rows, problems = parse_frame(pl.DataFrame({name: [str(written)]}), {name: kind}, (), ".", [name])
        if not problems and rows[name][0] is not None:
            return float(exact_times(rows, name)[0].real)
    raise InputError(f"{written!r} is not a value of {name!r}.", fix="Write it as that column does, or as 2024-01-31")


def at_moment(model: ModelFolder, rows: pl.DataFrame, at: float | None) -> pl.DataFrame:
    """Canonical rows, with that time where they have none."""
    data = model.config.data
    for name in filter(None, {lookup.time for lookup in data.lookups}) if at is not None else ():
        rows = with_times(rows, name, data.key_types[name], at or 0.0)
    return rows


def own_rows(model: ModelFolder, at: float | None, keep: Sequence[str] = ()) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The canonical rows to score if a caller gives none, and the columns that name them in the output."""
    examples = examples_of(model.config.data)
    rows = examples.to_predict(model.tables, at)
    types = model.config.data.key_types
    names = pl.DataFrame([_readable(column, types[column.name]) for column in rows if column.name in types])
    kept = find_columns(names.columns, list(keep), "Without a file, the table to score")
    shown = dict.fromkeys([*examples.shown_first, *(names.columns[place] for place in kept.values())])
    return rows, pl.DataFrame([names[name] for name in shown])


def _readable(column: pl.Series, kind: InputType) -> pl.Series:
    """Times as their own clock shows them, and days without an hour. Whole numbers get no point."""
    if kind.type != "datetime":
        return column.cast(pl.Int64) if column.dtype.is_float() and not (column % 1).sum() else column
    shown = column + offsets_at(column.to_numpy(), kind.zone)
    times = (shown * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
    if kind.hour or not (shown % DAY).sum():
        return times.dt.date()
    if kind.zone in (LOCAL, MIXED):
        return times
    return (column * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC"))


def as_file_has_them(model: ModelFolder, rows: pl.DataFrame) -> pl.DataFrame:
    """Made rows with their times as timestamps, which read back as the same rows."""
    data, columns = model.config.data, []
    for name in (name for name in (*data.key_types, data.label) if name in rows.columns):
        is_time = name in data.key_types and data.key_types[name].type == "datetime"
        columns.append(
            (rows[name] * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")) if is_time else rows[name]
        )
    return pl.DataFrame(columns)


def new_examples(model: ModelFolder) -> list[pl.DataFrame]:
    """The labelled examples of its log whose outcomes the model hasn't learned from."""
    return list(examples_of(model.config.data).made(model.tables, model.statistics.learned_until))


def write_examples(model: ModelFolder, batches: Iterable[pl.DataFrame], path: Path) -> Path:
    with path.open("wb") as file:
        pl.concat((as_file_has_them(model, rows) for rows in batches), how="diagonal").write_parquet(file)
    return path
