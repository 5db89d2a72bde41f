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
_ROUNDING = 1e-3  # in standard deviations: predictions this close may be one number, computed by two runtimes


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
            places = items.cast(pl.String).cast(pl.Enum(self.values), strict=False).to_physical()
            places = places.cast(pl.Int64).fill_null(len(self.values)).to_numpy()
        return np.bincount(places, minlength=len(self.counts))

    @property
    def bins(self) -> list[str]:
        """Their names, for people."""
        if not self.edges:
            return [*map(repr, self.values), "rare or new"]
        # With the fewest digits that tell the edges apart, and without the margin around the lowest and highest.
        scale = np.log10(self.edges[-1] - self.edges[0])
        for digits in range(3, 16):
            texts = [f"{round(edge, digits - int(np.ceil(scale))) + 0.0:.15g}" for edge in self.edges]
            if len(set(texts)) == len(texts):
                break
        return [f"below {texts[0]}", *(f"{low} to {high}" for low, high in pairwise(texts)), f"above {texts[-1]}"]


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
        name: of_numbers(pl.Series(values), _ROUNDING * values.std() + 1e-6 * abs(values.mean()))
        for name, values in columns.items()
        if np.isfinite(values).all()
    }


def of_categories(cells: pl.Series) -> Histogram:
    counts = _items(cells).cast(pl.String).alias("value").value_counts(name="count")
    common = counts.filter(
        (pl.col("count") >= _MIN_CATEGORY_COUNT) & (pl.col("value").str.len_chars() <= _MAX_CATEGORY_LENGTH)
    )
    common = common.sort("count", "value", descending=[True, False]).head(_MAX_CATEGORIES)
    others = int(counts["count"].sum() - common["count"].sum())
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
    after = starts[cuts[(cuts > 0) & (cuts < len(starts))]]
    low, high = numbers[0], numbers[-1]
    margin = max(tolerance, 1e-6 * (high - low), 1e-6 * max(abs(low), abs(high))) or 1e-9  # for float32's rounding
    edges = np.array([low - margin, *(numbers[after - 1] / 2 + numbers[after] / 2), high + margin])
    found = np.bincount(np.searchsorted(edges, numbers), minlength=len(edges) + 1)
    return Histogram(rows=rows_with_values(cells), counts=found.tolist(), edges=edges.tolist())


def rows_with_values(cells: pl.Series) -> int:
    return int((cells.list.len() > 0).sum()) if cells.dtype == pl.List else cells.count()


def _items(cells: pl.Series) -> pl.Series:
    return (cells.explode() if cells.dtype == pl.List else cells).drop_nulls()
