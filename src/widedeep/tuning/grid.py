"""A plain grid: the jobs of Hydra's basic sweeper, checked first and grouped like a study's trials."""

import time
import uuid
from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import BaseFileLock, Timeout
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from widedeep.config.composition import plain_settings
from widedeep.config.project import Project
from widedeep.config.schema import Config
from widedeep.config.validation import validate
from widedeep.experiment.caching import cached_splits
from widedeep.experiment.deferring import reach_store
from widedeep.support.errors import InputError, WideDeepError
from widedeep.support.terminal import say, warn
from widedeep.tracking.groups import Group
from widedeep.tracking.runs import Run
from widedeep.tracking.store import Store
from widedeep.tuning.jobs import Job, Outcome, run_job
from widedeep.tuning.launching import count_workers, launch, with_share_of_cores
from widedeep.tuning.naming import describe_values
from widedeep.tuning.planning import base_of
from widedeep.tuning.space import Values
from widedeep.tuning.summary import conclude, mark_best, summarize
from widedeep.tuning.trainers import Trainer, WorkerLostError, cluster_of, train_here

if TYPE_CHECKING:
    from widedeep.tuning.dask_cluster import DaskCluster

_MAX_LOST_WORKERS = 3
_RUNNING = "grid-"  # and its parent run's id, as the name of a lock


@dataclass(frozen=True)
class _Point:
    overrides: Sequence[str]
    values: Values
    config: Config


@dataclass(frozen=True)
class _GridJob:
    project: Project
    group: Group
    points: Sequence[_Point]
    metric: str
    trainer: Trainer

    def __call__(self, _composed: Any) -> str | None:
        return self.run(HydraConfig.get().job.num)

    def run(self, number: int) -> str | None:
        """Returns why the job failed, if it did."""
        point = self.points[number]
        name = describe_values(point.values) or " ".join(point.overrides)[:100] or "current config"
        outcome = self._outcome(
            Job(number, name, point.values, point.overrides, lambda: point.config, trainer=self.trainer)
        )
        with self.group.parent.store.lock("groups"):
            mark_best(self.group, self.metric)
        say(f"Job {number + 1} of {len(self.points)}, {name}: {outcome.describe(self.metric)}")
        return outcome.error

    def _outcome(self, job: Job) -> Outcome:
        for _ in range(_MAX_LOST_WORKERS):
            try:
                return run_job(self.project, self.group, job)
            except WorkerLostError as error:
                warn(f"{error} Job {job.number + 1} was interrupted.")
        return Outcome(error=f"Its worker died {_MAX_LOST_WORKERS} times. It may need more memory than there is.")


def run_grid(context: HydraContext, master: DictConfig, arguments: Sequence[str]) -> None:
    project, points = Project.find(), _points(context, master, arguments)
    reach_store(project)
    with cluster_of(master) as cluster:
        _run_points(context, master, project, points, cluster)


def _run_points(
    context: HydraContext, master: DictConfig, project: Project, points: list[_Point], cluster: "DaskCluster | None"
) -> None:
    workers, first = min(cluster.size if cluster else count_workers(master), len(points)), points[0].config
    if not cluster:
        points = [_Point(p.overrides, p.values, with_share_of_cores(p.config, workers)) for p in points]
    cached_splits(project, first)  # bad data is refused once, not by every job
    identity, store = uuid.uuid4().hex, Store.of(project)
    _close_killed_grids(store)
    group = Group.open(store, first.name, f"grid-{time.strftime('%m%d')}-{identity[:4]}", identity)
    say(f"Grid {group.name}: {len(points)} job{'s' * (len(points) > 1)}.")
    status, running = "FAILED", store.lock(_RUNNING + group.parent.id)
    try:
        running.acquire()
        task = _GridJob(project, group, points, first.metric, cluster.train if cluster else train_here)
        if cluster:
            results = cluster.run_all([partial(task.run, number) for number in range(len(points))], workers)
        else:
            results = launch(context, master, task, [point.overrides for point in points], workers)
        errors = [error for error in results if error]
        summarize(group, first.metric)
        status = "FAILED" if len(errors) == len(points) else "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    except BrokenProcessPool:
        raise WideDeepError("A worker's process died. It may need more memory: lower hydra.launcher.n_jobs.") from None
    finally:
        _close(group, status, running)
    conclude(group, first.metric)
    if errors:
        raise WideDeepError(f"{len(errors)} of {len(points)} jobs failed. The first: {errors[0]}")


def _close(group: Group, status: str, running: BaseFileLock) -> None:
    try:
        for child in group.children():
            if child.status == "RUNNING":
                group.end_child(child, "KILLED")
        group.parent.set_status(status)
        Path(running.lock_file).unlink(missing_ok=True)
    finally:
        running.release()


def _close_killed_grids(store: Store) -> None:
    """A grid holds a lock while it runs, and removes its file at the end. So a free one is that of a killed grid."""
    for path in store.locks.glob(f"{_RUNNING}*.lock"):
        if (parent := Run.find(store, path.stem.removeprefix(_RUNNING))) and parent.is_running():
            with suppress(Timeout), store.lock(path.stem).acquire(blocking=False) as running:
                _close(Group(parent, experiment="", name=""), "KILLED", running)


def _points(context: HydraContext, master: DictConfig, arguments: Sequence[str]) -> list[_Point]:
    parser = OverridesParser.create(config_loader=context.config_loader)
    params = [f"{key}={value}" for key, value in (master.hydra.sweeper.params or {}).items()]
    overrides = parser.parse_overrides([*params, *arguments])
    for override in overrides:
        if override.is_interval_sweep():
            raise InputError(f"{override.input_line}: a grid can't go through an interval. Add hydra/sweeper=optuna.")
        if override.is_sweep_override() and next(override.sweep_string_iterator(), None) is None:
            raise InputError(f"{override.input_line}: the range is empty.")
    varied = {override.get_key_element() for override in overrides if override.is_sweep_override()}
    points = []
    for job in BasicSweeper.split_arguments(overrides, None)[0]:
        composed = base_of(context.config_loader.load_sweep_config(master, job))
        chosen = [override for override in parser.parse_overrides(job) if override.get_key_element() in varied]
        values = {override.get_key_element().lstrip("+"): override.value() for override in chosen}
        points.append(_Point(job, values, validate(plain_settings(OmegaConf.create(composed.unresolved)))))
    return points
