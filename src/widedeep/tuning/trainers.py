"""Where a trial's training happens: in this process, or on a worker of a Dask cluster."""

import gc
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from omegaconf import DictConfig

from widedeep.artifact.folder import ModelFolder, Record
from widedeep.columns.encoded import EncodedData
from widedeep.config.project import Project
from widedeep.config.schema import Config
from widedeep.support.errors import WideDeepError, missing_extra
from widedeep.training.history import Validation

if TYPE_CHECKING:
    from widedeep.tuning.dask_cluster import DaskCluster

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


class Trainer(Protocol):
    def __call__(self, project: Project, training: Training, out: Path, observe: Observer) -> ModelFolder: ...


@cache
def load_libraries() -> None:
    """Import TensorFlow, and keep its objects out of the collection that follows each job."""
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


def cluster_of(master: DictConfig) -> "AbstractContextManager[DaskCluster | None]":
    """The Dask cluster that Hydra's launcher names, if it names one."""
    if master.hydra.runtime.choices["hydra/launcher"] != "dask":
        return nullcontext()
    try:
        from widedeep.tuning.dask_cluster import connected
    except ModuleNotFoundError as error:
        if error.name not in ("dask", "distributed"):
            raise
        raise missing_extra("hydra/launcher=dask", "dask") from None
    return connected(master.hydra.launcher)
