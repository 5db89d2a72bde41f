"""Train on encoded data, and write the model folder."""

import time
from pathlib import Path

import numpy as np

from widedeep.artifact.folder import CrossValidation, ModelFolder, Record
from widedeep.artifact.saving import assemble, save_model
from widedeep.columns.encoded import EncodedData
from widedeep.columns.folds import cross_validated
from widedeep.columns.layout import build_layout
from widedeep.config.schema import Config
from widedeep.experiment.fingerprints import code_digest
from widedeep.experiment.predicted import with_predictions
from widedeep.support.digests import digest_of
from widedeep.support.terminal import say
from widedeep.tasks.baseline import no_better_than_constant
from widedeep.training.compiling import what_to_compile
from widedeep.training.input_fn import InputFn
from widedeep.training.learner import Learner
from widedeep.training.loop import OnValidation, run_loop
from widedeep.training.pretrained import load_pretrained
from widedeep.training.sampled_input_fn import SampledInputFn
from widedeep.training.threads import use_threads
from widedeep.training.warm_start import Parent, warm_start
from widedeep.training.workers import ALONE, Workers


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
    export: bool = True,
    workers: Workers = ALONE,
) -> ModelFolder:
    """`origin` names the run and the commit. `checkpoint` is a file that is resumed from if it exists."""
    threads = use_threads(config.training.threads)
    started = time.perf_counter()
    with cross_validated(data, config.members) as rows:
        learner, input_fn = set_up(config, rows, root, parent, workers)
        history, state, folds = run_loop(learner, input_fn, on_validation, checkpoint)
    outcome: dict[str, object] = {
        "split_digests": data.split_digests,
        "parent_digest": parent.digest if parent else None,
        "threads": threads,
        "training_seconds": time.perf_counter() - started,
        "wide_zero_share": float(np.mean(state["wide/table"][:-1] == 0)) if "wide/table" in state else None,
        "history": history,
    }
    if folds and config.training.calibrate and learner.assembly.head.task.has_classes:
        learner.assembly.calibrate(folds.best_factor(learner.assembly.head))
    if folds:
        warnings = no_better_than_constant("the held-out folds", learner.assembly.head.task, *folds[:3])
        outcome["cross_validation"] = CrossValidation(rows=len(folds.weights), warnings=list(warnings))
    record = (origin or Record()).model_copy(update=outcome)
    learner.assembly.statistics = with_predictions(learner.assembly, data)
    return save_model(learner.assembly, state, record, out, root=root, export=export, tables=data.folder)


def assist(config: Config, data: EncodedData, *, root: Path, parent: ModelFolder | None, workers: Workers) -> None:
    """The part of a worker that isn't the chief: the same loop, with nothing logged or written."""
    with cross_validated(data, config.members) as rows:
        run_loop(*set_up(config, rows, root, parent, workers), on_validation=lambda _: None)


def set_up(
    config: Config, data: EncodedData, root: Path, parent: ModelFolder | None, workers: Workers
) -> tuple[Learner, InputFn]:
    if workers.count > 1:
        workers.agree_on(_course(config, data, parent))
    layout = build_layout(config, data.statistics, config.features.columns)
    xla = what_to_compile(config, layout, data.rows["train"], workers.count)
    if config.data.make_task().is_listwise:
        input_fn: InputFn = SampledInputFn(data, layout, config, workers)
    else:
        input_fn = InputFn(data, layout, config.training.batch_size, config.seed, workers)
    last_step = config.training.last_step(input_fn.steps_per_epoch)
    learner = Learner(assemble(config, data.statistics, root), layout, workers, xla=xla, last_step=last_step)
    has_pretrained = load_pretrained(learner.assembly, root)
    if parent:
        fresh = warm_start(learner, Parent(parent.config, parent.statistics, parent.rows, parent.state()))
        say(
            f"Warm start from {config.training.warm_start}. "
            + ("Not carried over:" if fresh else "All is carried over.")
        )
        for item in fresh:
            say(f"  {item}")
    if parent or has_pretrained:
        learner.set_rate_factor(1.0)  # which makes FTRL keep the weights that it was given
    return learner, input_fn


def _course(config: Config, data: EncodedData, parent: ModelFolder | None) -> str:
    """What workers must have in common. Machines may differ in their cores, and in where they keep the files."""
    settings = config.model_settings()
    settings |= {"training": settings["training"] | {"threads": None}, "data": [data.split_digests, data.rows]}
    return digest_of(settings, parent.digest if parent else None, code_digest("train"))
