"""A Dask cluster, as the command sees it.

The command keeps the study and all logging, with one thread for each trial that is running. A thread borrows a free
worker, sends it the files that it lacks, and has it train. Each validation comes back and waits for the verdict, so
pruning is as it is in one process, and any store will do, the embedded ones too.
"""

import logging
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
from distributed import Client
from omegaconf import DictConfig

from widedeep.artifact.folder import ModelFolder
from widedeep.config.project import Project
from widedeep.experiment.fingerprints import outside_files
from widedeep.support.digests import digest_of, file_digest
from widedeep.support.errors import InputError, WideDeepError
from widedeep.support.terminal import say
from widedeep.tuning import dask_worker as remote
from widedeep.tuning.trainers import ClusterError, Observer, Training, WorkerLostError

_PLACE = "hydra.launcher.address"
_SECONDS_TO_CONNECT = 5
_SECONDS_BETWEEN_LOOKS = 0.2


@contextmanager
def connected(settings: DictConfig) -> Iterator["DaskCluster"]:
    address, patience = settings.address or dask.config.get("scheduler-address", None), settings.patience
    if not isinstance(address, str):
        raise InputError(f"hydra/launcher=dask needs a scheduler. Add {_PLACE}=tcp://HOST:8786.")
    if not isinstance(patience, int | float) or patience < 0:
        raise InputError(f"hydra.launcher.patience: {patience!r} is not allowed. Give a number of seconds.")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # it prints tracebacks for what is handled here
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False, name="widedeep")
    except Exception as error:  # what answers on a wrong port can cause anything
        is_malformed = isinstance(error, ValueError | TypeError)
        problem = f"{address!r} can't be used: {error}" if is_malformed else f"no Dask scheduler answers at {address}"
        raise InputError(f"{_PLACE}: {problem}. Give the tcp://HOST:PORT that `dask scheduler` prints.") from None
    try:
        yield DaskCluster(client, patience)
    finally:
        with suppress(Exception):
            client.close(timeout=_SECONDS_TO_CONNECT)


class DaskCluster:
    def __init__(self, client: Client, patience: float) -> None:
        self._client, self._patience = client, patience
        self._busy: set[str] = set()
        self._change, self._stopping = threading.Condition(), threading.Event()
        self.size = len(self._await_workers())

    def run_all(self, jobs: Sequence[Callable[[], Any]], at_a_time: int) -> list[Any]:
        """The jobs' results. After an error or Ctrl-C, the trials that are running are stopped."""
        with ThreadPoolExecutor(at_a_time) as pool:
            futures = [pool.submit(job) for job in jobs]
            try:
                pending = set(futures)
                while pending:  # after Polars has installed its signal handler, an untimed wait sits Ctrl-C out
                    done, pending = wait(pending, _SECONDS_BETWEEN_LOOKS, FIRST_EXCEPTION)
                    for future in done:
                        future.result()
            except BaseException:
                self._stopping.set()
                pool.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]

    def train(self, project: Project, training: Training, out: Path, observe: Observer) -> ModelFolder:
        with self._borrowed() as worker:
            order = self._order(worker, project, training)
            self._call(worker, remote.open_trial, order.token)
            task = self._client.submit(remote.train_trial, order, key=order.token, workers=[worker])
            try:
                for name, size in self._follow(worker, order.token, task, observe).items():
                    (out / name).parent.mkdir(parents=True, exist_ok=True)
                    with (out / name).open("wb") as file:
                        for start in range(0, size, remote.CHUNK_BYTES):
                            file.write(self._call(worker, remote.read, order.token, name, start))
            finally:
                with suppress(WideDeepError):
                    self._call(worker, remote.close_trial, order.token)
                task.release()
        return ModelFolder(out)

    def _follow(self, worker: str, token: str, task: Any, observe: Observer) -> dict[str, int]:
        """Returns the size of each of the model's files."""
        go_on = False
        while True:
            self._stop_if_asked()
            kind, content = self._call(worker, remote.listen, token, go_on)
            if go_on := kind == "validation":
                observe(*content)
            elif kind == "done":
                return content
            elif kind == "error":
                raise WideDeepError(content)
            elif kind == "lost" or task.done():
                raise WorkerLostError(f"The Dask worker {worker} was restarted.")

    def _order(self, worker: str, project: Project, training: Training) -> remote.Order:
        try:
            is_same = self._call(worker, remote.code_version) == remote.code_version()
        except ImportError:
            is_same = False
        if not is_same:
            raise ClusterError(
                f"The Dask worker {worker} lacks this version of widedeep, TensorFlow or Keras. "
                "Install the same ones there, and restart it."
            )
        # A model_fn's file and pretrained embeddings. Those outside the project have to be on the worker already.
        paths = [Path(os.path.normpath(path)) for _, path in outside_files("train", training.config, project.root)]
        own = {path.relative_to(project.root).as_posix(): path for path in paths if path.is_relative_to(project.root)}

        def send(files: Mapping[str, Path], what: str) -> str:
            return self._send(worker, files, what, project.digest_memo)

        return remote.Order(
            token=f"widedeep-{uuid.uuid4().hex}",
            config=training.config,
            origin=training.origin,
            data=send(_files_in(training.data.folder), "the encoded data"),
            parent=send(_files_in(training.parent.path), "the model to start from") if training.parent else None,
            root=send(own, "the project's files"),
        )

    def _send(self, worker: str, files: Mapping[str, Path], what: str, memo: Path) -> str:
        """Returns the folder's key, which follows from its content. A worker keeps it for later trials and sweeps."""
        key = digest_of({name: file_digest(path, memo) for name, path in files.items()})
        if draft := self._call(worker, remote.offer, key):
            for name, path in files.items():
                with path.open("rb") as file:
                    for _ in range(0, path.stat().st_size or 1, remote.CHUNK_BYTES):
                        self._stop_if_asked()
                        self._call(worker, remote.append, draft, name, file.read(remote.CHUNK_BYTES))
            self._call(worker, remote.keep, draft, key)
            if files:
                say(f"Sent {what} to {worker} ({sum(path.stat().st_size for path in files.values()) / 1e6:,.1f} MB).")
        return key

    def _call(self, worker: str, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            if worker in self._workers():  # or the scheduler would try to reach it for half a minute
                return self._client.run(function, *arguments, workers=[worker])[worker]
        except OSError as error:
            if error.errno and not isinstance(error, ConnectionError | TimeoutError):
                raise ClusterError(f"The Dask worker {worker} failed: {error}.") from None
        raise WorkerLostError(f"The Dask worker {worker} is gone.")

    @contextmanager
    def _borrowed(self) -> Iterator[str]:
        with self._change:
            while not (free := sorted(self._await_workers() - self._busy)):
                self._change.wait(1)
            self._busy.add(free[0])
        try:
            yield free[0]
        finally:
            with self._change:
                self._busy.remove(free[0])
                self._change.notify()

    def _await_workers(self) -> set[str]:
        deadline, has_told = time.monotonic() + self._patience, False
        while True:
            self._stop_if_asked()
            if workers := self._workers():
                return workers
            if time.monotonic() >= deadline:
                raise ClusterError("The Dask cluster has no worker. Start one, or raise hydra.launcher.patience.")
            if not has_told:
                say(f"Waiting for a Dask worker, for {self._patience:g} s at most.")
                has_told = True
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    def _workers(self) -> set[str]:
        with suppress(OSError, RuntimeError, AttributeError):  # a client that has given up has no scheduler
            if self._client.status == "running":
                return set(self._client.nthreads())
        raise ClusterError("The Dask scheduler is gone. Start it, and run the command again.")

    def _stop_if_asked(self) -> None:
        if self._stopping.is_set():
            raise KeyboardInterrupt  # only the main thread gets the real one


def _files_in(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}
