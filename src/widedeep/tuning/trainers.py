"""What a trainer is given and may raise, and the trainer that works in this process."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from widedeep.artifact.folder import ModelFolder, Record
from widedeep.columns.encoded import EncodedData
from widedeep.config.project import Project
from widedeep.config.schema import Config
from widedeep.support.environment import quieten_libraries
from widedeep.support.errors import WideDeepError
from widedeep.training.history import Validation

# Gets each validation, and the number of threads that train. It stops the training by raising.
Observer = Callable[[Validation, int], None]


class WorkerLostError(WideDeepError):
    """The process that trained is gone, which says nothing about the trial."""


class ClusterError(WideDeepError):
    """No trial can run, so the sweep stops."""


@dataclass(frozen=True)
class Training:
    config: Config
    data: EncodedData
    parent: ModelFolder | None
    origin: Record


Trainer = Callable[[Project, Training, Path, Observer], ModelFolder]  # writes the model to the path


@cache
def load_libraries() -> None:
    """Import TensorFlow, and keep its objects out of the collection that follows each job."""
    quieten_libraries()  # a worker doesn't start at the command's entry point
    import widedeep.experiment.train  # noqa: F401

    gc.collect()
    gc.freeze()


def train_here(project: Project, training: Training, out: Path, observe: Observer) -> ModelFolder:
    load_libraries()
    from widedeep.experiment.train import train
    from widedeep.training.threads import use_threads

    threads = use_threads(training.config.training.threads)
    return train(
        training.config,
        training.data,
        out,
        root=project.root,
        parent=training.parent,
        origin=training.origin,
        on_validation=lambda validation: observe(validation, threads),
        export=False,
    )


def files_in(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}
