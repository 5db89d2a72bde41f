"""Seeing a study's workers through, and leaving nothing running however they end."""

from concurrent.futures.process import BrokenProcessPool

from hydra.types import HydraContext
from omegaconf import DictConfig
from optuna.trial import TrialState

from widedeep.support.errors import WideDeepError
from widedeep.support.terminal import say, warn
from widedeep.tracking.groups import number_of
from widedeep.tuning.launching import launch
from widedeep.tuning.study import SharedStudy, error_of, is_interrupted
from widedeep.tuning.summary import conclude, summarize
from widedeep.tuning.worker import Worker


def supervise(context: HydraContext, master: DictConfig, study: SharedStudy, worker: Worker) -> None:
    _close_abandoned(study, worker)
    done, budget = len(study.counted()), worker.settings.n_trials
    say(
        f"Study {study.name}: {f'{done} of ' if done else ''}{budget} trials{' done' * bool(done)}, by {worker.metric}."
    )
    if done and not worker.group.children() and not _is_running(study):
        warn("This MLflow store lacks the study's earlier trials, so only new ones can be compared and adopted.")
    status = "FAILED"
    try:
        if done < budget:
            _launch_workers(context, master, study, worker, min(worker.workers, budget - done))
        errors = [error for trial in study.trials() if (error := error_of(trial))]
        if errors and not any(trial.state in (TrialState.COMPLETE, TrialState.RUNNING) for trial in study.trials()):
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
            if not _is_running(study):
                worker.group.parent.set_status(status)
    if len(study.counted()) < budget:
        say("The time limit is reached." if worker.is_out_of_time() else "Every combination has been tried.")
    conclude(worker.group, worker.metric)


def _launch_workers(context: HydraContext, master: DictConfig, study: SharedStudy, worker: Worker, count: int) -> None:
    if worker.cluster:
        worker.cluster.run_all([worker] * count, count)
        return
    # Hydra's copy of a worker's config describes no trial, and would hold the storage's URL.
    overrides = [*worker.space.fixed, "hydra.output_subdir=null"]
    while True:
        started = len(study.trials())
        try:
            launch(context, master, worker, [overrides] * count, worker.workers)
            return
        except BrokenProcessPool:
            if len(study.trials()) == started:
                raise WideDeepError("A worker died before its first trial. Try a lower hydra.sweeper.n_jobs.") from None
            warn("A worker's process died. The trials that were running are tried again.")
            _close_abandoned(study, worker)


def _is_running(study: SharedStudy) -> bool:
    return any(trial.state == TrialState.RUNNING for trial in study.trials())


def _close_abandoned(study: SharedStudy, worker: Worker, *, has_died: bool = True) -> None:
    """End, in Optuna and in MLflow, the trials whose processes are gone."""
    study.interrupt_abandoned(has_died=has_died)
    failed = {trial.number: trial for trial in study.trials() if trial.state == TrialState.FAIL}
    for child in worker.group.children():
        if (trial := failed.get(number_of(child))) and child.status in ("RUNNING", "FINISHED"):
            worker.group.end_child(child, "KILLED" if is_interrupted(trial) else "FAILED", error_of(trial))
