"""The request log. A request only joins a queue. A thread makes its rows, scores the shadow and writes the files.

Refused requests are only counted. If the thread is 256 MiB behind, the newest requests are dropped. A request without
an `X-Request-Id` gets a new one, which its answer has in that header. A shadow's own inputs are logged too.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.core.config.input_type import InputType
from widedeep.core.errors import InputError
from widedeep.core.terminal import warn
from widedeep.data.values.parse import canonical_frame
from widedeep.serving import log_format
from widedeep.serving.inputs import blank_row
from widedeep.serving.predictor import PREDICTION_KEYS, Predictor
from widedeep.workflows.serve.bodies import read_body, request_rows
from widedeep.workflows.serve.follower import Follower, Served, cause_of, repeating
from widedeep.workflows.serve.log_files import LogFiles
from widedeep.workflows.serve.metrics import Metrics

WRITE_SECONDS = 2.0
MAX_QUEUED_BYTES = 256 << 20
_REQUEST_BYTES = 8 << 10  # what the frames of even one row take


@dataclass(frozen=True)
class Answered:
    """One request, with the models that were in use when it came."""

    id: str
    time: datetime
    body: bytes
    content_type: str
    served: Served
    shadow: Served | None
    inputs: pl.DataFrame  # canonical
    predictions: pl.DataFrame


class RequestLog:
    """`keep` names fields to log besides the inputs. `shadow` scores every request that is logged."""

    def __init__(self, folder: Path, keep: Sequence[str] = (), shadow: Follower | None = None) -> None:
        self.folder, self.shadow, self._keep = folder, shadow, keep
        self._queue: list[Answered] = []
        self._queued_bytes, self._lock = 0, threading.Lock()
        self._warned: set[str] = set()

    def add(self, request: Answered, metrics: Metrics) -> None:
        """Never waits. If the writer has fallen far behind, the request is counted and dropped."""
        size = _REQUEST_BYTES + 2 * len(request.body) + 8 * request.predictions.height * request.predictions.width
        with self._lock:
            if self._queued_bytes + size > MAX_QUEUED_BYTES:
                metrics.logged_rows.labels("dropped").inc(request.inputs.height)
            else:
                self._queue.append(request)
                self._queued_bytes += size

    @contextmanager
    def writing(self, metrics: Metrics) -> Iterator[None]:
        """Write in the background while the block runs, and what is left when it ends."""
        files = LogFiles(self.folder, lambda outcome, rows: metrics.logged_rows.labels(outcome).inc(rows))
        for outcome in ("written", "dropped"):  # Prometheus sees a rise only in a series that it knew before
            metrics.logged_rows.labels(outcome)
        try:
            with repeating(lambda: self._write(files, metrics), WRITE_SECONDS):
                yield
        finally:
            self._write(files, metrics)
            if files.unwritten:
                warn(f"The last {files.unwritten:,} rows couldn't be written to the log, and are lost.")

    def _write(self, files: LogFiles, metrics: Metrics) -> None:
        with self._lock:
            queue, self._queue, self._queued_bytes = self._queue, [], 0
        for _, group in groupby(queue, lambda request: (id(request.served), id(request.shadow), request.time.hour)):
            first, *_ = requests = list(group)
            try:
                header = log_format.Header(model=_logged(first.served), shadow=first.shadow and _logged(first.shadow))
                files.add(header, rows := self._rows(requests), first.time)
            except Exception as error:  # the thread must outlive any one request
                self._warn("Requests are left out of the log", error)
                metrics.logged_rows.labels("dropped").inc(sum(request.inputs.height for request in requests))
                continue
            if self.shadow:
                metrics.shadow_rows.labels("scored").inc(rows[log_format.SHADOW_LOGITS].count())
                metrics.shadow_rows.labels("failed").inc(rows[log_format.SHADOW_LOGITS].null_count())
        files.write()

    def _rows(self, requests: list[Answered]) -> pl.DataFrame:
        """The log's rows for requests that the same models answered."""
        first, heights = requests[0], [request.inputs.height for request in requests]
        of_request = np.repeat(np.arange(len(requests)), heights)
        inputs = pl.concat([request.inputs for request in requests], rechunk=True)
        predictions = pl.concat([request.predictions for request in requests], rechunk=True)
        columns = [
            pl.Series(log_format.TIME, [request.time for request in requests]).gather(of_request),
            pl.Series(log_format.REQUEST_ID, [request.id for request in requests]).gather(of_request),
            pl.Series(log_format.ROW, np.concatenate([np.arange(height) for height in heights])),
            *_identity(first.served, log_format.MODEL, inputs.height),
            *(pl.concat([self._kept(one, name) for one in requests]) for name in self._keep if name not in inputs),
            *inputs,
            *(column.alias(log_format.PREDICTED + column.name) for column in predictions),
        ]
        if first.shadow:
            taken = {column.name for column in columns}
            columns += _identity(first.shadow, log_format.SHADOW_MODEL, inputs.height)
            columns += [c for c in self._shadow_rows(first.shadow.predictor, requests, inputs) if c.name not in taken]
        return pl.DataFrame(columns).rechunk()

    def _kept(self, request: Answered, name: str) -> pl.Series:
        """A field that the model doesn't read, as text. It is null if the request lacks it."""
        types = {name: InputType(type="text")}
        try:
            others = request.served.predictor.config.data.other_names
            values = canonical_frame(read_body(request.body, request.content_type, types, other_names=others), types)[
                name
            ]
            if len(values) == request.inputs.height:
                return values
        except InputError as error:
            self._warn(f"A request is logged without {name!r}", error)
        return pl.Series(name, dtype=pl.String).clear(request.inputs.height)

    def _shadow_rows(self, shadow: Predictor, requests: list[Answered], inputs: pl.DataFrame) -> pl.DataFrame:
        """The shadow's inputs and predictions, which are null for a request that it can't score."""
        if _reads_alike(shadow, requests[0].served.predictor):
            with suppress(Exception):  # one by one, below, a bad request spoils only its own rows
                return _scored(shadow, pl.DataFrame([inputs[name] for name in shadow.inputs]))
        blank, parts = _scored(shadow, shadow.complete(blank_row(shadow.request_types))), []
        for request in requests:
            try:
                part = _scored(shadow, request_rows(shadow, request.body, request.content_type))
                if part.height != request.inputs.height:
                    raise InputError(f"It finds {part.height:,} rows in a request of {request.inputs.height:,}.")
            except Exception as error:
                self._warn("The shadow can't score a request", error)
                part = blank.clear(request.inputs.height)
            parts.append(part)
        return pl.concat(parts)

    def _warn(self, what: str, error: Exception) -> None:
        if what not in self._warned:
            self._warned.add(what)
            warn(f"{what}: {cause_of(error)} This is said only once.")


def _logged(served: Served) -> log_format.LoggedModel:
    task = served.predictor.task
    meaning = {"task": task.describe(), "outputs": task.outputs, "decision": task.decision}
    return log_format.LoggedModel.model_validate({**served.identity, **meaning})


def _identity(served: Served, prefix: str, rows: int) -> list[pl.Series]:
    return [pl.Series(prefix + key, [value] * rows, pl.String) for key, value in served.identity.items()]


def _reads_alike(shadow: Predictor, served: Predictor) -> bool:
    """Whether rows that were parsed for the served model suit the shadow, which can then score them all at once."""
    ours, theirs = shadow.config.data, served.config.data
    return (
        all(served.inputs.get(name) == kind for name, kind in shadow.inputs.items())
        and not shadow.optional  # its own side tables may be newer
        and (ours.missing, ours.format.decimal) == (theirs.missing, theirs.format.decimal)
    )


def _scored(shadow: Predictor, rows: pl.DataFrame) -> pl.DataFrame:
    outputs = shadow.outputs(rows, [*PREDICTION_KEYS, "logits"])
    predictions = [c.alias(log_format.SHADOW_PREDICTED + c.name) for c in shadow.prediction_frame(outputs)]
    logits = pl.Series(log_format.SHADOW_LOGITS, shadow.bounded_logits(outputs).astype(np.float64)).arr.to_list()
    return rows.hstack([*predictions, logits])
