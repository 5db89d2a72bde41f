"""A plain grid: the jobs of Hydra's basic sweeper, checked first and grouped like a study's trials."""

import time
import uuid
from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from widedeep.config.composition import plain_settings
from widedeep.config.project import Project
from widedeep.config.schema import Config
from widedeep.config.validation import validate
from widedeep.support.errors import InputError, WideDeepError
from widedeep.support.terminal import say
from widedeep.sweep.jobs import Job, run_job
from widedeep.sweep.launching import count_workers, launch, with_share_of_cores
from widedeep.sweep.naming import describe_values
from widedeep.sweep.planning import base_of
from widedeep.sweep.space import Values
from widedeep.sweep.summary import conclude, mark_best, summarize
from widedeep.tracking.groups import Group
from widedeep.tracking.store import Store
from widedeep.workflow.caching import cached_splits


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

    def __call__(self, _composed: Any) -> str | None:
        """Returns why the job failed, if it did."""
        number = HydraConfig.get().job.num
        point = self.points[number]
        name = describe_values(point.values) or " ".join(point.overrides)[:100] or "current config"
        outcome = run_job(
            self.project, self.group, Job(number, name, point.values, point.overrides, lambda: point.config)
        )
        with self.group.parent.store.lock("groups"):
            mark_best(self.group, self.metric)
        say(f"Job {number + 1} of {len(self.points)}, {name}: {outcome.describe(self.metric)}")
        return outcome.error


def run_grid(context: HydraContext, master: DictConfig, arguments: Sequence[str]) -> None:
    project, points = Project.find(), _points(context, master, arguments)
    workers, first = min(count_workers(master), len(points)), points[0].config
    points = [_Point(point.overrides, point.values, with_share_of_cores(point.config, workers)) for point in points]
    cached_splits(project, first)  # bad data is refused once, not by every job
    identity = uuid.uuid4().hex
    group = Group.open(Store.of(project), first.name, f"grid-{time.strftime('%m%d')}-{identity[:4]}", identity)
    say(f"Grid {group.name}: {len(points)} job{'s' * (len(points) > 1)}.")
    status = "FAILED"
    try:
        task = _GridJob(project, group, points, first.metric)
        errors = [error for error in launch(context, master, task, [p.overrides for p in points], workers) if error]
        summarize(group, first.metric)
        status = "FAILED" if len(errors) == len(points) else "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    except BrokenProcessPool:
        raise WideDeepError("A worker's process died. It may need more memory: lower hydra.launcher.n_jobs.") from None
    finally:
        for child in group.children():
            if child.status == "RUNNING":
                group.end_child(child, "KILLED")
        group.parent.set_status(status)
    conclude(group, first.metric)
    if errors:
        raise WideDeepError(f"{len(errors)} of {len(points)} jobs failed. The first: {errors[0]}")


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
