"""A study's worker: the job that a launcher runs. It takes one trial after another, so that none waits for a batch."""

import math
import time
from dataclasses import dataclass

from optuna.trial import TrialState

from widedeep.artifact.history import History
from widedeep.config.project import Project
from widedeep.config.schema import Config
from widedeep.experiment.experiment import Experiment
from widedeep.sources.splits import Splits
from widedeep.support.terminal import say, warn
from widedeep.tracking.groups import Group
from widedeep.tuning.jobs import Job, run_job
from widedeep.tuning.launching import with_share_of_cores
from widedeep.tuning.naming import describe_values
from widedeep.tuning.settings import SweeperSettings
from widedeep.tuning.space import Space, Values, layer_of
from widedeep.tuning.storage import Storage
from widedeep.tuning.study import Claim, SharedStudy, error_of
from widedeep.tuning.summary import mark_best
from widedeep.tuning.trainers import Trainer, WorkerLostError, load_libraries, train_here

_MAX_FAILURES_WITHOUT_SUCCESS = 3


@dataclass(frozen=True)
class Worker:
    project: Project
    storage: Storage
    group: Group
    space: Space
    settings: SweeperSettings
    metric: str
    splits: Splits  # as they were at the start, whatever happens to the files
    trainer: Trainer
    processes: int  # that divide this machine's cores
    first_number: int  # of the trials that this command starts
    deadline: float | None  # in epoch seconds

    def __call__(self, _number: int) -> None:
        study = SharedStudy(self.storage, self.group.name, self.metric, self.space, self.settings)
        current = self._config({})
        if self.trainer is train_here:
            load_libraries()  # outside the encoding's lock, or the workers would import one after another
        experiment = Experiment(self.project, current)
        experiment.splits = self.splits
        _ = experiment.encoded  # bad data is the command's failure, not a trial's
        while not self._has_only_failures(study):
            with study.claim(self.first_number) as claim:
                if claim is None:
                    return
                try:
                    self._run(study, claim, current)
                except WorkerLostError as error:  # the next claim finds the trial abandoned
                    warn(f"{error} Trial {claim.trial.number} was interrupted, and is tried again.")
            if self.is_out_of_time():
                return

    def is_out_of_time(self) -> bool:
        return self.deadline is not None and time.time() >= self.deadline

    def _has_only_failures(self, study: SharedStudy) -> bool:
        failures = sum(error_of(trial) is not None for trial in study.trials()[self.first_number :])
        return failures >= _MAX_FAILURES_WITHOUT_SUCCESS and not study.trials(TrialState.COMPLETE, TrialState.PRUNED)

    def _config(self, changes: Values) -> Config:
        return with_share_of_cores(self.space.config(changes), self.processes)

    def _run(self, study: SharedStudy, claim: Claim, current: Config) -> None:
        changes, number = {} if claim.is_current else claim.values, claim.trial.number

        def should_stop(history: History) -> bool:
            score = history.best.metrics.get(self.metric)
            return score is not None and claim.should_stop(len(history.validations), score)

        job = Job(
            number=number,
            name=f"{number:02} {'current config' if claim.is_current else describe_values(claim.values)}",
            values=claim.values,
            overrides=self.space.overrides(changes),
            make_config=lambda: self._config(changes),
            known_splits=(current.data, self.splits),
            should_stop=should_stop,
            unused_parameters=[parameter.key for parameter in self.space.parameters if layer_of(parameter.key)],
            trainer=self.trainer,
        )
        outcome = run_job(self.project, self.group, job)
        score = outcome.history.best.metrics.get(self.metric, math.nan) if outcome.history else math.nan
        if not math.isnan(score):
            claim.finish(score, is_pruned=outcome.is_pruned)
        else:
            claim.fail(outcome.error or f"{self.metric} is undefined on the validation split. Choose another metric.")
        with study.lock():
            if is_best := study.best_number() == number:
                mark_best(self.group, self.metric)
        say(f"Trial {job.name}: {outcome.describe(self.metric)}{'. The best so far' * is_best}")
