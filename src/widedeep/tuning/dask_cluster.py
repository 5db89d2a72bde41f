"""Running a sweep's trainings on a Dask cluster.

The driver keeps the study and all logging, with one thread for each running trial. A thread reserves a free worker,
sends it the files that it lacks, and submits the training. Each validation comes back and waits for the pruner's
verdict, so pruning is as it is in one process, and any store will do, the embedded ones too.
"""

import logging
import os
import pickle
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
from distributed import Client, KilledWorker, Queue
from omegaconf import DictConfig

from widedeep.artifact.folder import ModelFolder, Record
from widedeep.experiment.experiment import Experiment
from widedeep.experiment.fingerprints import code_digest, outside_files
from widedeep.support.digests import digest_of, file_digest
from widedeep.support.errors import InputError, WideDeepError
from widedeep.support.terminal import say
from widedeep.tuning import dask_worker
from widedeep.tuning.dask_worker import POLL_SECONDS, RemoteTraining
from widedeep.tuning.trainers import ClusterError, Observer, WorkerLostError, files_in

_PLACE = "hydra.launcher.address"
_SECONDS_TO_CONNECT = 5
_CHUNK_BYTES = 16 * 2**20


@contextmanager
def connected(settings: DictConfig, n_jobs: int | None) -> Iterator["DaskLauncher"]:
    """A launcher on the scheduler that `hydra.launcher` names. By default it runs one job for each worker."""
    address, patience = settings.address or dask.config.get("scheduler-address", None), settings.patience
    if not isinstance(address, str):
        raise InputError("hydra/launcher=dask needs a scheduler.", fix=f"Add {_PLACE}=tcp://HOST:8786")
    if not isinstance(patience, int | float) or patience < 0:
        raise InputError(f"{patience!r} is not allowed. Give a number of seconds.", place="hydra.launcher.patience")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # it prints tracebacks for what is handled here
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False, name="widedeep")
    except Exception as error:  # what answers on a wrong port can cause anything
        is_malformed = isinstance(error, ValueError | TypeError)
        cause = f"{address!r} can't be used: {error}." if is_malformed else f"no Dask scheduler answers at {address}."
        raise InputError(cause, place=_PLACE, fix="Give the tcp://HOST:PORT that `dask scheduler` prints") from None
    try:
        yield DaskLauncher(client, patience, n_jobs)
    finally:
        with suppress(Exception):
            client.close(timeout=_SECONDS_TO_CONNECT)


class DaskLauncher:
    """A `launching.Launcher` whose jobs are threads here, and whose trainer is a worker there."""

    processes = 1

    def __init__(self, client: Client, patience: float, n_jobs: int | None) -> None:
        self._client, self._patience = client, patience
        self._busy: set[str] = set()
        self._change, self._stopping = threading.Condition(), threading.Event()
        workers = self._await_workers()
        self.n_jobs = n_jobs if n_jobs and n_jobs > 0 else len(workers)

    def run(self, task: Callable[[int], Any], jobs: Sequence[Sequence[str]]) -> list[Any]:
        with ThreadPoolExecutor(self.n_jobs) as pool:
            futures = [pool.submit(task, number) for number in range(len(jobs))]
            try:
                pending = set(futures)
                while pending:  # after Polars has installed its signal handler, an untimed wait sits Ctrl-C out
                    done, pending = wait(pending, POLL_SECONDS, FIRST_EXCEPTION)
                    for future in done:
                        future.result()
            except BaseException:
                self._stopping.set()
                pool.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]

    def trainer(self, experiment: Experiment, origin: Record, out: Path, observe: Observer) -> ModelFolder:
        with self._reserved_worker() as worker:
            try:
                files = self._train(worker, self._upload_all(worker, experiment, origin), observe)
            except (OSError, RuntimeError, AttributeError, CancelledError, KilledWorker) as error:
                # Dask has many errors for a broken connection. Who is still there tells what they mean.
                if worker in self._workers() and not isinstance(error, CancelledError | KilledWorker):
                    raise
                raise WorkerLostError(f"The Dask worker {worker} is gone.") from None
        if isinstance(files, str):
            raise WideDeepError(files)
        for name, content in files.items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).write_bytes(content)
        return ModelFolder(out)

    def _train(self, worker: str, remote: RemoteTraining, observe: Observer) -> dict[str, bytes] | str:
        client, key = self._client, f"widedeep-{uuid.uuid4().hex}"
        # Scattered data dies with its worker, so Dask then cancels the task instead of running it again.
        (argument,) = client.scatter([remote], workers=[worker], hash=False, timeout=_SECONDS_TO_CONNECT)
        with (
            closing(Queue(f"{key}-validations", client)) as validations,
            closing(Queue(f"{key}-verdicts", client)) as verdicts,
        ):
            future = client.submit(dask_worker.train_trial, argument, key, key=key, workers=[worker])
            try:
                while not future.done():
                    self._stop_if_asked()
                    try:
                        message = validations.get(POLL_SECONDS)
                    except TimeoutError:
                        continue
                    if message is None:
                        break
                    observe(*pickle.loads(message))
                    verdicts.put(True)
                return future.result()
            finally:
                verdicts.put(False)
                future.release()
                argument.release()

    def _upload_all(self, worker: str, experiment: Experiment, origin: Record) -> RemoteTraining:
        project = experiment.project
        try:
            is_same = self._call(worker, code_digest, "train") == code_digest("train")
        except ImportError:
            is_same = False
        if not is_same:
            cause = f"The Dask worker {worker} lacks this version of widedeep, TensorFlow or Keras."
            raise ClusterError(cause, fix="Install the same ones there, and restart it")
        # A model_fn's file and pretrained embeddings. Those outside the project have to be on the worker already.
        paths = [Path(os.path.normpath(path)) for _, path in outside_files("train", experiment.config, project.root)]
        own = {path.relative_to(project.root).as_posix(): path for path in paths if path.is_relative_to(project.root)}

        def upload(files: Mapping[str, Path], what: str) -> str:
            key = digest_of({name: file_digest(path, project.digest_memo) for name, path in files.items()})
            if draft := self._call(worker, dask_worker.start_upload, key):
                for name, path in files.items():
                    with path.open("rb") as file:
                        for _ in range(0, path.stat().st_size or 1, _CHUNK_BYTES):
                            self._call(worker, dask_worker.append, f"{draft}/{name}", file.read(_CHUNK_BYTES))
                self._call(worker, dask_worker.finish_upload, draft, key)
                if files:
                    say(f"Sent {what} to {worker} ({sum(p.stat().st_size for p in files.values()) / 1e6:,.1f} MB).")
            return key

        data = upload(files_in(experiment.encoded.folder), "the encoded data")
        parent = upload(files_in(experiment.parent.path), "the model to start from") if experiment.parent else None
        return RemoteTraining(experiment.config, origin, data, parent, upload(own, "the project's files"))

    def _call(self, worker: str, function: Callable[..., Any], *arguments: Any) -> Any:
        self._stop_if_asked()
        try:
            if worker in self._workers():  # or the scheduler would try to reach it for half a minute
                return self._client.run(function, *arguments, workers=[worker])[worker]
        except OSError as error:
            if error.errno and not isinstance(error, ConnectionError | TimeoutError):
                raise ClusterError(f"The Dask worker {worker} failed: {error}.") from None
        raise WorkerLostError(f"The Dask worker {worker} is gone.")

    @contextmanager
    def _reserved_worker(self) -> Iterator[str]:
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
        deadline = time.monotonic() + self._patience
        if not (workers := self._workers()):
            say(f"Waiting for a Dask worker, for {self._patience:g} s at most.")
        while not workers:
            self._stop_if_asked()
            if time.monotonic() >= deadline:
                raise ClusterError("The Dask cluster has no worker.", fix="Start one, or raise hydra.launcher.patience")
            time.sleep(POLL_SECONDS)
            workers = self._workers()
        return workers

    def _workers(self) -> set[str]:
        with suppress(OSError, RuntimeError, AttributeError):  # a client that has given up has no scheduler
            if self._client.status == "running":
                return set(self._client.nthreads())
        raise ClusterError("The Dask scheduler is gone.", fix="Start it, and run the command again")

    def _stop_if_asked(self) -> None:
        if self._stopping.is_set():
            raise KeyboardInterrupt  # only the main thread gets the real one
