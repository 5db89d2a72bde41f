"""Running an Optuna study for Hydra's multirun, and leaving no trial running however it ends."""

import math
import time
from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import Any

from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf
from optuna.trial import TrialState

from widedeep.core.config.project import Project
from widedeep.core.config.schema import Config
from widedeep.core.digests import digest_of
from widedeep.core.errors import InputError, WideDeepError
from widedeep.core.tasks import comparable_metrics, watched_metric
from widedeep.core.terminal import say, warn
from widedeep.data.splits.folder import Splits
from widedeep.tracking.groups import Group
from widedeep.tracking.store import Store
from widedeep.workflows.experiment import Experiment
from widedeep.workflows.sweeps.jobs import Job, Trainer, WorkerLostError, load_libraries, run_job, train_here
from widedeep.workflows.sweeps.launcher import Launcher, open_launcher, with_share_of_cores
from widedeep.workflows.sweeps.names import CURRENT, describe_values
from widedeep.workflows.sweeps.plan import plan_space, refuse_unfair_metric
from widedeep.workflows.sweeps.settings import SweeperSettings
from widedeep.workflows.sweeps.space import Space, Values, is_layer_key, layer_of
from widedeep.workflows.sweeps.storage import Storage
from widedeep.workflows.sweeps.study import Claim, SharedStudy, comparable_settings, error_of, is_interrupted
from widedeep.workflows.sweeps.summary import mark_best, print_best, summarize

_LABEL_KEYS = ("label", "task", "classes", "positive", "weight")
_MAX_FAILURES_WITHOUT_SUCCESS = 3


def run_study(context: HydraContext, master: DictConfig, arguments: Sequence[str]) -> None:
    project = Project.find()
    settings = SweeperSettings.of(OmegaConf.to_container(master.hydra.sweeper, resolve=True))  # type: ignore[arg-type]
    space = plan_space(context, master, settings.params or {}, arguments)
    continuous = next((parameter.key for parameter in space.parameters if not parameter.is_discrete), None)
    if settings.sampler.name == "grid" and continuous:
        raise InputError("the grid sampler can't go through an interval. Use choice() or range().", place=continuous)
    current = space.config({})
    metric = watched_metric(task := current.make_task(), settings.metric or current.metric, "hydra.sweeper.metric")
    if metric not in (current.metric, "loss", *comparable_metrics(task)):
        raise InputError(
            f"hydra.sweeper.metric: training doesn't report {metric}.", setting=f"training.metric={metric}"
        )
    refuse_unfair_metric((parameter.key for parameter in space.parameters), current, metric, "hydra.sweeper.metric")
    storage = Storage(settings.storage, project)
    with open_launcher(context, master, settings.n_jobs) as launcher:
        splits = Experiment(project, current).splits
        if not splits.rows("validation"):
            cause = "A study compares trials on the validation split, which is empty."
            raise InputError(cause, fix="Set data.split.validation")
        data = _data_identity(current, splits)
        if settings.cutoffs:
            if current.data.split.by != "time" or launcher.trainer is not train_here:
                raise InputError("hydra.sweeper.cutoffs needs a split by time, and trials on this machine.")
            data["hydra.sweeper.cutoffs"] = settings.cutoffs
        name = settings.study_name or _default_name(master, space, settings, metric, data)
        study = SharedStudy(storage, name, metric, space, settings)
        identity = study.begin(data)
        with study.lock():
            group = Group.open(Store.of(project), current.name, name, identity)
        first, deadline = len(study.trials()), time.time() + (settings.timeout or math.inf)
        _supervise(
            launcher, Worker(project, study, group, splits, launcher.trainer, launcher.processes, first, deadline)
        )


@dataclass(frozen=True)
class Worker:
    """The job that a launcher runs. It takes one trial after another, so that none waits for a batch."""

    project: Project
    study: SharedStudy
    group: Group
    splits: Splits  # as they were at the start, whatever happens to the files
    trainer: Trainer
    processes: int  # that divide this machine's cores
    first_number: int  # of the trials that this command starts
    deadline: float  # in epoch seconds

    def __call__(self, _number: int) -> None:
        if self.trainer is train_here:
            load_libraries()  # outside the encoding's lock, or the workers would import one after another
        _ = self._experiment({}).encoded  # bad data is the command's failure, not a trial's
        while not self._has_only_failures():
            with self.study.claim(self.first_number) as claim:
                if claim is None:
                    return
                try:
                    self._run(claim)
                except WorkerLostError as error:  # the next claim finds the trial abandoned
                    warn(f"{error} Trial {claim.trial.number} was interrupted, and is tried again.")
            if time.time() >= self.deadline:
                return

    def _has_only_failures(self) -> bool:
        failures = sum(error_of(trial) is not None for trial in self.study.trials()[self.first_number :])
        has_success = self.study.trials(TrialState.COMPLETE, TrialState.PRUNED)
        return failures >= _MAX_FAILURES_WITHOUT_SUCCESS and not has_success

    def _experiment(self, changes: Values) -> Experiment:
        space = self.study.space
        experiment = Experiment(self.project, with_share_of_cores(space.config(changes), self.processes))
        if experiment.config.data == space.config({}).data:
            experiment.splits = self.splits
        return experiment

    def _run(self, claim: Claim) -> None:
        study, changes, number = self.study, {} if claim.is_current else claim.values, claim.trial.number
        current = study.space.current_values()
        shown = {key: value for key, value in changes.items() if is_layer_key(key) or value != current.get(key)}
        name = f"{number:02} {CURRENT if claim.is_current else describe_values(shown or changes)}"
        widths = [parameter.key for parameter in study.space.parameters if layer_of(parameter.key)]
        overrides = study.space.overrides(changes)
        job = Job(
            number,
            name,
            claim.values,
            overrides,
            lambda: self._experiment(changes),
            claim,
            widths,
            study.settings.cutoffs,
        )
        outcome = run_job(self.project, self.group, job, self.trainer)
        score = outcome.history.best.metrics.get(study.metric, math.nan) if outcome.history else math.nan
        if not math.isnan(score):
            claim.finish(score, is_pruned=outcome.is_pruned)
        else:
            claim.fail(outcome.error or f"{study.metric} is undefined on the validation split. Choose another metric.")
        with study.lock():
            if is_best := study.best_number() == number:
                mark_best(self.group, study.metric)
        say(f"Trial {name}: {outcome.describe(study.metric)}{'. The best so far' * is_best}")


def _supervise(launcher: Launcher, worker: Worker) -> None:
    study, group = worker.study, worker.group
    _close_abandoned(study, group)
    done, budget = len(study.counted()), study.settings.n_trials
    trials = f"{done} of {budget} trials done" if done else f"{budget} trials"
    say(f"Study {study.name}: {trials}, by {study.metric}.")
    if done and not group.children() and not study.trials(TrialState.RUNNING):
        warn("This MLflow store lacks the study's earlier trials, so only new ones can be compared and adopted.")
    status, gains = "FAILED", None
    try:
        if done < budget:
            _launch_workers(launcher, worker, min(launcher.n_jobs, budget - done))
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
        _close_abandoned(study, group, has_died=status == "FINISHED")
        with study.lock():
            if status == "FINISHED":
                logs = {p.key for p in study.space.parameters if getattr(p.distribution, "log", False)}
                gains = summarize(worker.project, group, study.metric, logs)
            # Of several commands on one study, the last to end closes the parent run.
            if not study.trials(TrialState.RUNNING):
                group.parent.set_status(status)
    if len(study.counted()) < budget:
        say("The time limit is reached." if time.time() >= worker.deadline else "Every combination has been tried.")
    print_best(group, study.metric, gains)


def _launch_workers(launcher: Launcher, worker: Worker, count: int) -> None:
    study = worker.study
    # Hydra's copy of a worker's config describes no trial, and would hold the storage's URL.
    overrides = [*study.space.fixed, "hydra.output_subdir=null"]
    while True:
        started = len(study.trials())
        try:
            launcher.run(worker, [overrides] * count)
            return
        except BrokenProcessPool:
            if len(study.trials()) == started:
                raise WideDeepError("A worker died before its first trial. Try a lower hydra.sweeper.n_jobs.") from None
            warn("A worker's process died. The trials that were running are tried again.")
            _close_abandoned(study, worker.group)


def _close_abandoned(study: SharedStudy, group: Group, *, has_died: bool = True) -> None:
    """End, in Optuna and in MLflow, the trials whose processes are gone."""
    with study.lock():
        study.interrupt_abandoned(has_died=has_died)
    failed = {trial.number: trial for trial in study.trials(TrialState.FAIL)}
    for child in group.children():
        if (trial := failed.get(child.number)) and child.status in ("RUNNING", "FINISHED"):
            group.end_child(child, "KILLED" if is_interrupted(trial) else "FAILED", error_of(trial))


def _data_identity(config: Config, splits: Splits) -> dict[str, Any]:
    digests = {f"the {split} split": splits.digest(split) for split in ("train", "validation")}
    return digests | {f"data.{key}": config.data.plain()[key] for key in _LABEL_KEYS}


def _default_name(master: DictConfig, space: Space, settings: SweeperSettings, metric: str, data: object) -> str:
    """A name that follows from all that affects the scores, so that only the same command continues the study."""
    searched = sorted(repr(parameter) for parameter in space.parameters)
    how = settings.sampler.plain(), settings.pruner.plain(), *(settings.portfolio or ())
    digest = digest_of(comparable_settings(space.config({})), searched, how, metric, data)
    return f"{master.hydra.runtime.choices.get('sweep') or 'study'}-{digest[:6]}"
