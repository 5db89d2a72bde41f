"""Hydra's launcher: how many jobs run at a time, and each one's share of the cores."""

import copy
import os
import socket
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import psutil
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from widedeep.config.schema import Config
from widedeep.support.environment import usable_cores
from widedeep.support.errors import InputError, WideDeepError

_SECONDS_BETWEEN_LOOKS = 0.2


def count_workers(master: DictConfig, wanted: int | None = None, cluster_size: int | None = None) -> int:
    """`wanted` is hydra.sweeper.n_jobs. Without it the launcher's n_jobs decides, where -1 is every core."""
    if cluster_size:
        return wanted if wanted and wanted > 0 else cluster_size
    count = wanted or master.hydra.launcher.get("n_jobs", 1)
    if not isinstance(count, int) or count == 0:
        raise InputError(f"hydra.launcher.n_jobs: {count!r} is not allowed. Give a number of jobs, or -1.")
    return count if count > 0 else max(1, usable_cores() + 1 + count)


def with_share_of_cores(config: Config, workers: int) -> Config:
    if workers == 1 or config.training.threads:
        return config
    training = config.training.model_copy(update={"threads": max(1, usable_cores() // workers)})
    return config.model_copy(update={"training": training})


def launch(
    context: HydraContext, master: DictConfig, task: Callable[[Any], Any], jobs: Sequence[Sequence[str]], workers: int
) -> list[Any]:
    """Run `task` for each job's overrides, `workers` at a time. Returns the results, or raises the first error."""
    if workers > 1 and master.hydra.runtime.choices["hydra/launcher"] == "basic":  # which runs one job at a time
        master = copy.deepcopy(master)
        parallel = context.config_loader.load_sweep_config(master, ["hydra/launcher=joblib", *jobs[0]])
        master.hydra.launcher = parallel.hydra.launcher
    if "n_jobs" in master.hydra.launcher:
        OmegaConf.update(master, "hydra.launcher.n_jobs", workers)
    launcher = Plugins.instance().instantiate_launcher(context, _Launched(task), master)
    results = [job.return_value for job in launcher.launch(jobs, initial_job_idx=0)]
    if error := next((result for result in results if isinstance(result, Exception)), None):
        raise error
    return results


@dataclass(frozen=True)
class _Launched:
    task: Callable[[Any], Any]
    host: str = field(default_factory=socket.gethostname)
    pid: int = field(default_factory=os.getpid)

    def __call__(self, composed: Any) -> Any:
        if self.host == socket.gethostname() and self.pid != os.getpid():
            os.environ["TTY_COMPATIBLE"] = "0"  # several progress bars would draw over each other
            if not any(thread.name == __name__ for thread in threading.enumerate()):
                threading.Thread(target=_exit_after, args=(self.pid,), name=__name__, daemon=True).start()
        try:
            return self.task(composed)
        except Exception as error:  # raised, it would get a preamble from Hydra
            if isinstance(error, WideDeepError) or self.pid == os.getpid():
                return error
            raise  # which, unlike returning it, brings a worker's traceback along


def _exit_after(pid: int) -> None:
    """A worker would otherwise outlive a killed command, and go on with the study."""
    try:
        command = psutil.Process(pid)
        while command.is_running() and command.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
    except psutil.NoSuchProcess:
        pass
    os._exit(1)
