"""Dates and times as seconds since 1970. A time without a zone is taken as UTC."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import polars as pl
from dateutil import parser

from widedeep.sources.numbers import to_numbers, without_blanks
from widedeep.sources.texts import as_strings, map_where

# As a format: any number is a count of seconds, however small.
EPOCH_FORMAT = "%s"
SERIAL_DAYS = (10_000, 80_000)  # 1927 to 2119, as spreadsheets count them

_ISO_FORMATS = (
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%d",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%Y-%m-%d %H:%M:%S%.f%#z",
    "%Y-%m-%d %H:%M",
)
_YEAR_1000, _YEAR_1900, _YEAR_2200, _YEAR_10000 = -30_610_224_000, -2_208_988_800, 7_258_118_400, 253_402_300_800
_YEAR_FIRST = re.compile(r"(\d{4}) ?[-/.年] ?(\d\d?) ?[-/.月] ?(\d\d?)(?!\d)日?(.*)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4})(?!\d)(.*)")
_MONTH_NAME = re.compile(r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.IGNORECASE)


def to_times(
    column: pl.Series, missing: Sequence[str], decimal: str, format: str | None
) -> tuple[pl.Series, pl.Series]:
    """The column as Float64 seconds, and which of its cells are no times, or could be either of two."""
    if column.dtype in (pl.Date, pl.Datetime):
        seconds = _seconds(column)
        return seconds, seconds.is_null() & column.is_not_null()
    if column.dtype.is_float():
        return _from_floats(column, missing, format)
    text = without_blanks(as_strings(column), missing)
    seconds = pl.Series(column.name, dtype=pl.Float64).extend_constant(None, len(column))
    if format and format != EPOCH_FORMAT:
        seconds = _by_format(text, format)
    elif column.dtype != pl.Boolean:
        numbers = to_numbers(text.set(~text.str.contains(r"\A-?[0-9]+([.,][0-9]+)?\z"), None), (), decimal)[0]
        if format is None:  # more likely a spreadsheet's days, or a year, than a moment of 1 January 1970
            numbers = numbers.set(numbers.is_between(*SERIAL_DAYS) | numbers.is_between(1000, 2200), None)
        seconds = _from_counts(numbers)
    for iso_format in _ISO_FORMATS:
        if seconds.null_count() > text.null_count():
            seconds = seconds.fill_null(_strptime(text.set(seconds.is_not_null(), None), iso_format))
    seconds = map_where(seconds.is_null(), text, lambda cell: _parse_freely(cell, numeric=not format), seconds)
    return seconds, seconds.is_null() & text.is_not_null()


def _seconds(moments: pl.Series) -> pl.Series:
    # Whole seconds apart from their fraction: dividing at once would leave whole seconds a little off.
    microseconds = moments.dt.epoch("us")
    return (microseconds // 1_000_000).cast(pl.Float64) + (microseconds % 1_000_000) / 1e6


def _from_floats(column: pl.Series, missing: Sequence[str], format: str | None) -> tuple[pl.Series, pl.Series]:
    """Floats are seconds already, or digits such as 2024013109 that pandas has read as floats."""
    numbers = to_numbers(column, missing, ".")[0]
    seconds = _from_counts(numbers)
    if format and format != EPOCH_FORMAT and re.fullmatch("(%[YymdjHMS])+", format):
        digits = numbers.cast(pl.Int64, strict=False).cast(pl.String)
        width = len(datetime(2000, 1, 1).strftime(format))
        spelt = _by_format(digits.set(digits.str.len_bytes() != width, None), format)
        seconds = spelt.set(~spelt.is_between(_YEAR_1900, _YEAR_2200), None).fill_null(seconds)
    return seconds, seconds.is_null() & numbers.is_not_null()


def _from_counts(numbers: pl.Series) -> pl.Series:
    """Dates such as 20240131, and seconds or, where those would lie past the year 9999, finer units."""
    seconds = numbers
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        if (too_large := seconds.abs() >= _YEAR_10000).any():
            seconds = map_where(too_large, seconds, lambda count: count / 1000)
    seconds = seconds.set(~(seconds.abs() < _YEAR_10000), None)
    for format, scale in (("%Y%m%d", 1), ("%Y%m%d%H%M%S", 10**6)):
        compact = numbers.is_between(19_000_101 * scale, 22_000_101 * scale) & (numbers == numbers.floor())
        if compact.any():
            digits = numbers.set(~compact, None).cast(pl.Int64).cast(pl.String)
            seconds = _strptime(digits, format).fill_null(seconds)
    return seconds


def _strptime(text: pl.Series, format: str) -> pl.Series:
    seconds = _seconds(text.str.to_datetime(format, time_unit="us", strict=False))
    return seconds.set(seconds < _YEAR_1000, None)  # %Y takes the 24 of 1/2/24 for the year 24


def _by_format(text: pl.Series, format: str) -> pl.Series:
    """Polars is fast, but knows fewer formats than Python (none with hours and no minutes)."""
    seconds = pl.Series(text.name, dtype=pl.Float64).extend_constant(None, len(text))
    if "%Z" not in format and "%f" not in format.replace(".%f", ""):
        with suppress(pl.exceptions.PolarsError):
            seconds = _strptime(text, format.replace(".%f", "%.f"))
    return map_where(seconds.is_null(), text, lambda cell: _parse_by_format(cell, format), seconds)


def _parse_by_format(text: str, format: str) -> float | None:
    try:
        return _timestamp(datetime.strptime(text, format))
    except (ValueError, re.error):
        return None


def _timestamp(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _parse_freely(text: str, *, numeric: bool) -> float | None:
    """A date in any spelling that has one reading. Without `numeric`, 13/02/2024 is left to the column's format."""
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day, rest = match.groups()
    elif numeric and (match := _YEAR_LAST.fullmatch(text)):
        day, separator, month, year, rest = match.groups()
        if separator != "." and int(day) <= 12 and int(day) != int(month):
            if int(month) <= 12:
                return None
            day, month = month, day
    elif _MONTH_NAME.search(text) or re.match(r"\d{8}T\d", text):
        return _parse_with_dateutil(text)
    else:
        return None
    if int(month) > 12:
        return None
    text = f"{year}-{month:0>2}-{day:0>2}{rest}"
    with suppress(ValueError):
        return _timestamp(datetime.fromisoformat(text))
    return _parse_with_dateutil(text) if ":" in rest else None


def _parse_with_dateutil(text: str) -> float | None:
    # It would read GMT+2 as two hours behind, and takes the machine's own zone names, so it gets neither.
    text = re.sub(r"(GMT|UTC) ?(?=[+-]\d)", "", text)
    with warnings.catch_warnings(action="error"), suppress(ValueError, OverflowError, KeyError, Warning):
        # What a date leaves out comes from the default, so two defaults show whether it is complete.
        first, second = (
            parser.parse(text, default=default, tzinfos=_known_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        return _timestamp(first) if first == second else None
    return None


def _known_zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError(f"{name} may be any of several zones.")
    return offset
