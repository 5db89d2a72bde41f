"""What a trainer is given and may raise, and the trainer that works in this process."""

import gc
from collections.abc import Callable
from functools import cache
from pathlib import Path

from widedeep.artifact.folder import ModelFolder, Record
from widedeep.artifact.history import Validation
from widedeep.experiment.experiment import Experiment
from widedeep.support.environment import quieten_libraries
from widedeep.support.errors import WideDeepError

# Gets each validation, and the number of threads that train. It stops the training by raising.
Observer = Callable[[Validation, int], None]


class WorkerLostError(WideDeepError):
    """The process that trained is gone, which says nothing about the trial."""


class ClusterError(WideDeepError):
    """No trial can run, so the sweep stops."""


Trainer = Callable[[Experiment, Record, Path, Observer], ModelFolder]  # writes the model to the path


@cache
def load_libraries() -> None:
    """Import TensorFlow, and keep its objects out of the collection that follows each job."""
    quieten_libraries()  # a worker doesn't start at the command's entry point
    import widedeep.experiment.train  # noqa: F401

    gc.collect()
    gc.freeze()


def train_here(experiment: Experiment, origin: Record, out: Path, observe: Observer) -> ModelFolder:
    load_libraries()
    from widedeep.training.threads import use_threads

    threads = use_threads(experiment.config.training.threads)
    return experiment.train(out, origin=origin, on_validation=lambda found: observe(found, threads), export=False)


def files_in(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}
