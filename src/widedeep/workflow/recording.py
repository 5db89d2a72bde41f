"""Bringing a store's record of a model up to date. Each function can be repeated, and needs no TensorFlow."""

import json
from pathlib import Path

from widedeep.data.splits import Splits
from widedeep.scoring.folder import ModelFolder, Record
from widedeep.support.files import read_json
from widedeep.tracking import registry, tags
from widedeep.tracking.logged_models import log_model
from widedeep.tracking.runs import Run, metric_key
from widedeep.tracking.store import Store

_VERSION_TAGS = (
    tags.MODEL_DIGEST,
    tags.GIT_COMMIT,
    tags.GIT_DIRTY,
    tags.PARENT_MODEL,
    *(tags.split_digest(split) for split in ("train", "validation", "test")),
)


def origin_tags(record: Record) -> dict[str, object]:
    digests = {tags.split_digest(split): digest for split, digest in record.split_digests.items()}
    commit = {tags.GIT_COMMIT: record.git_commit, tags.GIT_DIRTY: record.git_dirty}
    return digests | commit | {tags.THREADS: record.threads, tags.PARENT_MODEL: record.parent_digest}


def record_training(run: Run, model: ModelFolder) -> None:
    """Log whatever of the training the run lacks, and finish it."""
    record = model.record
    if history := record.history:
        logged = run.logged_steps()
        for validation in history.validations:
            if validation.step not in logged:
                run.log_validation(validation)
        summary = {metric_key("validation", name): value for name, value in history.best.metrics.items()}
        summary |= {"best_epoch": history.best.epoch, "epochs": history.validations[-1].epoch}
        summary |= {"training_seconds": record.training_seconds}
        summary |= {} if record.wide_zero_share is None else {"wide_zero_share": record.wide_zero_share}
        run.log_metrics(summary, history.best.step)
    run.set_status("FINISHED")
    run.set_tags(origin_tags(record) | {tags.MODEL_DIGEST: model.digest})  # last, as it marks the record complete


def ensure_run(store: Store, name: str, model: ModelFolder) -> Run:
    """The model's run. It is rebuilt from the folder if the store lacks it, as when the model came from DVC's cache."""
    run = Run.find(store, model.record.run_id)
    if run and tags.MODEL_DIGEST in run.tags():
        return run
    if not run and (twin := Run.tagged(store, name, tags.MODEL_DIGEST, model.digest)):
        return twin
    run = run or Run.start(store, name)
    run.log_config(model.config)
    record_training(run, model)
    return run


def record_report(run: Run, model: ModelFolder, splits: Splits, reports: Path) -> None:
    """Log the test metrics, the plots and the model itself."""
    step = model.record.history.best.step if model.record.history else 0
    test_metrics = read_json(reports / "metrics.json")["test"]
    run.log_metrics({metric_key("test", name): value for name, value in test_metrics.items()}, step)
    sources = json.dumps(splits.sources, ensure_ascii=False)
    run.set_tags({tags.split_digest("test"): splits.digest("test"), tags.SOURCE_FILES: sources[:5000]})
    if (reports / "plots").exists():
        run.log_folder(reports / "plots", "plots")
    log_model(run, model)


def register_model(run: Run, name: str, model: ModelFolder) -> str:
    """The model's version under `name`, which is made if there is none."""
    uri, run_tags = log_model(run, model), run.tags()
    version_tags = {key: run_tags[key] for key in _VERSION_TAGS if key in run_tags} | {tags.MODEL_DIGEST: model.digest}
    return registry.ensure_version(run.store, name, uri, run.id, version_tags)
