"""The lookup of `data.joins`: a table with one row for each key, or for each key and time."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from widedeep.core.config.data import DataConfig
from widedeep.core.config.file_format import FileFormat
from widedeep.core.config.join import Join
from widedeep.core.errors import InputError
from widedeep.core.terminal import warn
from widedeep.data.formats.reader import raw_batches
from widedeep.data.formats.source import Request
from widedeep.data.formats.totals import TotalRow
from widedeep.data.lookups.base import Lookup, Misses, TableSource
from widedeep.data.lookups.timeline import Timeline, find
from widedeep.data.splits.folder import read_part
from widedeep.data.values.hashes import row_hashes
from widedeep.data.values.instants import exact_name, exact_times
from widedeep.data.values.parse import parse_frame
from widedeep.data.values.problems import problems_where, shown


class SideTable(Lookup):
    """A row gets the columns of the last entry that has its key and isn't later than it. A value that it has wins.

    The table is stored as one Parquet file, sorted by the key's hash and then by time.
    """

    settings: Join

    @property
    def name(self) -> str:
        return f"join_{self.config.joins.index(self.settings)}.parquet"

    @property
    def source(self) -> TableSource:
        join = self.settings
        times = [join.valid_from or join.time] if join.time else []
        columns = [*(join.table_key or join.key), *times, *join.columns]
        return TableSource("the side table", join.files, columns, join.format)

    @property
    def summary(self) -> tuple[str, str]:
        join = self.settings
        since = f", as it was at each row's {join.time!r}" if join.time else ""
        return "Join", f"{join.files[0]} by {', '.join(map(repr, join.key))}{since}"

    @property
    def stored_settings(self) -> object:
        """Of all joins, as one's key may be another's column."""
        return [(join, [self.config.types[name] for name in join.inputs]) for join in self.config.joins]

    def read(self, source: TableSource, scratch: Path) -> Iterable[pl.DataFrame]:
        return [read_side_table(self.settings.model_copy(update={"format": source.format}), self.config, source.files)]

    def store(self, entries: Iterable[pl.DataFrame], scratch: Path) -> None:
        """Of entries with one key and time the last is kept, so that a newer row replaces the table's own."""
        table, join = pl.concat(entries), self.settings
        table = table.filter(_identities(table, join).select(pl.struct(pl.all()).is_last_distinct()).to_series())
        with self.path.open("wb") as file:
            table[np.lexsort((_times_of(table, join), row_hashes(table, join.key)))].write_parquet(file)

    def follow(self, previous: Self, source: TableSource, scratch: Path) -> bool:
        if is_same := previous.origin is not None and previous.origin.statuses == source.statuses:
            self.rows, self.index = previous.rows, previous.index
        return is_same

    def open(self) -> None:
        _ = self.index

    @cached_property
    def rows(self) -> pl.DataFrame:
        return read_part(self.path).rechunk()

    @cached_property
    def index(self) -> tuple[np.ndarray, Timeline]:
        times, ticks = np.unique(_times_of(self.rows, self.settings), return_inverse=True)
        return times, Timeline.of(row_hashes(self.rows, self.settings.key), ticks)

    def fill(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self._with_entries(rows, self._entries(rows))

    def fill_and_count(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, Misses]:
        entries, (_, timeline) = self._entries(rows), self.index
        lacking = rows.filter(entries.is_null())
        unknown = lacking.filter(find(timeline.keys, row_hashes(lacking, self.settings.key)) < 0)
        example = ", ".join(f"{key} {shown(value)}" for key in self.settings.key for value in unknown[key].head(1))
        return self._with_entries(rows, entries), Misses(unknown.height, example, lacking.height - unknown.height)

    def _entries(self, rows: pl.DataFrame) -> pl.Series:
        """The number of each row's entry, or null."""
        join, (times, timeline) = self.settings, self.index
        if join.time and (exact := exact_name(join.time)) in rows.columns and exact not in self.rows.columns:
            rows = pl.DataFrame([column for column in rows if column.name != exact])  # a stored table may lack them
        ticks = np.searchsorted(times, _times_of(rows, join), side="right")
        starts, stops = timeline.before(row_hashes(rows, join.key), ticks)
        return pl.Series(stops - 1).set(pl.Series(stops == starts), None)

    def _with_entries(self, rows: pl.DataFrame, entries: pl.Series) -> pl.DataFrame:
        columns = []
        for name in self.settings.inputs:
            column = self.rows[name].gather(entries)
            column = column.fill_null([]) if column.dtype == pl.List else column
            if (own := rows.get_column(name, default=None)) is not None:
                column = own.zip_with(own.list.len() > 0 if own.dtype == pl.List else own.is_not_null(), column)
            columns.append(column)
        return rows.with_columns(columns)


def _times_of(rows: pl.DataFrame, join: Join) -> np.ndarray:
    """A row without a time comes after all others."""
    times = exact_times(rows, join.time) if join.time else np.full(rows.height, np.nan, complex)
    return np.where(np.isnan(times), np.inf, times)


def _identities(table: pl.DataFrame, join: Join) -> pl.DataFrame:
    """Each entry's key and time."""
    keys, times = pl.DataFrame([table[name].alias(f"key {name}") for name in join.key]), _times_of(table, join)
    return keys.with_columns(time=times.real, rest=times.imag)


def read_side_table(join: Join, config: DataConfig, files: dict[Path, str]) -> pl.DataFrame:
    """Its key, time and inputs under the rows' names for them."""
    table = pl.concat(frame for path, name in files.items() for frame in _typed_batches(join, config, path, name))
    table = table.drop_nulls(join.key)
    if (repeated := table.filter(_identities(table, join).is_duplicated())).height:
        example = ", ".join(f"{name} {shown(repeated[name][0])}" for name in join.key)
        fix = "Keep one row for each" + ("" if join.time else ", or give the table a time column (`time` of the join)")
        raise InputError(
            f"{', '.join(files.values())}: {repeated.height:,} rows share their key{' and time' * bool(join.time)} "
            f"with another, such as {example}, which would multiply the rows.",
            fix=fix,
        )
    return table


def _typed_batches(join: Join, config: DataConfig, path: Path, name: str) -> Iterator[pl.DataFrame]:
    known = config.key_types | config.types
    names = dict(zip([*(join.table_key or join.key), *join.columns], [*join.key, *join.inputs], strict=True))
    types = {own: known[ours] for own, ours in names.items()}
    if join.time:
        names[since := join.valid_from or join.time] = join.time
        kind = known[join.time]
        types[since] = kind.model_copy(update={"format": join.time_format}) if kind.type == "datetime" else kind
    ordering = [since] if join.time else []
    names |= {exact_name(own): exact_name(names[own]) for own in ordering if types[own].type == "datetime"}
    for frame in typed_rows(path, Request(name, types, other_names=config.other_names), join.format, config, ordering):
        yield frame.rename(names)


def typed_rows(
    path: Path,
    request: Request,
    format: FileFormat,
    config: DataConfig,
    times: Sequence[str],
    *,
    needs_times: bool = True,
    total_row: TotalRow | None = None,
) -> Iterator[pl.DataFrame]:
    """A table's canonical rows, with the nanoseconds of its `times`. Bad rows fare as `data.bad_rows` says."""
    skipped, first = 0, None
    for batch in raw_batches(path, request, format, total_row):
        frame, problems = parse_frame(batch.frame, request.types, config.missing, batch.decimal, times)
        for own in (frame[name] for name in times if needs_times):
            problems += problems_where(own.is_null(), own, lambda _: "the join needs this row's time. Fill it in.")
        if config.bad_rows == "error":
            batch.refuse(problems)
        usable = np.ones(frame.height, bool)
        for problem in problems:
            usable[problem.rows] = False
        skipped, first = skipped + len(batch.broken) + int((~usable).sum()), first or batch.first_fault(problems)
        yield frame.filter(usable) if problems else frame
    if skipped:
        warn(f"Skipped bad rows of {request.name}: {skipped:,}. The first: {first}")
