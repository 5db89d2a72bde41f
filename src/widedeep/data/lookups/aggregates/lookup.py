"""The lookup of `data.aggregates`."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.core.config.aggregates import Aggregates
from widedeep.core.config.data import DataConfig
from widedeep.core.config.input_type import InputType
from widedeep.core.terminal import warn
from widedeep.core.zones import LOCAL
from widedeep.data.formats.source import Request
from widedeep.data.lookups.aggregates.clock import Clock
from widedeep.data.lookups.aggregates.figures import Index, Queries, measures_of, needs_of
from widedeep.data.lookups.aggregates.index import write_index
from widedeep.data.lookups.aggregates.measures import Measurer
from widedeep.data.lookups.base import Lookup, Misses, TableSource
from widedeep.data.lookups.side_table import SideTable, typed_rows
from widedeep.data.values.hashes import row_hashes
from widedeep.data.values.problems import shown

_NEVER = -(2**62)


class AggregateLookup(Lookup):
    """A row gets figures of the entries that have its key and that were known at its time.

    With the row's time t, a `window` of W that ends B `before` it holds the entries in

        (t - B - W, t - B]    if the table has a `delay`, which is also B's default
        [t - B - W, t - B)    otherwise, so that a row never sees itself or an entry of the same instant
    """

    settings: Aggregates
    expects_misses = True
    share = 1.0  # of the keys, whose entries are stored. `init` tries inputs on a part of a large table.

    @property
    def name(self) -> str:
        return f"aggregates_{self.config.aggregates.index(self.settings)}"

    @property
    def source(self) -> TableSource:
        table, config = self.settings, self.config
        columns = list(self._of_entries.own_types)
        if table.files:
            return TableSource("the table", table.files, columns, table.format)
        patterns = [*config.files, *config.validation_files, *config.test_files]
        return TableSource("the log", patterns, columns, config.format)

    @property
    def summary(self) -> tuple[str, str]:
        table = self.settings
        by = f" by {', '.join(map(repr, table.key))}" * bool(table.key)
        since = f", before each row's {table.time!r}" if table.time else ""
        return "Aggregates", f"{len(table.inputs)} of {table.title}{by}{since}"

    @property
    def stored_settings(self) -> object:
        return self.settings, self._of_entries.types

    @property
    def input_settings(self) -> object:
        return self.settings.model_dump(include={"key", "time", "delay", "inputs"})

    @cached_property
    def clock(self) -> Clock:
        time = self.settings.time
        return Clock((self.config.key_types | self.config.types)[time] if time else InputType(type="integer"))

    @property
    def _table_key(self) -> list[str]:
        return self.settings.table_key or self.settings.key

    @property
    def _table_time(self) -> str | None:
        return self.settings.table_time or self.settings.time

    @cached_property
    def _of_entries(self) -> DataConfig:
        """Settings that describe the table as if it were the data, so that it is read and joined as data is."""
        table, known = self.settings, self.config.key_types | self.config.types
        types = table.types | {own: known[ours] for own, ours in zip(self._table_key, table.key, strict=True)}
        if time := self._table_time:
            kind = self.clock.kind
            usual = InputType(type=kind.type, zone=kind.zone) if table.files else kind
            types[time] = types[time] if time in types and types[time].type == kind.type else usual
            if LOCAL in (types[time].zone, kind.zone):  # times that name no zone are on the other table's clock
                types[time] = types[time].model_copy(update={"zone": kind.zone})
        shared = {name: getattr(self.config, name) for name in ("missing", "bad_rows", "earlier_names")}
        return DataConfig.model_construct(None, label="", types=types, joins=table.joins, **shared)

    @cached_property
    def _steps(self) -> list["Step"]:
        return [Step(join, self._of_entries, self.folder, [self]) for join in self.settings.joins]

    def steps(self) -> list[Lookup]:
        return list(self._steps)

    def read(self, source: TableSource, scratch: Path) -> Iterator[pl.DataFrame]:
        config = self._of_entries
        times = list(filter(None, dict.fromkeys([self._table_time, *(join.time for join in config.joins)])))
        total_row = self.config.total_row
        for path, name in source.files.items():
            request = Request(name, config.own_types, other_names=self.config.other_names)
            yield from typed_rows(path, request, source.format, config, times, needs_times=False, total_row=total_row)

    def store(self, entries: Iterable[pl.DataFrame], scratch: Path) -> None:
        write_index(self._measured(entries), needs_of(self.settings, self.clock), self.path, scratch / "spilled")

    def _measured(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Each entry's key, time and measures. One without a key or a time belongs to no row's past."""
        measurer, untimed = Measurer(list(measures_of(self.settings)), self._of_entries.types), 0
        for batch in batches:
            for step in self._steps:
                batch = step.join(batch)
            batch = batch.drop_nulls(self._table_key) if self._table_key else batch
            times = self._times(batch, self._table_time, round_up=True)
            columns = {"key": key_hashes(batch, self._table_key), "time": times}
            untimed += times.null_count()
            columns |= {str(number): values for number, values in enumerate(measurer(batch))}
            entries = pl.DataFrame(columns).drop_nulls("time")
            yield entries.filter(self.is_in_share(entries["key"].to_numpy())) if self.share < 1 else entries
        if untimed:
            warn(f"{untimed:,} rows of {self.settings.title} have no {self._table_time!r}, and count in no input.")

    def is_in_share(self, keys: np.ndarray) -> np.ndarray:
        return keys <= self.share * 2.0**64

    def _times(self, rows: pl.DataFrame, name: str | None, *, round_up: bool = False) -> pl.Series:
        return self.clock.read(rows, name, round_up=round_up) if name else pl.Series(np.zeros(rows.height, np.int64))

    def open(self) -> None:
        _ = self.index

    @cached_property
    def index(self) -> Index:
        return Index(self.path, self.settings, self.clock)

    def fill(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self._with_inputs(rows, self._queries(rows, self.index.now))

    def fill_and_count(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, Misses]:
        """An example without a time sees nothing, since any entry could be later than it."""
        queries = self._queries(rows, _NEVER)
        unknown = rows.filter(queries.in_given_order(~queries.is_known))
        example = ", ".join(f"{key} {shown(value)}" for key in self.settings.key for value in unknown[key].head(1))
        empty = int((queries.edge(self.index.delay) == queries.edge(None)).sum())
        return self._with_inputs(rows, queries), Misses(unknown.height, example, empty - unknown.height)

    def _queries(self, rows: pl.DataFrame, untimed: int) -> Queries:
        times = self._times(rows, self.settings.time).fill_null(untimed)
        return Queries(self.index, key_hashes(rows, self.settings.key), times.to_numpy())

    def _with_inputs(self, rows: pl.DataFrame, queries: Queries) -> pl.DataFrame:
        inputs = self.settings.inputs
        kept = [column for column in rows if column.name not in inputs]
        return pl.DataFrame([*kept, *(queries.input(name, wanted) for name, wanted in inputs.items())])


class Step(SideTable):
    """One of the `joins` of an aggregated table. It adds its columns to that table's entries, and none to rows."""

    @property
    def name(self) -> str:
        return f"{self.earlier[0].name}_{super().name}"

    def join(self, entries: pl.DataFrame) -> pl.DataFrame:
        return super().fill(entries)

    def open(self) -> None:
        pass

    def fill(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows

    def fill_and_count(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, Misses]:
        return rows, Misses()


def key_hashes(rows: pl.DataFrame, key: list[str]) -> np.ndarray:
    """Of the key's values in their order, whatever its columns are called."""
    columns = pl.DataFrame([rows[name].alias(str(place)) for place, name in enumerate(key)])
    return row_hashes(columns, columns.columns) if key else np.zeros(rows.height, np.uint64)
