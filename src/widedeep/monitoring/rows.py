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
from widedeep.support.errors import InputError

_PROBED_BYTES = 1 << 16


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

    def read(self, types: Mapping[str, InputType], keep: Sequence[str] = ()) -> Iterator[tuple[pl.DataFrame, Locate]]:
        """Canonical columns of `types`, and those of `keep` as they are, under KEPT_PREFIX."""
        done = 0
        try:
            for frame in read_for_scoring(self.path, self.data, types, name=self.name, format=self.format, keep=keep):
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
        self.data, self._inputs, format = file_overrides(settings, model.config.data, model.config.inputs())
        self._tables = [Table(path, name, self.data, format) for path, name in files.items()]
        self._time = time
        try:
            self._period = period_seconds(last) if last is not None else None
        except ValueError as error:
            raise InputError(error, place="--last") from None

    def batches(
        self, keep: Sequence[str] = (), optional: Mapping[str, InputType | None] | None = None
    ) -> Iterator[Batch]:
        """Every file must have the columns of `keep`. An `optional` column without a type is kept as it is, too."""
        tables, start = self._recent_tables(self._period) if self._period else (self._tables, None)
        for table in tables:
            header, time = read_header(table.path), self._time_column(table)
            if header and (lacking := [name for name in keep if not table.has(name, {})]):
                fix = f"Serve with --keep {lacking[0]}, or join by {log_format.REQUEST_ID}"
                raise InputError(f"The log {table.name} has no column {lacking[0]!r}.", fix=fix)
            present = {name: kind for name, kind in (optional or {}).items() if table.has(name, self._inputs)}
            types = {name: kind for name, kind in present.items() if kind} | time | self._inputs
            kept = [*keep, *(name for name, kind in present.items() if not kind)]
            kept += [log_format.SHADOW_LOGITS] if header and header.shadow else []
            for frame, locate in table.read(types, kept):
                batch = Batch(frame, locate, frame[next(iter(time))].to_numpy() if time else None, header)
                yield batch if start is None else _since(batch, start)

    def _time_column(self, table: Table) -> dict[str, InputType]:
        """Its name and type, or nothing."""
        split, moment = self.data.split, InputType(type="datetime")
        if not self._time and read_header(table.path):
            return {log_format.TIME: moment}
        name = self._time or (split.column if split.by == "time" else None)
        if name == split.column:
            moment = InputType(type="datetime", format=split.format)
        kind = self._inputs.get(name or "") or self.data.types.get(name or "", moment)
        if self._time:
            if name in self._inputs and kind.type != "datetime":
                raise InputError(f"--time: the model reads {name!r} as {kind.type}.", fix="Name a column of times")
            return {self._time: kind if kind.type == "datetime" else moment}
        if name and kind.type == "datetime" and table.has(name, self._inputs) and _holds(table, name, kind):
            return {name: kind}
        has_log_time = table.has(log_format.TIME, self._inputs)  # as a log has that was saved again
        return {log_format.TIME: InputType(type="datetime")} if has_log_time else {}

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


def _holds(table: Table, column: str, kind: InputType) -> bool:
    """A split's time column may count weeks or visits, which are no dates."""
    try:
        return next(table.read({column: kind}), None) is not None
    except InputError:
        return False


def _since(batch: Batch, start: float) -> Batch:
    assert batch.seconds is not None
    rows = np.flatnonzero(batch.seconds > start)
    return Batch(batch.frame[rows], lambda row: batch.locate(int(rows[row])), batch.seconds[rows], batch.header)
