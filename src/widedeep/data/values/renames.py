"""Reading a renamed column from a table that has it under any of its names, or under several."""

from collections.abc import Collection

import polars as pl

from widedeep.core.errors import InputError
from widedeep.data.values.columns import OtherNames, all_names, match_columns
from widedeep.data.values.frames import from_values
from widedeep.data.values.parse import canonical_text
from widedeep.data.values.problems import BadRowError, shown


def with_wanted_names(frame: pl.DataFrame, wanted: Collection[str], others: OtherNames, place: str) -> pl.DataFrame:
    """The raw rows with each renamed column once, under its wanted name. Other columns stay as they are.

    Old and new rows that were stacked have a value under one name each. Two different values in a row are refused.
    """
    if not (renamed := [name for name in wanted if name in others]):
        return frame
    spelt, columns, taken = match_columns(frame.columns, all_names(wanted, others)), [], set()
    for name in renamed:
        if places := list(dict.fromkeys(spelt[own] for own in all_names([name], others) if own in spelt)):
            column, *further = map(frame.to_series, places)
            for other in further:
                column = _merged(column, other, place)
            columns.append(column.alias(name))
            taken.update(places)
    return pl.DataFrame([*(own for place, own in enumerate(frame) if place not in taken), *columns])


def _merged(first: pl.Series, second: pl.Series, place: str) -> pl.Series:
    if first.dtype == second.dtype and first.dtype != pl.Object:
        merged = first.zip_with(first.is_not_null(), second)
        if merged.equals(second.zip_with(second.is_not_null(), first)):
            return merged
    cells = []
    for ours, theirs in zip(first.to_list(), second.to_list(), strict=True):
        own, other = canonical_text(ours), canonical_text(theirs)
        if own is not None and other is not None and own != other:
            raise _conflict(first.name, second.name, f"{shown(ours)} and {shown(theirs)}", place)
        cells.append(theirs if own is None else ours)
    return from_values(first.name, cells)


def _conflict(first: str, second: str, values: str, place: str) -> InputError:
    cause = f"{first!r} and {second!r} are one column by data.earlier_names, but a row has the values {values}."
    return BadRowError(cause, place=place, fix="Remove one of the two, or that setting if they are different columns")
