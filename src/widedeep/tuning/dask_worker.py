"""What runs on a Dask worker. It only trains, so it needs no project, no store and no credentials.

`train_trial` is a Dask task. The driver calls the others through `Client.run`, to fill the worker's cache of folders.
"""

import gc
import pickle
import shutil
import tempfile
import threading
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from distributed import Queue, Worker, get_worker

from widedeep.artifact.folder import ModelFolder, Record
from widedeep.artifact.history import Validation
from widedeep.columns.encoded import EncodedData
from widedeep.config.project import Project
from widedeep.config.schema import Config
from widedeep.experiment.experiment import Experiment
from widedeep.support.errors import WideDeepError
from widedeep.support.files import remove_unused
from widedeep.tuning.trainers import files_in, load_libraries, train_here

POLL_SECONDS = 0.2
_one_at_a_time = threading.Lock()  # TensorFlow's seeds and threads belong to the process, which commands may share


@dataclass(frozen=True)
class RemoteTraining:
    """A `Training` whose `data`, `parent` and project `root` are the keys of folders in the worker's cache."""

    config: Config
    origin: Record
    data: str
    parent: str | None
    root: str


def _cache(worker: Worker) -> Path:
    return Path(worker.local_directory) / "widedeep"


def start_upload(key: str, dask_worker: Worker) -> str | None:
    """Returns the name of an empty draft to send the folder `key` to, or None if the cache has that folder."""
    if (folder := _cache(dask_worker) / key).exists():
        folder.touch()
        return None
    folder.parent.mkdir(exist_ok=True)
    remove_unused(folder.parent)
    return Path(tempfile.mkdtemp(dir=folder.parent)).name


def append(name: str, content: bytes, dask_worker: Worker) -> None:
    (path := _cache(dask_worker) / name).parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(content)


def finish_upload(draft: str, key: str, dask_worker: Worker) -> None:
    cache = _cache(dask_worker)
    if (cache / key).exists():  # another command has sent it meanwhile
        shutil.rmtree(cache / draft)
    else:
        (cache / draft).rename(cache / key)


def train_trial(remote: RemoteTraining, key: str) -> dict[str, bytes] | str:
    """Returns the model's files, or an error as text, since a model_fn's own errors may not survive pickling.

    Each validation goes to the queue KEY-validations, and waits in KEY-verdicts for whether to go on.
    """
    worker = get_worker()
    cache = _cache(worker)

    def observe(validation: Validation, threads: int) -> None:
        validations.put(pickle.dumps((validation, threads)))
        # Dask cancels the task when the driver has gone, but can't stop its thread.
        while (task := worker.state.tasks.get(key)) and task.state != "cancelled":
            with suppress(TimeoutError):
                if verdicts.get(POLL_SECONDS):
                    return
                break
        raise WideDeepError("The trial was stopped.")

    with closing(Queue(f"{key}-validations")) as validations, closing(Queue(f"{key}-verdicts")) as verdicts:
        try:
            with _one_at_a_time, tempfile.TemporaryDirectory(dir=cache) as scratch:
                _fix_threads(remote.config.training.threads or worker.state.nthreads)
                parent = ModelFolder(cache / remote.parent) if remote.parent else None
                experiment = Experiment(Project.at(cache / remote.root), remote.config)
                experiment.encoded, experiment.parent = EncodedData(cache / remote.data), parent
                model = train_here(experiment, remote.origin, Path(scratch) / "model", observe)
                return {name: path.read_bytes() for name, path in files_in(model.path).items()}
        except Exception as error:
            return str(error) if isinstance(error, WideDeepError) else f"{type(error).__name__}: {error}"
        finally:
            validations.put(None)  # so that the driver needn't poll for the end
            gc.collect()  # a model's graphs hold each other


def _fix_threads(count: int) -> None:
    load_libraries()
    import tensorflow as tf

    from widedeep.training.threads import use_threads

    use_threads(count)
    tf.constant(0)  # the first op fixes the pools at that size
