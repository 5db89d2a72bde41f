"""Running an Optuna study for Hydra's multirun, and leaving no trial running however it ends."""

import time
from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool
from typing import TYPE_CHECKING, Any

from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf
from optuna.trial import TrialState

from widedeep.config.project import Project
from widedeep.config.schema import Config
from widedeep.experiment.deferring import reach_store
from widedeep.experiment.experiment import Experiment
from widedeep.sources.splits import Splits
from widedeep.support.digests import digest_of
from widedeep.support.errors import InputError, WideDeepError
from widedeep.support.terminal import say, warn
from widedeep.tasks import comparable_metrics, watched_metric
from widedeep.tracking.store import Store
from widedeep.tuning.launching import Launcher, open_launcher
from widedeep.tuning.planning import plan_space, refuse_unfair_metric
from widedeep.tuning.settings import SweeperSettings, sweeper_settings
from widedeep.tuning.space import Space
from widedeep.tuning.storage import storage_at
from widedeep.tuning.study import SharedStudy, comparable_settings, error_of, is_interrupted

if TYPE_CHECKING:
    from widedeep.tuning.worker import Worker

_LABEL_KEYS = ("label", "task", "classes", "positive", "weight")


def run_study(context: HydraContext, master: DictConfig, arguments: Sequence[str]) -> None:
    project = Project.find()
    settings = sweeper_settings(OmegaConf.to_container(master.hydra.sweeper, resolve=True))  # type: ignore[arg-type]
    space = plan_space(context, master, settings.params or {}, arguments)
    continuous = next((parameter.key for parameter in space.parameters if not parameter.is_discrete), None)
    if settings.sampler.name == "grid" and continuous:
        raise InputError("the grid sampler can't go through an interval. Use choice() or range().", place=continuous)
    current = space.config({})
    metric = watched_metric(task := current.data.make_task(), settings.metric or current.metric, "hydra.sweeper.metric")
    if metric not in (current.metric, "loss", *comparable_metrics(task)):
        raise InputError(
            f"hydra.sweeper.metric: training doesn't report {metric}.", setting=f"training.metric={metric}"
        )
    refuse_unfair_metric((parameter.key for parameter in space.parameters), current, metric, "hydra.sweeper.metric")
    storage = storage_at(settings.storage, project)
    storage.check()
    reach_store(project)
    with open_launcher(context, master, settings.n_jobs) as launcher:
        splits = Experiment(project, current).splits
        if not splits.rows("validation"):
            raise InputError(
                "A study compares trials on the validation split, which is empty. Set data.split.validation."
            )
        data = _data_identity(current, splits)
        name = settings.study_name or _default_name(master, space, settings, metric, data)
        study = SharedStudy(storage, name, metric, space, settings)
        identity = study.begin(data)

        # Bad input has been refused by now, without the wait for MLflow.
        from widedeep.tracking.groups import Group
        from widedeep.tuning.worker import Worker

        with study.lock():
            group = Group.open(Store.of(project), current.name, name, identity)
        first, deadline = len(study.trials()), time.time() + settings.timeout if settings.timeout else None
        trainer, processes = launcher.trainer, launcher.processes
        worker = Worker(project, storage, group, space, settings, metric, splits, trainer, processes, first, deadline)
        _supervise(launcher, study, worker)


def _supervise(launcher: Launcher, study: SharedStudy, worker: "Worker") -> None:
    from widedeep.tuning.summary import print_best, summarize

    _close_abandoned(study, worker)
    done, budget = len(study.counted()), worker.settings.n_trials
    say(
        f"Study {study.name}: {f'{done} of ' if done else ''}{budget} trials{' done' * bool(done)}, by {worker.metric}."
    )
    if done and not worker.group.children() and not study.trials(TrialState.RUNNING):
        warn("This MLflow store lacks the study's earlier trials, so only new ones can be compared and adopted.")
    status = "FAILED"
    try:
        if done < budget:
            _launch_workers(launcher, study, worker, min(launcher.n_jobs, budget - done))
        errors = [error for trial in study.trials() if (error := error_of(trial))]
        if errors and not study.trials(TrialState.COMPLETE, TrialState.RUNNING):
            reasons = "".join(f"\n  {reason}" for reason in list(dict.fromkeys(reversed(errors)))[:3])
            raise WideDeepError(f"Every trial of {study.name} has failed, so it stops after {len(errors)}:{reasons}")
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        say(f"Interrupted. The same command continues the study {study.name}.")
        raise
    finally:
        _close_abandoned(study, worker, has_died=status == "FINISHED")
        with study.lock():
            if status == "FINISHED":
                logs = {p.key for p in worker.space.parameters if getattr(p.distribution, "log", False)}
                summarize(worker.group, worker.metric, logs)
            # Of several commands on one study, the last to end closes the parent run.
            if not study.trials(TrialState.RUNNING):
                worker.group.parent.set_status(status)
    if len(study.counted()) < budget:
        say("The time limit is reached." if worker.is_out_of_time() else "Every combination has been tried.")
    print_best(worker.group, worker.metric)


def _launch_workers(launcher: Launcher, study: SharedStudy, worker: "Worker", count: int) -> None:
    # Hydra's copy of a worker's config describes no trial, and would hold the storage's URL.
    overrides = [*worker.space.fixed, "hydra.output_subdir=null"]
    while True:
        started = len(study.trials())
        try:
            launcher.run(worker, [overrides] * count)
            return
        except BrokenProcessPool:
            if len(study.trials()) == started:
                raise WideDeepError("A worker died before its first trial. Try a lower hydra.sweeper.n_jobs.") from None
            warn("A worker's process died. The trials that were running are tried again.")
            _close_abandoned(study, worker)


def _close_abandoned(study: SharedStudy, worker: "Worker", *, has_died: bool = True) -> None:
    """End, in Optuna and in MLflow, the trials whose processes are gone."""
    study.interrupt_abandoned(has_died=has_died)
    failed = {trial.number: trial for trial in study.trials(TrialState.FAIL)}
    for child in worker.group.children():
        if (trial := failed.get(child.number)) and child.status in ("RUNNING", "FINISHED"):
            worker.group.end_child(child, "KILLED" if is_interrupted(trial) else "FAILED", error_of(trial))


def _data_identity(config: Config, splits: Splits) -> dict[str, Any]:
    digests = {f"the {split} split": splits.digest(split) for split in ("train", "validation")}
    return digests | {f"data.{key}": config.data.plain()[key] for key in _LABEL_KEYS}


def _default_name(master: DictConfig, space: Space, settings: SweeperSettings, metric: str, data: object) -> str:
    """A name that follows from all that affects the scores, so that only the same command continues the study."""
    searched = sorted(repr(parameter) for parameter in space.parameters)
    how = settings.sampler.plain(), settings.pruner.plain()
    digest = digest_of(comparable_settings(space.config({})), searched, how, metric, data)
    return f"{master.hydra.runtime.choices.get('sweep') or 'study'}-{digest[:6]}"
