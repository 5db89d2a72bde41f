"""Histograms of what a model was trained on, for `widedeep monitor` to compare new rows with."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import polars as pl
from pydantic import BaseModel

from widedeep.column_kinds.base import Column

_RANGES = 10
_ROWS_A_RANGE = 4
_MAX_CATEGORIES = 100
_MIN_CATEGORY_COUNT = 5  # a rarer value may be somebody's name
_MAX_CATEGORY_LENGTH = 200
_MAX_OUTPUTS = 10
_MARGIN, _TINY = 1e-6, 1e-300  # between a value and an edge beside it, as a share of it: more than float32's rounding
_ROUNDING = 2e-5  # in standard deviations


class Histogram(BaseModel, frozen=True):
    """Counts in the ranges between `edges`, with one below and one above; or of `values`, and then of all others.

    A list counts each of its items, and missing values aren't counted.
    """

    rows: int  # that had a value
    counts: list[int]
    edges: list[float] = []
    values: list[str] = []

    def count(self, cells: pl.Series) -> np.ndarray:
        """The counts of other cells, in the same bins."""
        items = _items(cells)
        if self.edges:
            places = np.searchsorted(self.edges, items.cast(pl.Float64).to_numpy())
        else:
            codes = items.cast(pl.String).cast(pl.Enum(self.values), strict=False).to_physical()
            places = codes.cast(pl.Int64).fill_null(len(self.values)).to_numpy()
        return np.bincount(places, minlength=len(self.counts))

    @property
    def bins(self) -> list[str]:
        """Their names, for people."""
        if not self.edges:
            return [*map(repr, self.values), "rare or new"]
        # With the fewest digits that tell the edges apart, but for the two that closely enclose one value.
        edges = np.where(np.abs(self.edges) <= _TINY, 0.0, self.edges)
        distinct = 1 + np.sum(~np.isclose(edges[1:], edges[:-1], rtol=3 * _MARGIN, atol=0))
        for digits in range(4, 16):
            texts = [f"{float(f'{edge:.{digits}g}'):.15g}" for edge in edges]
            if len(set(texts)) >= distinct:
                break
        ranges = [low if low == high else f"between {low} and {high}" for low, high in pairwise(texts)]
        return [f"below {texts[0]}", *ranges, f"above {texts[-1]}"]


def input_histograms(sample: pl.DataFrame, columns: Iterable[Column]) -> dict[str, Histogram]:
    """Numbers that a column tells apart by their spelling, such as ids, count as categories."""
    spelt = {source for column in columns for source in column.category_sources}
    found = {}
    for cells in sample.iter_columns():
        if len(items := _items(cells)):
            found[cells.name] = (of_categories if cells.name in spelt or items.dtype == pl.String else of_numbers)(
                cells
            )
    return found


def prediction_histograms(expectations: np.ndarray, outputs: list[str]) -> dict[str, Histogram]:
    """By the name of the output. Of many outputs, those with the largest mean."""
    largest = np.sort(np.argsort(-expectations.mean(axis=0), kind="stable")[:_MAX_OUTPUTS])
    columns = {outputs[place]: expectations[:, place] for place in largest}
    return {
        name: of_numbers(pl.Series(values), _rounding(values))
        for name, values in columns.items()
        if np.isfinite(values).all()
    }


def _rounding(predicted: np.ndarray) -> float:
    """Predictions this close may be one number, computed by two runtimes. Any more would join distinct ones."""
    deviation = float(predicted.std())
    return _ROUNDING * deviation + min(_MARGIN * abs(float(predicted.mean())), 10 * _ROUNDING * deviation or np.inf)


def of_categories(cells: pl.Series) -> Histogram:
    counts = _items(cells).cast(pl.String).alias("value").value_counts(name="count")
    common = counts.filter(
        (pl.col("count") >= _MIN_CATEGORY_COUNT) & (pl.col("value").str.len_chars() <= _MAX_CATEGORY_LENGTH)
    )
    common = common.sort("count", "value", descending=[True, False]).head(_MAX_CATEGORIES)
    others = int(counts["count"].sum()) - int(common["count"].sum())
    return Histogram(rows=rows_with_values(cells), counts=[*common["count"], others], values=common["value"].to_list())


def of_numbers(cells: pl.Series, tolerance: float = 0.0) -> Histogram:
    """Ranges with about equal counts. Their edges lie between values that differ by more than `tolerance`.

    A value that would fill a range has one to itself, so the few amounts among many zeros are still told apart.
    """
    numbers = np.sort(_items(cells).cast(pl.Float64).to_numpy())
    starts = np.flatnonzero(np.append(True, np.diff(numbers) > tolerance))  # of each run of equal values
    counts = np.diff(starts, append=len(numbers))
    ranges = int(np.clip(len(numbers) // _ROWS_A_RANGE, 1, _RANGES))
    is_heavy = counts * ranges >= len(numbers)
    light = np.cumsum(np.where(is_heavy, 0, counts))
    cuts = np.searchsorted(light, light[-1] * np.arange(1, ranges) / ranges) + 1
    cuts = np.unique(np.concatenate([cuts, np.flatnonzero(is_heavy), np.flatnonzero(is_heavy) + 1]))
    cuts = cuts[(cuts > 0) & (cuts < len(starts))]
    margins = np.maximum(_MARGIN * np.abs(numbers), max(tolerance, _TINY))
    over, under = (numbers + margins)[starts[cuts] - 1], (numbers - margins)[starts[cuts]]
    # The gap beside a heavy value is a range too, which is empty: amounts that shrink mustn't pass for zeros.
    is_gap = (is_heavy[cuts - 1] | is_heavy[cuts]) & (over < under)
    middles = numbers[starts[cuts] - 1] / 2 + numbers[starts[cuts]] / 2
    ends = [numbers[0] - margins[0], numbers[-1] + margins[-1]]
    edges = np.unique(np.concatenate([ends, over[is_gap], under[is_gap], middles[~is_gap]]))
    found = np.bincount(np.searchsorted(edges, numbers), minlength=len(edges) + 1)
    return Histogram(rows=rows_with_values(cells), counts=found.tolist(), edges=edges.tolist())


def rows_with_values(cells: pl.Series) -> int:
    return int((cells.list.len() > 0).sum()) if cells.dtype == pl.List else cells.count()


def _items(cells: pl.Series) -> pl.Series:
    return (cells.explode() if cells.dtype == pl.List else cells).drop_nulls()
