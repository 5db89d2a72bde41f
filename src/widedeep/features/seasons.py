"""How far each input moves with time by its nature, so that `widedeep monitor` doesn't take that for drift.

A month or a year follows the calendar. A temperature follows the seasons, and the training rows show by how much:
its seasonal distance is how far a day, or a sixteenth of those rows, lay from the rest beyond chance. The predictions
get the mean of these, weighted by importance. If training saw a whole cycle, a value outside it is still a fault.
"""

import numpy as np
import polars as pl

from widedeep.core.config.data import DataConfig
from widedeep.data.examples import examples_of
from widedeep.features.distributions import Histogram, jensen_shannon

DAY_SECONDS = 86_400
_YEAR_SECONDS, _YEARS_OF_USE = 365 * DAY_SECONDS, 30
_PERIODS = 16
_FEW_VALUES = 50
_CYCLES = {"hour": 24, "weekday": 7, "day": 31, "week": 53, "month": 12, "ordinal_day": 366}
_MIN_ROWS_A_VALUE = 5  # with fewer, any input could seem to follow a part of the date


def time_column(data: DataConfig) -> str | None:
    """The column that says when a row happened, if the settings name one."""
    return examples_of(data).time or (data.split.column if data.split.by == "time" else None)


def with_seasons(histograms: dict[str, Histogram], sample: pl.DataFrame, data: DataConfig) -> dict[str, Histogram]:
    """The histograms of `sample`, with their fields `seasonal`, `is_complete` and `commonest` filled in."""
    time = time_column(data)
    dates = [name for name in sample.columns if name in data.types and data.types[name].type == "datetime"]
    moments = {name: _as_datetime(sample[name]) for name in dict.fromkeys([*dates, *filter(None, [time])])}
    parts = [(getattr(moment.dt, part)(), size) for moment in moments.values() for part, size in _CYCLES.items()]
    years = [moment.dt.year() for moment in moments.values()]
    periods = _periods(sample[time].cast(pl.Float64).fill_null(0).to_numpy()) if time else []

    def measured(histogram: Histogram, cells: pl.Series) -> Histogram:
        distance = max((_seasonal_distance(histogram, cells, period) for period in periods), default=0.0)
        others = [measured(other, cells) for other in histogram.others]
        update = {"seasonal": round(distance, 3), "others": others}
        if distance and cells.dtype != pl.List and cells.n_unique() <= _FEW_VALUES:  # as of a flag for holidays
            update["is_complete"] = cells.filter(periods[1] <= periods[1].max() // 2).n_unique() == cells.n_unique()
        return histogram.model_copy(update=update)

    found = {}
    for name, histogram in histograms.items():
        cells = sample[name]
        if name in dates:
            commonest = int(cells.drop_nulls().unique_counts().to_numpy().max()) / histogram.rows
            found[name] = histogram.model_copy(update={"commonest": commonest, "seasonal": float(name == time)})
        elif cycles := [part.drop_nulls().n_unique() == size for part, size in parts if _follows(cells, part)]:
            found[name] = histogram.model_copy(update={"seasonal": 1.0, "is_complete": any(cycles)})
        # An age follows the year of birth too, so of any other time than the row's only the year itself counts.
        elif (
            name == time or (time and _follows(cells, moments[time].dt.year())) or any(_equals(cells, y) for y in years)
        ):
            found[name] = histogram.model_copy(update={"seasonal": 1.0})
        else:
            found[name] = measured(histogram, cells)
    return found


def _as_datetime(seconds: pl.Series) -> pl.Series:
    return (seconds.cast(pl.Float64).clip(-6e10, 2e11) * 1000).cast(pl.Int64).cast(pl.Datetime("ms"))


def _follows(cells: pl.Series, part: pl.Series) -> bool:
    """Whether the part of a date decides the input's value, in whatever spelling."""
    if cells.dtype == pl.List or not 1 < cells.drop_nulls().n_unique() <= part.n_unique():
        return False
    pairs = pl.DataFrame({"part": part, "cell": cells}).drop_nulls()
    return pairs.n_unique() == pairs["part"].n_unique() <= pairs.height / _MIN_ROWS_A_VALUE and pairs.height > 0


def _equals(cells: pl.Series, year: pl.Series) -> bool:
    return cells.dtype != pl.List and (cells.cast(pl.Float64, strict=False) == year).mean() == 1


def _periods(times: np.ndarray) -> list[np.ndarray]:
    """Two ways to number the rows' periods from 0: by day, and in parts with equally many rows."""
    earlier = np.searchsorted(np.sort(times), times)
    return [np.unique(key, return_inverse=True)[1] for key in (times // DAY_SECONDS, earlier * _PERIODS // len(times))]


def _seasonal_distance(histogram: Histogram, cells: pl.Series, periods: np.ndarray) -> float:
    """How far a period's values lie from the others', less what shuffled rows show. 0 if the periods are alike."""
    rows, bins = histogram.locate(cells)

    def table(of_row: np.ndarray) -> np.ndarray:
        """[periods, bins], without empty bins and unusually small periods."""
        counts = np.zeros((periods.max() + 1, len(histogram.counts)))
        np.add.at(counts, (of_row[rows], bins), 1)
        sizes = counts.sum(axis=1)
        counts = counts[sizes >= np.median(sizes[sizes > 0]) / 2]
        return counts[:, counts.any(axis=0)]

    counts = table(periods)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    pearson, freedom = ((counts - expected) ** 2 / expected).sum(), (counts.shape[0] - 1) * (counts.shape[1] - 1)
    if not freedom or pearson <= freedom + max(freedom / 2, 5 * (2 * freedom) ** 0.5):
        return 0.0
    noise = _furthest(table(np.random.default_rng(0).permutation(periods)))
    return float(max(_furthest(counts) ** 2 - noise**2, 0.0) ** 0.5)


def _furthest(counts: np.ndarray) -> float:
    """Each period is compared with all. A trend shows only against the past, so the later ones are with that too."""
    distances, half = jensen_shannon(counts, counts.sum(axis=0)), (len(counts) + 1) // 2
    distances[half:] = np.maximum(distances[half:], jensen_shannon(counts[half:], counts.cumsum(axis=0)[half - 1 : -1]))
    return float(np.quantile(distances, 0.99))  # one broken day among many is no season


def plausible_times(histogram: Histogram) -> Histogram:
    """Times always move on, so all count alike but those far before or after the training rows', such as 1970."""
    first, last = histogram.edges[0], histogram.edges[-1]
    edges = [first - max(last - first, _YEAR_SECONDS), last + _YEARS_OF_USE * _YEAR_SECONDS]
    names = ["times long before training's", "plausible times", "times long after training's"]
    return Histogram(rows=histogram.rows, counts=[0, histogram.rows, 0], edges=edges, names=names)
