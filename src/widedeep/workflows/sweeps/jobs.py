"""One training of a sweep, under a child run: a trial of a study, or a job of a grid. It never reads the test split."""

import gc
import json
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from widedeep.core.config.project import Project
from widedeep.core.config.schema import Config
from widedeep.core.credentials import redacted
from widedeep.core.environment import quieten_libraries
from widedeep.core.errors import WideDeepError, is_full_disk
from widedeep.core.files import remove_unused
from widedeep.model.training.history import History, Validation
from widedeep.serving.folder import ModelFolder, Record
from widedeep.tracking import tags
from widedeep.tracking.errors import outage_behind
from widedeep.tracking.groups import Group
from widedeep.tracking.records import origin_of, origin_tags, record_training, source_tags
from widedeep.tracking.runs import Run, flat_parameters, metric_key
from widedeep.workflows.backtest.replay import backtest_means
from widedeep.workflows.experiment import Experiment
from widedeep.workflows.sweeps.predictions import TrialPredictions
from widedeep.workflows.sweeps.space import Values
from widedeep.workflows.sweeps.study import Claim

_MAX_REASON_LENGTH = 500


class ClusterError(WideDeepError):
    """No job can run, so the sweep stops."""


class WorkerLostError(ClusterError):
    """The process that trained is gone. That says nothing about the job, so it is tried again."""


class Curve:
    """A job's validations so far. Each is logged to `run` and reported to the pruner of `claim`, if those are given."""

    def __init__(self, config: Config, claim: Claim | None, run: Run | None = None) -> None:
        self.config, self.claim, self.run, self.history = config, claim, run, History(metric=config.metric)
        self.is_pruned = False

    def add(self, validation: Validation) -> bool:
        """Returns whether the networks should stop."""
        metric, history = self.config.metric, self.history
        history.add(validation, keep_last=self.config.training.patience is None or metric not in validation.metrics)
        if self.run:
            if not history.since_best:
                self.run.lead_with(metric, validation)
            self.run.log_validation(validation)
        lags = bool(self.claim and self.claim.should_stop(len(history.validations), history.best.watched))
        self.is_pruned = lags and validation.epoch < self.config.training.max_epochs  # else it is complete anyway
        return self.is_pruned


class Trained(NamedTuple):
    is_pruned: bool
    predictions: TrialPredictions | None  # none without validation rows


# Trains the experiment, and writes its model to the path.
Trainer = Callable[[Experiment, Record, Path, Curve], Trained]


@dataclass(frozen=True)
class Job:
    number: int
    name: str
    values: Values  # of the keys that the sweep varies
    overrides: Sequence[str]
    make_experiment: Callable[[], Experiment]  # a combination of values may be invalid, which fails only this job
    claim: Claim | None = None  # of a study's trial
    unused_parameters: Sequence[str] = ()  # logged as 0, as MLflow plots only what every run has
    cutoffs: int | None = None  # of a backtest, whose means stand for the validation metrics


@dataclass(frozen=True)
class JobOutcome:
    history: History | None = None
    is_pruned: bool = False
    error: str | None = None

    def describe(self, metric: str) -> str:
        if not self.history:
            return f"failed. {self.error}"
        score, epochs = self.history.best.metrics.get(metric), self.history.validations[-1].epoch
        ending = f"{'pruned ' if self.is_pruned else ''}after {epochs:.3g} epoch{'' if epochs == 1 else 's'}"
        return f"finished {ending}" if score is None else f"{metric} {score:.5g}, {ending}"


def run_job(project: Project, group: Group, job: Job, train: Trainer) -> JobOutcome:
    """Train under a new child run. The job's own failure is an outcome; that of a store or a worker is raised."""
    labels = {tags.OVERRIDES: json.dumps(list(job.overrides)), tags.TRIAL_VALUES: json.dumps(job.values)}
    run = group.start_child(job.number, job.name, labels)
    scratch = project.cache / "trials"
    scratch.mkdir(parents=True, exist_ok=True)
    remove_unused(scratch)
    try:
        with run.marked_on_failure(), tempfile.TemporaryDirectory(dir=scratch) as folder:
            return _train_and_log(run, job, train, Path(folder) / "model")
    except ClusterError:
        run.set_status("KILLED")
        raise
    except Exception as error:  # a user's model_fn can raise anything
        if outage_behind(error) or is_full_disk(error):  # no fault of the job's, so it is not to count as tried
            raise
        return JobOutcome(error=re.sub(r"\s+", " ", redacted(reason_of(error)))[:_MAX_REASON_LENGTH])


def reason_of(error: Exception) -> str:
    return str(error) if isinstance(error, WideDeepError) else f"{type(error).__name__}: {error}"


def _train_and_log(run: Run, job: Job, train: Trainer, out: Path) -> JobOutcome:
    experiment = job.make_experiment()
    run.log_config(experiment.config)
    logged, extra = flat_parameters(experiment.config), dict.fromkeys(job.unused_parameters, 0) | job.values
    run.log_parameters({key: value for key, value in extra.items() if key not in logged})
    origin = origin_of(experiment.project, experiment.encoded).model_copy(update={"run_id": run.id})
    run.set_tags(origin_tags(origin) | source_tags(experiment.splits))

    # Pruning stops only the networks. A model that leads even so, by its trees or its fallbacks, gets a whole run.
    for curve in (Curve(experiment.config, None if job.cutoffs else job.claim, run), Curve(experiment.config, None)):
        shutil.rmtree(out, ignore_errors=True)
        is_pruned, predictions = train(experiment, origin, out, curve)
        history = (model := ModelFolder(out)).record.history
        assert history
        if not (is_pruned and job.claim and job.claim.would_lead(history.best.metrics)):
            break
    assert history
    if job.cutoffs:
        history.mixed = history.best.model_copy(update={"metrics": backtest_means(experiment, job.cutoffs)})
    elif predictions:
        predictions.save(out.with_name("predictions"))
        run.log_folder(out.with_name("predictions"), None)
    if not is_pruned:
        run.log_folder(out, "weights")  # first, so that a finished run always has them
        record_training(run, model)
        return JobOutcome(history)
    best, epochs, threads = history.best, history.validations[-1].epoch, model.record.threads
    scores = {metric_key("validation", name): value for name, value in best.metrics.items()}
    run.log_metrics(scores | {"best_epoch": best.epoch, "epochs": epochs}, best.step)
    run.set_tags({tags.PRUNED: "true", tags.THREADS: threads, tags.RUN_NAME: job.name.replace(" ", " (pruned) ", 1)})
    run.set_status("FINISHED")
    return JobOutcome(history, is_pruned=True)


def train_here(experiment: Experiment, origin: Record, out: Path, curve: Curve) -> Trained:
    """The Trainer that works in this process."""
    load_libraries()
    kept: list[TrialPredictions] = []

    def keep(*held_out: Any) -> None:
        kept.append(TrialPredictions.of(*held_out))

    try:
        experiment.train(out, origin=origin, on_validation=curve.add, on_held_out=keep, export=False)
    finally:
        gc.collect()  # a model's graphs hold each other, and would pile up between the collector's full passes
    return Trained(curve.is_pruned, kept[0] if kept else None)


@cache
def load_libraries() -> None:
    """Import TensorFlow, and keep its objects out of the collection that follows each job."""
    quieten_libraries()  # a worker doesn't start at the command's entry point
    import widedeep.workflows.train  # noqa: F401

    gc.collect()
    gc.freeze()
