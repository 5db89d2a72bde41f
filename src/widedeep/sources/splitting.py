"""Which split a row belongs to."""

import functools
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from widedeep.config.data import DataConfig, InputType, period_seconds
from widedeep.sources.hashing import row_hashes
from widedeep.sources.times import EPOCH_FORMAT
from widedeep.sources.values import parse_column
from widedeep.support.errors import InputError

TRAIN, VALIDATION, TEST = range(3)  # places in splits.SPLITS
_MAX_TIMES_SAMPLED = 2_000_000
_INSTANT = 2.0**-10  # of a second: adding and subtracting it is exact


def split_column_type(config: DataConfig) -> InputType:
    split = config.split
    if split.column in config.own_types:
        return config.own_types[split.column]
    if split.column == config.weight:
        return InputType(type="number")
    return (
        InputType(type="datetime", format=split.format or EPOCH_FORMAT)
        if split.by == "time"
        else InputType(type="text")
    )


def split_by_hash(
    frame: pl.DataFrame, config: DataConfig, validation: float, test: float, rows_before: int = 0
) -> np.ndarray:
    """Each row's split, from its key or group or, if it has none, its inputs. The label has no say."""
    key = config.split.column
    if config.split.by == "row":
        key, frame = "row", pl.DataFrame({"row": np.arange(rows_before, rows_before + frame.height)})
    hashes = row_hashes(frame, [key] if key else config.own_types)
    if key and frame[key].has_nulls():
        hashes = np.where(frame[key].is_null().to_numpy(), row_hashes(frame, config.own_types), hashes)
    if not key and config.split.max_together:
        occurrence = pl.DataFrame({"hash": hashes}).select(pl.int_range(pl.len()).over("hash")).to_series().to_numpy()
        by_place = row_hashes(pl.DataFrame({"row": np.arange(rows_before, rows_before + frame.height)}), ["row"])
        hashes = np.where(occurrence < config.split.max_together, hashes, by_place)
    place = (hashes >> np.uint64(11)) / 2.0**53
    # From opposite ends, so that a new share for one split moves no row of the other.
    return np.select([place < test, place >= 1 - validation], [TEST, VALIDATION], TRAIN)


@dataclass(frozen=True)
class Cutoffs:
    """The first time of the validation split and of the test split."""

    validation: float
    test: float

    def split_of(self, times: np.ndarray) -> np.ndarray:
        return np.select([times >= self.test, times >= self.validation], [TEST, VALIDATION], TRAIN)


def time_cutoffs(
    config: DataConfig, given: Collection[str], newest: float, rows: int, times: Callable[[], Iterable[np.ndarray]]
) -> Cutoffs:
    """Cut-offs from dates, else from periods, else from shares of the `rows`, which alone need all the `times`."""
    split = config.split
    sample = functools.cache(lambda: _sorted_sample(times(), rows))

    def cutoff(name: str, later: float) -> float:
        """Where a split begins, given where the next one does."""
        start, period, share = (getattr(split, key) for key in (f"{name}_from", f"{name}_period", name))
        if name in given or not (start or period or share):
            return later
        if start:
            return _moment(start, config, f"{name}_from")
        if not period:
            return _cutoff_for_share(sample()[sample() < later], share * len(sample()), later)
        # Counted from just after the newest row, so that 7d of daily rows are seven days, not eight.
        return min(later, newest + _INSTANT) - period_seconds(period)

    test = cutoff("test", np.inf)
    validation = cutoff("validation", test)
    if validation > test:
        raise InputError(f"data.split.validation_from ({split.validation_from}) lies in the test split. Move it back.")
    return Cutoffs(validation, test)


def _moment(text: str, config: DataConfig, key: str) -> float:
    values, problems = parse_column(pl.Series([text]), split_column_type(config), (), ".")
    if problems or values[0] is None:
        raise InputError(
            f"data.split.{key}: {text!r} is not a value of column {config.split.column!r}. Write it as one."
        )
    return float(values[0])


def _sorted_sample(times: Iterable[np.ndarray], rows: int) -> np.ndarray:
    step = rows // _MAX_TIMES_SAMPLED + 1
    return np.sort(np.concatenate([batch[::step].copy() for batch in times]))


def _cutoff_for_share(times: np.ndarray, wanted: float, otherwise: float) -> float:
    """The time from which on there are most nearly `wanted` rows. Rows of one time stay together."""
    distinct, first_places = np.unique(times, return_index=True)
    if len(distinct) < 2:
        return otherwise
    return float(distinct[1:][np.abs(len(times) - first_places[1:] - wanted).argmin()])
