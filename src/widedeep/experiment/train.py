"""Train on encoded data, and write the model folder."""

import time
from pathlib import Path

import numpy as np

from widedeep.artifact.folder import ModelFolder, Record
from widedeep.artifact.saving import assemble, save_model
from widedeep.columns.encoded import EncodedData
from widedeep.columns.layout import build_layout
from widedeep.config.schema import Config
from widedeep.experiment.fingerprints import code_digest
from widedeep.support.digests import digest_of
from widedeep.support.terminal import say
from widedeep.training.input_fn import InputFn
from widedeep.training.learner import Learner, wants_xla
from widedeep.training.loop import OnValidation, run_loop
from widedeep.training.pretrained import load_pretrained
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
    learner, input_fn = set_up(config, data, root, parent, workers)
    history, state = run_loop(learner, input_fn, on_validation, checkpoint)
    outcome = {
        "split_digests": data.split_digests,
        "parent_digest": parent.digest if parent else None,
        "threads": threads,
        "training_seconds": time.perf_counter() - started,
        "wide_zero_share": float(np.mean(state["wide/table"][:-1] == 0)) if "wide/table" in state else None,
        "history": history,
    }
    record = (origin or Record()).model_copy(update=outcome)
    return save_model(learner.assembly, state, record, out, root=root, export=export)


def assist(config: Config, data: EncodedData, *, root: Path, parent: ModelFolder | None, workers: Workers) -> None:
    """The part of a worker that isn't the chief: the same loop, with nothing logged or written."""
    run_loop(*set_up(config, data, root, parent, workers), on_validation=lambda _: None)


def set_up(
    config: Config, data: EncodedData, root: Path, parent: ModelFolder | None, workers: Workers
) -> tuple[Learner, InputFn]:
    settings = config.model_settings()
    # Machines may differ in their cores, and in where they keep the files.
    course = settings | {"training": settings["training"] | {"threads": None}, "data": [data.split_digests, data.rows]}
    workers.agree_on(digest_of(course, parent.digest if parent else None, code_digest("train")))

    layout = build_layout(config, data.statistics, config.features.columns)
    xla = wants_xla(config, layout, data.rows["train"])
    learner = Learner(assemble(config, data.statistics, root), layout, workers, xla=xla)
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
    return learner, InputFn(data, layout, config.training.batch_size, config.seed, workers)
