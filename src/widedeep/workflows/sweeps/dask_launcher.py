"""Running a sweep's trainings on a Dask cluster.

The command keeps the study and does all logging, with one thread for each running job. A thread reserves a free worker,
sends it the files that it lacks, submits the training and waits for its future. The worker prunes against a copy of
the study as it was at the trial's start, so it needs no project, no store and no credentials.
"""

import logging
import os
import shutil
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
from distributed import Client, KilledWorker, Worker, get_worker
from omegaconf import DictConfig

from widedeep.core.config.project import Project
from widedeep.core.digests import digest_of, file_digest
from widedeep.core.errors import InputError, WideDeepError
from widedeep.core.files import remove_unused
from widedeep.core.terminal import say
from widedeep.features.encoded import EncodedData
from widedeep.model.training.history import History, Validation
from widedeep.serving.folder import ModelFolder, Record
from widedeep.workflows.experiment import Experiment
from widedeep.workflows.fingerprints import LIBRARIES, code_digest, outside_files
from widedeep.workflows.sweeps.jobs import (
    ClusterError,
    Curve,
    Trained,
    WorkerLostError,
    load_libraries,
    reason_of,
    train_here,
)

_PLACE = "hydra.launcher.address"
_SECONDS_TO_CONNECT = 5
_POLL_SECONDS = 0.2  # after Polars has installed its signal handler, an untimed wait sits Ctrl-C out
_CHUNK_BYTES = 16 * 2**20
_one_at_a_time = threading.Lock()  # TensorFlow's seeds and threads belong to a worker's whole process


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
    except Exception:  # a wrong address, or what answers on a wrong port, can cause anything
        fix = "Give the tcp://HOST:PORT that `dask scheduler` prints"
        raise InputError(f"no Dask scheduler answers at {address}.", place=_PLACE, fix=fix) from None
    try:
        yield DaskLauncher(client, patience, n_jobs)
    finally:
        with suppress(Exception):
            client.close(timeout=_SECONDS_TO_CONNECT)


class DaskLauncher:
    """A Launcher whose jobs are threads here, and whose trainer is a worker there."""

    processes = 1

    def __init__(self, client: Client, patience: float, n_jobs: int | None) -> None:
        self._client, self._patience = client, patience
        self._busy: set[str] = set()
        self._choosing, self._stopping = threading.Lock(), threading.Event()
        workers = self._await_workers()
        self.n_jobs = n_jobs if n_jobs and n_jobs > 0 else len(workers)

    def run(self, task: Callable[[int], Any], jobs: Sequence[Sequence[str]]) -> list[Any]:
        with ThreadPoolExecutor(self.n_jobs) as pool:
            futures = [pool.submit(task, number) for number in range(len(jobs))]
            try:
                pending = set(futures)
                while pending:
                    done, pending = wait(pending, _POLL_SECONDS, FIRST_EXCEPTION)
                    for future in done:
                        future.result()
            except BaseException:
                self._stopping.set()
                pool.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]

    def trainer(self, experiment: Experiment, origin: Record, out: Path, curve: Curve) -> Trained:
        with self._choosing:  # Dask would give a worker as many trainings as it has threads
            while not (free := self._await_workers() - self._busy):
                self._pause()
            self._busy.add(worker := min(free))
        try:
            remote = _RemoteCurve(curve)
            history, trained, files = self._result(worker, (remote, origin, self._upload_all(worker, experiment)))
        except (OSError, RuntimeError, AttributeError, CancelledError, KilledWorker) as error:
            # Dask has many errors for a broken connection. Who is still there tells what they mean.
            if worker not in self._workers() or isinstance(error, CancelledError | KilledWorker):
                raise WorkerLostError(f"The Dask worker {worker} is gone.") from None
            raise ClusterError(f"The Dask worker {worker} failed: {error}.") from None
        finally:
            self._busy.remove(worker)
        for validation in history.validations:
            curve.add(validation)
        if isinstance(trained, str):
            raise WideDeepError(trained)
        for name, content in files.items():
            _append(out / name, content)
        return trained

    def _result(self, worker: str, request: "_Request") -> "_Answer":
        # Scattered data dies with its worker, so Dask then cancels the task instead of running it again.
        (argument,) = self._client.scatter([request], workers=[worker], hash=False, timeout=_SECONDS_TO_CONNECT)
        future = self._client.submit(_train, argument, key=request[0].task, workers=[worker])
        try:
            while not future.done():
                self._pause()
            return future.result()
        finally:
            future.release()
            argument.release()

    def _upload_all(self, worker: str, experiment: Experiment) -> dict[str, str]:
        """Returns the names, in the worker's cache, of the `data`, the project's `root` and any `parent` model."""
        project = experiment.project

        def call(function: Callable[..., Any], *arguments: Any) -> Any:
            self._pause(0)
            return self._client.run(function, *arguments, workers=[worker])[worker]

        def upload(files: Mapping[str, Path], what: str) -> str:
            key = digest_of({name: file_digest(path, project.digest_memo) for name, path in files.items()})
            if draft := call(_start_upload, key):
                for name, path in files.items():
                    with path.open("rb") as file:
                        for _ in range(0, path.stat().st_size or 1, _CHUNK_BYTES):
                            call(_append, draft / name, file.read(_CHUNK_BYTES))
                call(_finish_upload, draft, key)
                if files:
                    say(f"Sent {what} to {worker} ({sum(p.stat().st_size for p in files.values()) / 1e6:,.1f} MB).")
            return key

        digest = None
        with suppress(ImportError):
            digest = call(code_digest, "train")
        if digest != code_digest("train"):
            cause = f"The Dask worker {worker} lacks this version of widedeep or of {', '.join(LIBRARIES['train'])}."
            raise ClusterError(cause, fix="Install the same ones there, and restart it")
        # A model_fn's file and pretrained embeddings. Those outside the project have to be on the worker already.
        paths = [Path(os.path.normpath(path)) for _, path in outside_files("train", experiment.config, project.root)]
        own = {path.relative_to(project.root).as_posix(): path for path in paths if path.is_relative_to(project.root)}
        folders = {"data": upload(_files_in(experiment.encoded.folder), "the encoded data")}
        if experiment.parent:
            folders["parent"] = upload(_files_in(experiment.parent.path), "the model to start from")
        return folders | {"root": upload(own, "the project's files")}

    def _await_workers(self) -> set[str]:
        deadline = time.monotonic() + self._patience
        if not self._workers():
            say(f"Waiting for a Dask worker, for {self._patience:g} s at most.")
        while not (workers := self._workers()):
            if time.monotonic() >= deadline:
                raise ClusterError("The Dask cluster has no worker.", fix="Start one, or raise hydra.launcher.patience")
            self._pause()
        return workers

    def _workers(self) -> set[str]:
        with suppress(OSError, RuntimeError, AttributeError):  # a client that has given up has no scheduler
            if self._client.status == "running":
                return set(self._client.nthreads())
        raise ClusterError("The Dask scheduler is gone.", fix="Start it, and run the command again")

    def _pause(self, seconds: float = _POLL_SECONDS) -> None:
        if self._stopping.wait(seconds):
            raise KeyboardInterrupt  # only the main thread gets the real one


# The rest runs on a worker.


class _RemoteCurve(Curve):
    """Also stops the training once its task is cancelled, as when the command is gone. Dask can't stop a thread."""

    def __init__(self, original: Curve) -> None:
        super().__init__(original.config, original.claim and original.claim.detached())
        self.task = f"widedeep-{uuid.uuid4().hex}"

    def add(self, validation: Validation) -> bool:
        task = get_worker().state.tasks.get(self.task)
        if not task or task.state == "cancelled":
            raise WideDeepError("The trial was cancelled.")
        return super().add(validation)


_Request = tuple[_RemoteCurve, Record, dict[str, str]]
_Answer = tuple[History, Trained | str, dict[str, bytes]]


def _train(request: _Request) -> _Answer:
    """Returns the validations, how it ended and the model's files. An error is text, as it may not survive pickling."""
    (curve, origin, folders), worker = request, get_worker()
    cache = _cache(worker)
    try:
        with _one_at_a_time, tempfile.TemporaryDirectory(dir=cache) as scratch:
            _fix_threads(curve.config.training.threads or worker.state.nthreads)
            experiment, out = Experiment(Project.at(cache / folders["root"]), curve.config), Path(scratch) / "model"
            experiment.encoded = EncodedData(cache / folders["data"])
            experiment.parent = ModelFolder(cache / folders["parent"]) if "parent" in folders else None
            trained = train_here(experiment, origin, out, curve)
            return curve.history, trained, {name: path.read_bytes() for name, path in _files_in(out).items()}
    except Exception as error:
        return curve.history, reason_of(error), {}


def _fix_threads(count: int) -> None:
    load_libraries()
    from widedeep.model.training.threads import fix_threads

    fix_threads(count)


def _cache(worker: Worker) -> Path:
    return Path(worker.local_directory) / "widedeep"


def _start_upload(key: str, dask_worker: Worker) -> Path | None:
    """Returns an empty draft to send the folder `key` to, or None if the cache has that folder."""
    if (folder := _cache(dask_worker) / key).exists():
        folder.touch()
        return None
    folder.parent.mkdir(exist_ok=True)
    remove_unused(folder.parent)
    return Path(tempfile.mkdtemp(dir=folder.parent))


def _append(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(content)


def _finish_upload(draft: Path, key: str) -> None:
    if draft.with_name(key).exists():  # another command has sent it meanwhile
        shutil.rmtree(draft)
    else:
        draft.rename(draft.with_name(key))


def _files_in(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}
