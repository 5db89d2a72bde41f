"""Assigning rows to splits, by a hash or by their time. A split is given as its index in ALL_SPLITS."""

import functools
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from widedeep.core.config.data import DataConfig
from widedeep.core.config.input_type import InputType
from widedeep.core.config.periods import period_seconds
from widedeep.core.errors import InputError
from widedeep.core.zones import offsets_at
from widedeep.data.values.hashes import row_hashes
from widedeep.data.values.instants import exact_times, later_by
from widedeep.data.values.parse import parse_frame
from widedeep.data.values.times import COUNT_FORMAT, EPOCH_FORMAT

TRAIN, VALIDATION, TEST, VALIDATION_KNOWN, TEST_KNOWN, SPARE = range(6)
NEW_GROUPS = 1 / 3  # of the groups, that a split by time and group keeps out of training
_MAX_TIMES_SAMPLED = 2_000_000
_INSTANT = 2.0**-10  # of a second: adding and subtracting it is exact


def split_column_type(config: DataConfig) -> InputType:
    split = config.split
    if split.column in config.own_types:
        return config.own_types[split.column]
    if split.column == config.weight:
        return InputType(type="number")
    if split.by == "time":
        return InputType(type="datetime", format=split.format or EPOCH_FORMAT)
    return InputType(type="text")


def split_by_hash(
    frame: pl.DataFrame, config: DataConfig, validation: float, test: float, rows_before: int = 0
) -> np.ndarray:
    """Each row's split, by a hash of its key or group, of its inputs or of its place. The label is never hashed."""
    key = config.split.column
    hashes = _place_hashes(frame, rows_before) if config.split.by == "row" else _key_hashes(frame, key, config)
    if not key and config.split.max_together:
        occurrence = pl.DataFrame({"hash": hashes}).select(pl.int_range(pl.len()).over("hash")).to_series().to_numpy()
        hashes = np.where(occurrence < config.split.max_together, hashes, _place_hashes(frame, rows_before))
    splits = by_shares(hashes, validation, test)
    if known := config.split.known:
        drawn = by_shares(_place_hashes(frame, rows_before), known * (validation > 0), known * (test > 0))
        splits = np.where(splits == TRAIN, np.array([TRAIN, VALIDATION_KNOWN, TEST_KNOWN])[drawn], splits)
    return splits


def _key_hashes(frame: pl.DataFrame, key: str | None, config: DataConfig) -> np.ndarray:
    hashes = row_hashes(frame, [key, *config.split.group_with] if key else config.own_types, config.first_name)
    if key and frame[key].has_nulls():
        return np.where(frame[key].is_null().to_numpy(), row_hashes(frame, config.own_types, config.first_name), hashes)
    return hashes


def _place_hashes(frame: pl.DataFrame, rows_before: int) -> np.ndarray:
    return row_hashes(pl.DataFrame({"row": np.arange(rows_before, rows_before + frame.height)}), ["row"])


def by_shares(hashes: np.ndarray, validation: float, test: float) -> np.ndarray:
    """Scale each hash to [0, 1). The lowest go to the test split, and the highest to validation."""
    place = (hashes >> np.uint64(11)) / 2.0**53
    # From opposite ends, so that a new share for one split moves no row of the other.
    return np.select([place < test, place >= 1 - validation], [TEST, VALIDATION], TRAIN)


@dataclass(frozen=True)
class Cutoffs:
    """The first time of the validation split and of the test split, as exact times."""

    validation: complex
    test: complex
    gap: float = 0.0  # rows less than this before either are spare

    def split_of(self, times: np.ndarray) -> np.ndarray:
        splits = np.select([times >= self.test, times >= self.validation], [TEST, VALIDATION], TRAIN)
        for start in (self.validation, self.test) if self.gap else ():
            splits[(times.real > start.real - self.gap) & (times < start)] = SPARE
        return splits

    def split_rows(self, frame: pl.DataFrame, config: DataConfig) -> np.ndarray:
        """Each row's split. With `split.group`, some groups count as new: only their newest rows are held out.

        Their older rows are spare, and so is any row without a time.
        """
        times = exact_times(frame, config.split.column or "")
        splits = self.split_of(np.nan_to_num(times))
        if config.split.group:
            is_new = by_shares(_key_hashes(frame, config.split.group, config), 0, NEW_GROUPS) == TEST
            of_known = np.select([splits == VALIDATION, splits == TEST], [VALIDATION_KNOWN, TEST_KNOWN], splits)
            splits = np.where(is_new, np.where(splits == TRAIN, SPARE, splits), of_known)
        return np.where(np.isnan(times), SPARE, splits)


def time_cutoffs(
    config: DataConfig, given: Collection[str], newest: float, rows: int, times: Iterable[np.ndarray]
) -> Cutoffs:
    """Each split begins at its date, or else spans its period or its share. Only shares need `times` to be read."""
    split = config.split
    sample = functools.cache(lambda: sorted_sample(times, rows))
    gap = period_seconds(split.gap) if split.gap else 0.0

    def cutoff(name: str, end: complex) -> complex:
        """Where a split begins, given where the next does."""
        start, period, share = (getattr(split, key) for key in (f"{name}_from", f"{name}_period", name))
        if name in given or not (start or period or share):
            return end
        if start:
            return read_time(start, config, f"data.split.{name}_from")
        end = end.real - gap + _INSTANT if gap else end
        if not period:
            return cutoff_for_share(sample()[sample() < end], share * len(sample()), end)
        # Counted from just after the newest row, so that 7d of daily rows are seven days, not eight.
        return complex(later_by(np.minimum(end, newest + _INSTANT), -period_seconds(period)))

    test = cutoff("test", np.inf)
    validation = cutoff("validation", test)
    if np.greater(validation, test):
        raise InputError(f"data.split.validation_from ({split.validation_from}) lies in the test split. Move it back.")
    return Cutoffs(validation, test, gap)


def read_time(text: str, config: DataConfig, key: str) -> complex:
    """A value of the split's column, as the setting or the option `key` gives it."""
    rows, problems = parse_frame(pl.DataFrame({key: [text]}), {key: split_column_type(config)}, (), ".", [key])
    if problems or rows[key][0] is None:
        raise InputError(f"{key}: {text!r} is not a value of column {config.split.column!r}. Write it as one.")
    return complex(exact_times(rows, key)[0])


def written_time(time: float, config: DataConfig) -> str:
    """A value of the split's column for people to read. Small numbers that only order the rows stay numbers."""
    kind = split_column_type(config)
    if kind.type != "datetime" or (kind.format in (EPOCH_FORMAT, COUNT_FORMAT) and abs(time) < 1e8):
        return f"{time:.15g}"
    shown = datetime(1970, 1, 1) + timedelta(seconds=time + float(offsets_at(np.array(time), kind.zone)))
    return shown.isoformat(" ", "seconds").removesuffix(":00").removesuffix(" 00:00")


def sorted_sample(times: Iterable[np.ndarray], rows: int) -> np.ndarray:
    step = rows // _MAX_TIMES_SAMPLED + 1
    sample = np.concatenate([batch[::step].copy() for batch in times])
    return np.sort(sample[~np.isnan(sample)])


def cutoff_for_share(times: np.ndarray, wanted: float, otherwise: complex) -> complex:
    """The time from which on there are most nearly `wanted` rows. Rows of one time stay together."""
    distinct, first_places = np.unique(times, return_index=True)
    if len(distinct) < 2:
        return otherwise
    return complex(distinct[1:][np.abs(len(times) - first_places[1:] - wanted).argmin()])
