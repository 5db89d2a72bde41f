"""Side tables: reading and checking one, and adding its columns to rows by their key."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.config.data import DataConfig, InputType, Join
from widedeep.sources.formats.source import Request
from widedeep.sources.hashing import row_hashes
from widedeep.sources.problems import problems_where, shown
from widedeep.sources.reading import raw_batches
from widedeep.sources.timeline import Timeline
from widedeep.sources.values import parse_frame
from widedeep.support.errors import InputError


def read_side_table(join: Join, config: DataConfig, files: dict[Path, str]) -> pl.DataFrame:
    """Its key, time and inputs under the rows' names for them, in the order that `SideTable` needs."""
    table = pl.concat(frame for path, name in files.items() for frame in _typed_batches(join, config, path, name))
    table = table.drop_nulls(join.key)
    identity = [*join.key, *filter(None, [join.time])]
    if (repeated := table.filter(table.select(identity).is_duplicated())).height:
        example = ", ".join(f"{name} {shown(repeated[name][0])}" for name in join.key)
        fix = "Keep one row for each" + ("" if join.time else ", or give the table a time column (`time` of the join)")
        raise InputError(
            f"{', '.join(files.values())}: {repeated.height:,} rows share their key{' and time' * bool(join.time)} "
            f"with another, such as {example}, which would multiply the rows.",
            fix=fix,
        )
    return table[np.lexsort((_times(table, join), row_hashes(table, join.key)))]


def _typed_batches(join: Join, config: DataConfig, path: Path, name: str) -> Iterator[pl.DataFrame]:
    known = config.key_types | config.types
    names = dict(zip([*(join.table_key or join.key), *join.columns], [*join.key, *join.inputs], strict=True))
    types = {own: known[ours] for own, ours in names.items()}
    if join.time:
        names[since := join.valid_from or join.time] = join.time
        is_date = known[join.time].type == "datetime"
        types[since] = InputType(type="datetime", format=join.time_format) if is_date else known[join.time]
    for batch in raw_batches(path, Request(name, types), join.format):
        frame, problems = parse_frame(batch.frame, types, config.missing, batch.decimal)
        if join.time:
            times = frame[since]
            problems += problems_where(times.is_null(), times, lambda _: "the join needs this row's time. Fill it in.")
        batch.refuse(problems)
        yield frame.rename(names)


def _times(rows: pl.DataFrame, join: Join) -> np.ndarray:
    """A row without one gets the latest values."""
    if join.time not in rows.columns:
        return np.full(rows.height, np.inf)
    return rows[join.time].cast(pl.Float64).fill_null(np.inf).to_numpy()


class SideTable:
    def __init__(self, join: Join, rows: pl.DataFrame) -> None:
        self.join, self.rows = join, rows.rechunk()
        self._times, ticks = np.unique(_times(rows, join), return_inverse=True)
        self._timeline = Timeline.of(row_hashes(rows, join.key), ticks)

    def find(self, rows: pl.DataFrame) -> pl.Series:
        """The table's row for each of these, or null: of those with its key, the last that isn't later than it."""
        ticks = np.searchsorted(self._times, _times(rows, self.join), side="right")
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
