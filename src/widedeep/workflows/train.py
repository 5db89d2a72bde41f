"""Train on encoded data, and write the model folder."""

import gc
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from widedeep.core.config.schema import Config
from widedeep.core.digests import digest_of
from widedeep.core.errors import InputError
from widedeep.core.tasks.constant import no_better_than_constant
from widedeep.core.terminal import say
from widedeep.data.examples import examples_of
from widedeep.features.encoded import EncodedData
from widedeep.features.folds import folds_of
from widedeep.features.folds.base import Folds
from widedeep.features.folds.holdout import Refit
from widedeep.features.layout import build_layout
from widedeep.model.ensemble import Ensemble
from widedeep.model.members.base import FitContext, OnHeldOut
from widedeep.model.training.history import History
from widedeep.model.training.loop import OnValidation
from widedeep.model.training.threads import use_threads
from widedeep.model.training.workers import ALONE, Workers
from widedeep.serving.folder import CrossValidation, ModelFolder, Record
from widedeep.serving.save import assemble, restore, save_model
from widedeep.workflows.fingerprints import code_digest
from widedeep.workflows.prepare import first_parent
from widedeep.workflows.reference import of_folds, with_predictions


def train(
    config: Config,
    data: EncodedData,
    out: Path,
    *,
    root: Path,
    parent: ModelFolder | None = None,
    origin: Record | None = None,
    checkpoint: Path | None = None,
    on_validation: OnValidation = lambda _: None,
    on_held_out: OnHeldOut | None = None,
    export: bool = True,
    workers: Workers = ALONE,
) -> ModelFolder:
    """`origin` names the run and the commit. `checkpoint` is a file that is resumed from if it exists.

    Where the split asks for a refit, a model that is exported is trained twice, and its folder holds the first.
    """
    _name_left_out_columns(config)
    shared: dict[str, Any] = {"root": root, "checkpoint": checkpoint, "workers": workers}
    first: dict[str, Any] = {
        **shared,
        "parent": first_parent(config, parent),
        "origin": origin,
        "on_validation": on_validation,
        "on_held_out": on_held_out,
    }
    if not (export and data.refit):
        return _train_once(config, data, out, export=export, **first)
    with tempfile.TemporaryDirectory() as scratch:
        holdout = _train_once(config, data, Path(scratch) / "model", export=True, **first)
        gc.collect()  # the first model's graphs refer to each other, and hold its tables
        return refit(holdout, data.refit, out, parent=parent, **shared)


def _name_left_out_columns(config: Config) -> None:
    listed = {*config.features.wide, *config.features.deep} - config.monotone_columns.keys()
    if left_out := sorted(listed - set(config.unconstrained(listed))):
        say(f"These columns are left out, as they could break the order of model.monotone: {', '.join(left_out)}.")


def refit(
    holdout: ModelFolder,
    data: EncodedData,
    out: Path,
    *,
    root: Path,
    parent: ModelFolder | None = None,
    checkpoint: Path | None = None,
    workers: Workers = ALONE,
) -> ModelFolder:
    """Train again on all rows, for as many epochs as `holdout` needed. Its validation scores stand for both."""
    config, started = holdout.config, time.perf_counter()
    use_threads(config.training.threads)
    checkpoint = checkpoint and checkpoint.with_suffix(".refit.npz")
    folds = Refit(replayed=holdout.record.history)
    with set_up(config, data, root, parent, workers, folds, checkpoint=checkpoint) as (ensemble, context):
        _, state, _ = ensemble.fit(context)
    outcome = {
        "refit_rows": data.rows["train"],
        "parent_digest": parent.digest if parent else None,
        "training_seconds": holdout.record.training_seconds + time.perf_counter() - started,
    }
    ensemble.statistics = with_predictions(ensemble, data, holdout.statistics.prediction_histograms)
    ensemble.learn(validation_rows=holdout.statistics.validation_rows)
    if config.decision.coverage:
        state = ensemble.take_over_interval(restore(holdout), data, state)
    else:
        ensemble.take_over(holdout.statistics.decision, data)
    record = holdout.record.model_copy(update=outcome)
    model = save_model(ensemble, state, record, out, root=root, tables=data.folder, holdout=holdout)
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    return model


def _train_once(
    config: Config,
    data: EncodedData,
    out: Path,
    *,
    root: Path,
    parent: ModelFolder | None,
    origin: Record | None,
    export: bool,
    workers: Workers,
    **options: Any,
) -> ModelFolder:
    threads = use_threads(config.training.threads)
    started = time.perf_counter()
    with set_up(config, data, root, parent, workers, **options) as (ensemble, context):
        history, state, folds = ensemble.fit(context)
    outcome: dict[str, object] = {
        "split_digests": data.split_digests,
        "parent_digest": parent.digest if parent else None,
        "threads": threads,
        "training_seconds": time.perf_counter() - started,
        "wide_zero_share": float(np.mean(state["wide/table"][:-1] == 0)) if "wide/table" in state else None,
        "history": history,
    }
    if folds:
        warnings = no_better_than_constant("the held-out folds", ensemble.head.task, *folds[:3])
        outcome["cross_validation"] = CrossValidation(rows=len(folds.weights), warnings=list(warnings))
    record = (origin or Record()).model_copy(update=outcome)
    ensemble.statistics = with_predictions(ensemble, data, folds and of_folds(ensemble, folds))
    tables = None if export and data.refit else data.folder  # the refit has them
    return save_model(ensemble, state, record, out, root=root, export=export, tables=tables)


def assist(config: Config, data: EncodedData, *, root: Path, parent: ModelFolder | None, workers: Workers) -> None:
    """The part of a worker that isn't the chief: the networks' loop, with nothing logged or written."""

    def fit(data: EncodedData, parent: ModelFolder | None, folds: Folds | None) -> History:
        with set_up(config, data, root, parent, workers, folds) as (ensemble, context):
            ensemble.networks.fit(context)
        return ensemble.networks.history

    history = fit(data, first_parent(config, parent), None)
    if data.refit:
        fit(data.refit, parent, Refit(replayed=history))


@contextmanager
def set_up(
    config: Config,
    data: EncodedData,
    root: Path,
    parent: ModelFolder | None,
    workers: Workers,
    folds: Folds | None = None,
    **options: Any,
) -> Iterator[tuple[Ensemble, FitContext]]:
    """An untrained model and what it is fitted with, by default on the folds that suit the data."""
    if config.model.mix and workers.count > 1:
        raise InputError(
            "several workers can't train a mix.", place="model.mix", fix="Use one", setting="model.mix=null"
        )
    folds = folds or folds_of(config, data)
    with folds.arranged(data) as rows:
        if workers.count > 1:
            workers.agree_on(_course(config, rows, parent))
        layout = build_layout(config, rows.statistics, config.features.columns)
        input_fn = resolve_name(examples_of(config.data).input_fn).of(rows, layout, config, workers)
        yield (
            assemble(config, rows.statistics, root),
            FitContext(folds, rows, input_fn, root, parent, workers, **options),
        )


def _course(config: Config, data: EncodedData, parent: ModelFolder | None) -> str:
    """What workers must have in common. Machines may differ in their cores, and in where they keep the files."""
    settings = config.model_settings()
    settings |= {"training": settings["training"] | {"threads": None}, "data": [data.split_digests, data.rows]}
    return digest_of(settings, parent.digest if parent else None, code_digest("train"))
