"""Reading the rows to monitor, with whatever times, keys, labels and shadow's logits their files have."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from widedeep.core.config.data import DataConfig
from widedeep.core.config.file_format import FileFormat
from widedeep.core.config.input_type import InputType
from widedeep.core.config.overrides import file_overrides
from widedeep.core.config.periods import period_seconds
from widedeep.core.errors import InputError
from widedeep.data.formats.reader import KEPT_PREFIX, raw_batches, read_for_scoring
from widedeep.data.formats.source import Request
from widedeep.data.values.problems import Locate
from widedeep.features.seasons import time_column
from widedeep.serving import log_format
from widedeep.serving.advice import for_commands
from widedeep.serving.folder import ModelFolder

Types = Mapping[str, InputType]

_PROBED_BYTES = 1 << 16
_MAX_LOGITS = 1 << 21  # of a batch


class TimedBatch(NamedTuple):
    """Rows of one file. `frame` has the canonical inputs, and such labels and keys as the file has."""

    frame: pl.DataFrame
    locate: Locate
    seconds: np.ndarray  # since 1970; NaN for a row without a time
    header: log_format.Header | None = None  # of a request log

    def kept(self, column: str) -> pl.Series | None:
        return self.frame[KEPT_PREFIX + column].alias(column) if KEPT_PREFIX + column in self.frame else None

    def take(self, rows: np.ndarray) -> "TimedBatch":
        return TimedBatch(self.frame[rows], lambda row: self.locate(int(rows[row])), self.seconds[rows], self.header)


@dataclass(frozen=True)
class MonitoredFile:
    """One file, and how to read it."""

    path: Path
    name: str
    data: DataConfig
    format: FileFormat = field(default_factory=FileFormat)

    def has(self, column: str, beside: Types) -> bool:
        """Whether the file has the column. `beside` are columns that it must have, by which its header is found."""
        data = self.data
        request = Request(
            self.name, beside, [column], (), data.format, data.label, _PROBED_BYTES, other_names=data.other_names
        )
        try:
            return next(raw_batches(self.path, request, self.format), None) is not None
        except InputError:  # any other fault is reported when the file is read
            return False

    def refusal(self, types: Types) -> InputError | None:
        """Why its first rows can't be read as these types, if they can't."""
        try:
            next(self.read(types), None)
        except InputError as error:
            return error
        return None

    def read(
        self, types: Types, keep: Sequence[str] = (), optional: Sequence[str] = (), time: str | None = None
    ) -> Iterator[TimedBatch]:
        """Canonical columns of `types`, and those of `keep` as they are, under KEPT_PREFIX."""
        done = 0
        try:
            for frame in read_for_scoring(
                self.path, self.data, types, name=self.name, format=self.format, keep=keep, optional=optional
            ):
                seconds = frame[time].to_numpy() if time else np.full(frame.height, np.nan)
                yield TimedBatch(frame, lambda row, done=done: f"{self.name}, row {done + row + 1}", seconds)  # type: ignore[misc]
                done += frame.height
        except InputError as error:
            raise for_commands(error) from None


class MonitoredRows:
    """The rows of the files to monitor. `settings` are KEY=VALUE texts that say how the files are saved.

    `time` names the column of times. By default it is a log's own, or the one that the model's data is split by.
    `last` is a period such as 7d, counted back from the newest row.
    """

    def __init__(
        self,
        paths: Mapping[Path, str],
        model: ModelFolder,
        settings: Sequence[str] = (),
        time: str | None = None,
        last: str | None = None,
    ) -> None:
        inputs, timed = model.config.request_types(), _time_type(model.config.data, time)
        if time in inputs and inputs[time].type != "datetime":
            raise InputError(f"--time: the model reads {time!r} as {inputs[time].type}.", fix="Name a column of times")
        self.data, types, format = file_overrides(settings, model.config.data, inputs | timed)
        self._inputs, self._time = ({name: types[name] for name in names} for names in (inputs, timed))
        self._needed = {name: types[name] for name in model.config.required_types}
        self._is_time_named, self._batch_rows = time is not None, max(1, _MAX_LOGITS // len(model.task.outputs))
        files = [MonitoredFile(path, name, self.data, format) for path, name in paths.items()]
        self._start: float
        files, self._start = self._recent(files, last) if last is not None else (files, -np.inf)
        self._files: list[tuple[MonitoredFile, log_format.Header | None]] = []
        self._refusals: list[InputError] = []
        for file in files:  # a log may hold the rows of a model with other inputs
            header = log_format.read_header(file.path)
            if header and header.model.digest != model.digest and (refusal := file.refusal(self._needed)):
                self._refusals.append(refusal)
            else:
                self._files.append((file, header))
        if self._refusals and not self._files:
            raise self._refusals[-1]

    def notes(self) -> Iterator[str]:
        if self._refusals:
            yield f"Log files of a model with other inputs are left out: {len(self._refusals):,}. {self._refusals[-1]}"

    def batches(self, keys: Sequence[str], optional: Mapping[str, InputType | None]) -> Iterator[TimedBatch]:
        """`keys` are kept as they are, as is an `optional` column without a type. A log's older files may lack them."""
        for key in keys:
            if all(header and not file.has(key, {}) for file, header in reversed(self._files)) and self._files:
                fix = f"Serve with --keep {key}, or join by {log_format.REQUEST_ID}"
                raise InputError(f"The log has no column {key!r}.", fix=fix)
        for file, header in self._files:
            time = self._time_column(file)
            present = {name: kind for name, kind in optional.items() if file.has(name, self._needed)}
            types = {name: kind for name, kind in present.items() if kind} | time | self._inputs
            kept = [key for key in keys if not header or file.has(key, {})]
            kept += [name for name, kind in present.items() if not kind]
            kept += [log_format.SHADOW_LOGITS] if header and header.shadow else []
            may_lack = [name for name in self._inputs if name not in self._needed and name not in time]
            for batch in file.read(types, kept, may_lack, next(iter(time), None)):
                rows = np.flatnonzero(np.nan_to_num(batch.seconds) > self._start)
                for first in range(0, len(rows), self._batch_rows):
                    yield batch._replace(header=header).take(rows[first : first + self._batch_rows])

    def _time_column(self, file: MonitoredFile) -> dict[str, InputType]:
        """Its name and type, or nothing: a file may lack a split's time column, or count weeks or visits in it."""
        if not self._is_time_named and file.has(log_format.TIME, {}):
            return {log_format.TIME: InputType(type="datetime")}
        return self._time if self._is_time_named or (self._time and not file.refusal(self._time)) else {}

    def _recent(self, files: list[MonitoredFile], last: str) -> tuple[list[MonitoredFile], float]:
        """The files that reach into the last period, and when that begins."""
        try:
            period, newest = period_seconds(last), []
        except ValueError as error:
            raise InputError(error, place="--last") from None
        for file in files:
            if not (time := self._time_column(file)):
                raise InputError(f"--last: {file.name} has no times.", fix="Name their column with --time")
            batches = file.read(time, time=next(iter(time)))
            newest.append(max((np.nanmax(batch.seconds, initial=-np.inf) for batch in batches), default=-np.inf))
        start = max(newest) - period
        return [file for file, latest in zip(files, newest, strict=True) if latest > start], start


def _time_type(data: DataConfig, named: str | None) -> dict[str, InputType]:
    """The column that is named or, failing that, the one of a split by time, with the format that training had."""
    name = named or time_column(data)
    usual = InputType(type="datetime", format=data.split.format if name == data.split.column else None)
    kind = data.types.get(name or "", usual)
    if name and (named or kind.type == "datetime"):
        return {name: kind if kind.type == "datetime" else usual}
    return {}
