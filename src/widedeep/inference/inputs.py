"""What stands between a caller's rows and a model, and needs no TensorFlow."""

from collections.abc import Mapping, Sequence

import polars as pl

from widedeep.artifact.folder import ModelFolder
from widedeep.artifact.typical_rows import blank_row as blank_row
from widedeep.config.data import DataConfig, InputType
from widedeep.sources.columns import find_columns
from widedeep.sources.formats.decimals import ambiguous_numbers
from widedeep.sources.problems import Locate, refuse, row_number
from widedeep.sources.values import canonical_frame, canonical_text, parse_column
from widedeep.support.errors import InputError

_FEW_ROWS = 4096
_HANDFUL = 16
_SHORT_TEXT = 1000
_STACKABLE = {pl.String, pl.Int64, pl.Float64, pl.Boolean}


def check_exported(folder: ModelFolder) -> None:
    if not folder.is_exported:
        raise InputError(f"{folder.path} holds a trial's weights, with no SavedModel. Register its run first.")


def with_missing(rows: pl.DataFrame, types: Mapping[str, InputType]) -> pl.DataFrame:
    """Canonical rows, with missing values in each of these columns that they lack."""
    absent = blank_row({name: kind for name, kind in types.items() if name not in rows.columns})
    return rows.hstack([column.new_from_index(0, rows.height) for column in absent])


def refuse_ambiguous_numbers(
    frame: pl.DataFrame, types: Mapping[str, InputType], config: DataConfig, locate: Locate = row_number
) -> None:
    """A caller's "1,500" is 1500, which it wasn't to a model that was trained on decimal commas."""
    if config.format.decimal == ",":
        refuse(ambiguous_numbers(frame, types, "."), locate)


def canonical_inputs(frame: pl.DataFrame, types: Mapping[str, InputType], missing: Sequence[str]) -> pl.DataFrame:
    """What `canonical_frame` gives, but sooner for a few rows.

    The value rule has a fixed cost for each column however short that is, and judges each cell by itself.
    So columns of one kind go through it end to end, as one.
    """
    if not 0 < frame.height <= _FEW_ROWS:
        return canonical_frame(frame, types, missing=missing)
    positions = find_columns(frame.columns, list(types), "The table")
    parsed: dict[str, pl.Series] = {}
    alike: dict[object, dict[str, pl.Series]] = {}
    markers = {canonical_text(text) for text in missing}
    for name, kind in types.items():
        column = frame.to_series(positions[name])
        stored = type(column.dtype)
        if (texts := _few_short_texts(column, kind) if stored is pl.String else None) is not None:
            parsed[name] = pl.Series(name, [None if text in markers else text for text in texts], pl.String)
        else:
            alike.setdefault((stored, *vars(kind).values()) if stored in _STACKABLE else name, {})[name] = column

    for columns in alike.values():
        stack, *others = (column.alias("cells") for column in columns.values())
        for other in others:
            stack.append(other)
        values, problems = parse_column(stack.rechunk(), types[next(iter(columns))], missing, ".")
        if problems:  # which the usual way reports by their row and column
            return canonical_frame(frame, types, missing=missing)
        for place, name in enumerate(columns):
            parsed[name] = values.slice(place * frame.height, frame.height).alias(name)
    return pl.DataFrame([parsed[name] for name in types])


def _few_short_texts(column: pl.Series, kind: InputType) -> list[str | None] | None:
    """Their canonical forms, cell by cell, which for a handful is sooner still. None for any other column."""
    if kind.type != "text" or kind.verbatim or len(column) > _HANDFUL:
        return None
    cells = column.to_list()
    return None if any(len(cell or "") > _SHORT_TEXT for cell in cells) else list(map(canonical_text, cells))
