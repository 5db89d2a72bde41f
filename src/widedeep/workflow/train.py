"""Train on encoded data, and write the model folder."""

import time
from pathlib import Path

import numpy as np

from widedeep.config.schema import Config
from widedeep.features.encoded import EncodedData
from widedeep.features.layout import build_layout
from widedeep.scoring.folder import ModelFolder, Record
from widedeep.scoring.saving import assemble, save_model
from widedeep.support.terminal import say
from widedeep.training.input_fn import InputFn
from widedeep.training.learner import Learner
from widedeep.training.loop import OnValidation, run_loop
from widedeep.training.pretrained import load_pretrained
from widedeep.training.threads import use_threads
from widedeep.training.warm_start import Parent, warm_start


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
) -> ModelFolder:
    """`origin` names the run and the commit. `checkpoint` is a file that is resumed from if it exists."""
    threads = use_threads(config.training.threads)
    started = time.perf_counter()
    layout = build_layout(config, data.statistics, config.features.columns)
    learner = Learner(assemble(config, data.statistics, root), layout)
    load_pretrained(learner.assembly, root)
    if parent:
        fresh = warm_start(learner, Parent(parent.config, parent.statistics, parent.rows, parent.state()))
        say(
            f"Warm start from {config.training.warm_start}. "
            + ("These start fresh:" if fresh else "All is carried over.")
        )
        for item in fresh:
            say(f"  {item}")

    input_fn = InputFn(data, layout, config.training.batch_size, config.seed)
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
