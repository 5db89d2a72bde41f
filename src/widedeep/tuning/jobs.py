"""Training one trial of a study, or one job of a grid, under a child run. Neither reads the test split."""

import gc
import json
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from widedeep.artifact.history import History, Validation
from widedeep.config.data import DataConfig
from widedeep.config.project import Project
from widedeep.config.schema import Config
from widedeep.experiment.experiment import Experiment
from widedeep.experiment.recording import origin_of, origin_tags, record_training, source_tags
from widedeep.sources.splits import Splits
from widedeep.support.credentials import redacted
from widedeep.support.errors import WideDeepError, is_full_disk
from widedeep.support.files import remove_unused
from widedeep.tracking import tags
from widedeep.tracking.groups import Group
from widedeep.tracking.outages import outage_behind
from widedeep.tracking.runs import Run, flat_parameters, metric_key
from widedeep.tuning.space import Values
from widedeep.tuning.trainers import ClusterError, Trainer, WorkerLostError, train_here

_MAX_REASON_LENGTH = 500


@dataclass(frozen=True)
class Job:
    number: int
    name: str
    values: Values  # of the keys that the sweep varies
    overrides: Sequence[str]
    make_config: Callable[[], Config]  # a combination of values may be invalid, which fails only this job
    known_splits: tuple[DataConfig, Splits] | None = None  # used if the job has these data settings
    should_stop: Callable[[History], bool] = lambda _: False
    unused_parameters: Sequence[str] = ()  # logged as 0, as MLflow plots only what every run has
    trainer: Trainer = train_here


@dataclass(frozen=True)
class Outcome:
    history: History | None = None
    is_pruned: bool = False
    error: str | None = None

    def describe(self, metric: str) -> str:
        if not self.history:
            return f"failed. {self.error}"
        score, epochs = self.history.best.metrics.get(metric), self.history.validations[-1].epoch
        ending = f"{'pruned ' if self.is_pruned else ''}after {epochs:.3g} epoch{'' if epochs == 1 else 's'}"
        return f"finished {ending}" if score is None else f"{metric} {score:.5g}, {ending}"


class _Pruned(Exception):
    pass


def run_job(project: Project, group: Group, job: Job) -> Outcome:
    """Train under a new child run. The job's own failure is an outcome; that of a store or a worker is raised."""
    labels = {tags.OVERRIDES: json.dumps(list(job.overrides)), tags.TRIAL_VALUES: json.dumps(job.values)}
    run = group.start_child(job.number, job.name, labels)
    try:
        with run.marked_on_failure():
            return _train(project, run, job)
    except (WorkerLostError, ClusterError):
        run.set_status("KILLED")
        raise
    except Exception as error:  # a user's model_fn can raise anything
        if outage_behind(error) or is_full_disk(error):  # no fault of the job's, so it is not to count as tried
            raise
        kind = "" if isinstance(error, WideDeepError) else f"{type(error).__name__}: "
        return Outcome(error=re.sub(r"\s+", " ", redacted(f"{kind}{error}"))[:_MAX_REASON_LENGTH])
    finally:
        if job.trainer is train_here:
            gc.collect()  # a model's graphs hold each other, and would pile up between the collector's full passes


def _train(project: Project, run: Run, job: Job) -> Outcome:
    config = job.make_config()
    run.log_config(config)
    logged = flat_parameters(config)
    extra: dict[str, Any] = dict.fromkeys(job.unused_parameters, 0) | job.values
    run.log_parameters({key: value for key, value in extra.items() if key not in logged})
    experiment = Experiment(project, config)
    if job.known_splits and job.known_splits[0] == config.data:
        experiment.splits = job.known_splits[1]
    origin = origin_of(project, experiment.encoded).model_copy(update={"run_id": run.id})
    run.set_tags(origin_tags(origin) | source_tags(experiment.splits))
    history = History(metric=config.metric)

    def observe(validation: Validation, threads: int) -> None:
        history.add(validation, keep_last=config.training.patience is None or config.metric not in validation.metrics)
        if config.metric in validation.metrics and not history.since_best:
            # Before all else, as MLflow's comparison view plots the metric that was logged first.
            run.log_metrics(
                {metric_key("validation", config.metric): validation.metrics[config.metric]}, validation.step
            )
        run.log_validation(validation)
        if job.should_stop(history):
            _record_pruning(run, job, history, threads)
            raise _Pruned

    scratch = project.cache / "trials"
    scratch.mkdir(parents=True, exist_ok=True)
    remove_unused(scratch)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        try:
            model = job.trainer(experiment, origin, Path(folder) / "model", observe)
        except _Pruned:
            return Outcome(history, is_pruned=True)
        run.log_folder(model.path, "weights")  # first, so that a finished run always has them
        record_training(run, model)
    return Outcome(model.record.history)


def _record_pruning(run: Run, job: Job, history: History, threads: int) -> None:
    best, epochs = history.best, history.validations[-1].epoch
    scores = {metric_key("validation", name): value for name, value in best.metrics.items()}
    run.log_metrics(scores | {"best_epoch": best.epoch, "epochs": epochs}, best.step)
    run.set_tags({tags.PRUNED: "true", tags.THREADS: threads, tags.RUN_NAME: job.name.replace(" ", " (pruned) ", 1)})
    run.set_status("FINISHED")
