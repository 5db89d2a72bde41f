"""Numbers with a unit, such as `74 bhp`, and durations, such as `0 days 01:23:20`."""

import re

import polars as pl

SECONDS = "seconds"  # as a column's unit, it also makes 1:23:20 a duration
# For Polars: a number, and the unit after it.
WITH_UNIT = r"\A([-+−]?[0-9.,][0-9.,\s'’]*?)\s*([\p{L}°µ][\p{L}°/²³. ]{0,15}[23]?)\z"

_AMOUNT = r"(\d+(?:\.\d+)?)"
_CLOCK = rf"([-+]?)(\d+):([0-5]\d):{_AMOUNT}"
_DAYS_AND_CLOCK = re.compile(rf"(-?\d+) days?,? {_CLOCK}")
_ISO_8601 = re.compile(rf"(-?)P(?=.*\d)(?:(-?\d+)D)?(?:T(?:{_AMOUNT}H)?(?:{_AMOUNT}M)?(?:{_AMOUNT}S)?)?")


def duration_seconds(text: str, *, bare_clock: bool) -> float | None:
    """A duration as pandas, Python or ISO 8601 writes it, in seconds. None for any other text."""
    if bare_clock and re.fullmatch(_CLOCK, text):
        text = f"0 days {text}"
    elif bare_clock and text.endswith(
        (" day", " days")
    ):  # pandas leaves the clock out where all durations are whole days
        text = f"{text} 00:00:00"
    if match := _DAYS_AND_CLOCK.fullmatch(text):
        days, sign, hours, minutes, seconds = match.groups("0")
        return _seconds(days, "0", "0", "0") + _seconds("0", hours, minutes, seconds) * (-1 if sign == "-" else 1)
    if match := _ISO_8601.fullmatch(text):
        sign, *parts = match.groups("0")
        return _seconds(*parts) * (-1 if sign == "-" else 1)
    return None


def _seconds(days: str, hours: str, minutes: str, seconds: str) -> float:
    return float(days) * 86_400 + float(hours) * 3600 + float(minutes) * 60 + float(seconds)


def unit_key(unit: str) -> str:
    """What the spellings of one unit have in common: `CC` is `cc`, and `years` is `year`. But `mW` is not `MW`."""
    unit = unit.strip().removesuffix(".")
    is_prefixed = len(unit) == 2 and (unit[0] in "mM" and unit[1] in "WVAJ")
    return unit if is_prefixed else unit.lower().removesuffix("s") if len(unit) > 2 else unit.lower()


def without_unit(column: pl.Series, unit: str) -> pl.Series:
    """Text with `unit` taken off the end of its cells. Cells that end in another unit stay as they are."""
    endings = column.str.extract(r"([^0-9\s][^0-9]*[23]?)\z").drop_nulls().unique()
    spellings = {unit, *(ending for ending in endings if unit_key(ending) == unit_key(unit))}
    pattern = "|".join(pl.escape_regex(spelling) for spelling in sorted(spellings))
    return column.str.replace(rf"(\A|[0-9.]|\s)\s*(?:{pattern})\z", "$1").str.strip_chars()
