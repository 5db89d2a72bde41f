"""The request log. A request only joins a queue, and a thread does the rest."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

from widedeep.server.following import Follower, cause_of
from widedeep.server.log_files import LogFiles
from widedeep.server.log_format import SHADOW_LOGITS
from widedeep.server.log_rows import Answered, header_of, log_rows
from widedeep.server.metrics import Metrics
from widedeep.support.terminal import warn

WRITE_SECONDS = 2.0
MAX_QUEUED_BYTES = 256 << 20
_REQUEST_BYTES = 8 << 10  # what the frames of even one row take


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
            if has_room := self._queued_bytes + size <= MAX_QUEUED_BYTES:
                self._queue.append(request)
                self._queued_bytes += size
        if not has_room:
            metrics.logged_rows.labels("dropped").inc(request.inputs.height)

    @contextmanager
    def writing(self, metrics: Metrics) -> Iterator[None]:
        """Write in the background while the block runs, and what is left when it ends."""
        files = LogFiles(self.folder, lambda outcome, rows: metrics.logged_rows.labels(outcome).inc(rows))
        for outcome in ("written", "dropped"):  # Prometheus sees a rise only in a series that it knew before
            metrics.logged_rows.labels(outcome)
        stop = threading.Event()

        def work() -> None:
            while not stop.wait(WRITE_SECONDS):
                self._write(files, metrics)
            self._write(files, metrics)

        thread = threading.Thread(target=work, name="request log", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            if files.unwritten:
                warn(f"The last {files.unwritten:,} rows couldn't be written to the log, and are lost.")

    def _write(self, files: LogFiles, metrics: Metrics) -> None:
        with self._lock:
            queue, self._queue, self._queued_bytes = self._queue, [], 0
        for _, group in groupby(queue, lambda request: (id(request.served), id(request.shadow), request.time.hour)):
            requests = list(group)
            try:
                rows = log_rows(requests, self._keep, self._warn)
                files.add(header_of(requests[0]), rows, requests[0].time)
            except Exception as error:  # the thread must outlive any one request
                self._warn("Requests are left out of the log", error)
                metrics.logged_rows.labels("dropped").inc(sum(request.inputs.height for request in requests))
                continue
            if self.shadow:
                failed = rows[SHADOW_LOGITS].null_count()
                metrics.shadow_rows.labels("scored").inc(rows.height - failed)
                metrics.shadow_rows.labels("failed").inc(failed)
        files.write()

    def _warn(self, what: str, error: Exception) -> None:
        if what not in self._warned:
            self._warned.add(what)
            warn(f"{what}: {cause_of(error)} This is said only once.")
