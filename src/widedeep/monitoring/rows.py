"""Reading the rows to monitor, with whatever times, keys, labels and shadow's logits their files have."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.artifact.folder import ModelFolder
from widedeep.config.data import DataConfig, FileFormat, InputType, period_seconds
from widedeep.config.overrides import file_overrides
from widedeep.inference.advice import for_commands
from widedeep.server import log_format
from widedeep.server.log_format import Header, read_header
from widedeep.sources.formats.source import Request
from widedeep.sources.problems import Locate
from widedeep.sources.reading import KEPT_PREFIX, raw_batches, read_for_scoring
from widedeep.sources.tables import Tables
from widedeep.support.errors import InputError

_PROBED_BYTES = 1 << 16
_TIME = InputType(type="datetime")


@dataclass(frozen=True)
class Table:
    """One file, and how to read it."""

    path: Path
    name: str
    data: DataConfig
    format: FileFormat = field(default_factory=FileFormat)

    def has(self, column: str, beside: Mapping[str, InputType]) -> bool:
        """`beside` are columns that it must have anyway, by which its header is found."""
        request = Request(
            self.name, beside, [column], fallback=self.data.format, label=self.data.label, block_bytes=_PROBED_BYTES
        )
        try:
            return next(raw_batches(self.path, request, self.format), None) is not None
        except InputError:  # any other fault is reported when the file is read
            return False

    def read(
        self, types: Mapping[str, InputType], keep: Sequence[str] = (), optional: Sequence[str] = ()
    ) -> Iterator[tuple[pl.DataFrame, Locate]]:
        """Canonical columns of `types`, and those of `keep` as they are, under KEPT_PREFIX."""
        done = 0
        try:
            for frame in read_for_scoring(
                self.path, self.data, types, name=self.name, format=self.format, keep=keep, optional=optional
            ):
                yield frame, lambda row, done=done: f"{self.name}, row {done + row + 1}"  # type: ignore[misc]
                done += frame.height
        except InputError as error:
            raise for_commands(error) from None


@dataclass(frozen=True)
class Batch:
    """`frame` has the canonical inputs, and the further columns that were asked for and that its file has."""

    frame: pl.DataFrame
    locate: Locate
    seconds: np.ndarray | None  # since 1970; NaN for a row without a time
    header: Header | None  # of a request log

    def kept(self, column: str) -> pl.Series | None:
        return self.frame[KEPT_PREFIX + column].alias(column) if KEPT_PREFIX + column in self.frame else None


class MonitoredRows:
    """`time` names the time column. By default it is a log's own, or the one that the model's data is split by.

    `last` is a period such as 7d, counted back from the newest row.
    """

    def __init__(
        self,
        files: Mapping[Path, str],
        model: ModelFolder,
        settings: Sequence[str] = (),
        time: str | None = None,
        last: str | None = None,
    ) -> None:
        self._optional, self._sides = model.config.optional_inputs, Tables(model.config.data, model.path)
        inputs, timed = model.config.request_types(), _time_type(model.config.data, time)
        if time in inputs and inputs[time].type != "datetime":
            raise InputError(f"--time: the model reads {time!r} as {inputs[time].type}.", fix="Name a column of times")
        self.data, types, format = file_overrides(settings, model.config.data, inputs | timed)
        self._inputs, self._time = ({name: types[name] for name in names} for names in (inputs, timed))
        self._is_time_named = time is not None
        self._tables = [Table(path, name, self.data, format) for path, name in files.items()]
        try:
            self._period = period_seconds(last) if last is not None else None
        except ValueError as error:
            raise InputError(error, place="--last") from None

    def batches(
        self, keep: Sequence[str] = (), optional: Mapping[str, InputType | None] | None = None
    ) -> Iterator[Batch]:
        """Every file must have the columns of `keep`. An `optional` column without a type is kept as it is, too."""
        tables, start = self._recent_tables(self._period) if self._period else (self._tables, None)
        needed = {name: kind for name, kind in self._inputs.items() if name not in self._optional}
        for table in tables:
            header, time = read_header(table.path), self._time_column(table)
            if header and (lacking := [name for name in keep if not table.has(name, {})]):
                fix = f"Serve with --keep {lacking[0]}, or join by {log_format.REQUEST_ID}"
                raise InputError(f"The log {table.name} has no column {lacking[0]!r}.", fix=fix)
            present = {name: kind for name, kind in (optional or {}).items() if table.has(name, needed)}
            types = {name: kind for name, kind in present.items() if kind} | time | self._inputs
            kept = [*keep, *(name for name, kind in present.items() if not kind)]
            kept += [log_format.SHADOW_LOGITS] if header and header.shadow else []
            for frame, locate in table.read(types, kept, [name for name in self._optional if name not in time]):
                batch = Batch(
                    self._sides.complete(frame), locate, frame[next(iter(time))].to_numpy() if time else None, header
                )
                yield batch if start is None else _since(batch, start)

    def _time_column(self, table: Table) -> dict[str, InputType]:
        """Its name and type, or nothing."""
        if self._is_time_named:
            return self._time
        if table.has(log_format.TIME, {}):
            return {log_format.TIME: _TIME}
        return self._time if self._time and _holds(table, self._time) else {}

    def _recent_tables(self, period: float) -> tuple[list[Table], float]:
        """Older files aren't read again, so they may be from a model with other inputs."""
        newest = []
        for table in self._tables:
            if not (time := self._time_column(table)):
                raise InputError(f"--last: {table.name} has no times.", fix="Name their column with --time")
            times = (frame[next(iter(time))].drop_nulls().to_numpy() for frame, _ in table.read(time))
            newest.append(max(chain([-np.inf], (part.max() for part in times if len(part)))))
        start = max(newest) - period
        return [table for table, latest in zip(self._tables, newest, strict=True) if latest > start], start


def _time_type(data: DataConfig, named: str | None) -> dict[str, InputType]:
    """The column that is named or, failing that, the one of a split by time, with the format that training had."""
    name = named or (data.events.time if data.events else data.split.column if data.split.by == "time" else None)
    usual = InputType(type="datetime", format=data.split.format if name == data.split.column else None)
    kind = data.types.get(name or "", usual)
    if name and (named or kind.type == "datetime"):
        return {name: kind if kind.type == "datetime" else usual}
    return {}


def _holds(table: Table, types: Mapping[str, InputType]) -> bool:
    """A file may lack a split's time column, or it may count weeks or visits, which are no dates."""
    try:
        return next(table.read(types), None) is not None
    except InputError:
        return False


def _since(batch: Batch, start: float) -> Batch:
    assert batch.seconds is not None
    rows = np.flatnonzero(batch.seconds > start)
    return Batch(batch.frame[rows], lambda row: batch.locate(int(rows[row])), batch.seconds[rows], batch.header)
