"""Adding a side table's columns to rows, by their key and time."""

import numpy as np
import polars as pl

from widedeep.config.data import Join
from widedeep.sources.hashing import row_hashes
from widedeep.sources.timeline import Timeline


def times_of(rows: pl.DataFrame, join: Join) -> np.ndarray:
    """A row without one gets the latest values."""
    if join.time not in rows.columns:
        return np.full(rows.height, np.inf)
    return rows[join.time].cast(pl.Float64).fill_null(np.inf).to_numpy()


class SideTable:
    def __init__(self, join: Join, rows: pl.DataFrame) -> None:
        self.join, self.rows = join, rows.rechunk()
        self._times, ticks = np.unique(times_of(rows, join), return_inverse=True)
        self._timeline = Timeline.of(row_hashes(rows, join.key), ticks)

    def find(self, rows: pl.DataFrame) -> pl.Series:
        """The table's row for each of these, or null: of those with its key, the last that isn't later than it."""
        ticks = np.searchsorted(self._times, times_of(rows, self.join), side="right")
        starts, stops = self._timeline.before(row_hashes(rows, self.join.key), ticks)
        return pl.Series(stops - 1).set(pl.Series(stops == starts), None)

    def fill(self, rows: pl.DataFrame, found: pl.Series | None = None) -> pl.DataFrame:
        """`rows` with the table's columns. A value that a row has already wins."""
        found = self.find(rows) if found is None else found
        columns = []
        for name in self.join.inputs:
            column = self.rows[name].gather(found)
            column = column.fill_null([]) if column.dtype == pl.List else column
            if (own := rows.get_column(name, default=None)) is not None:
                column = own.zip_with(own.list.len() > 0 if own.dtype == pl.List else own.is_not_null(), column)
            columns.append(column)
        return rows.with_columns(columns)
