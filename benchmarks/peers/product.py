"""This package, through the functions that `dvc repro` runs: reading and shuffling the encoded file are timed too."""

import itertools
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.peers import serve, timed
from benchmarks.shapes import DEEP_RATE, WIDE_RATE, generate
from widedeep.config.validation import validate
from widedeep.experiment.prepare import prepare
from widedeep.experiment.train import set_up
from widedeep.sources.ingest import ingest_frames
from widedeep.training.loop import train_steps
from widedeep.training.workers import ALONE


def trainer(shape, scratch, workers=ALONE, **training):
    ids, numbers, labels = generate(shape)
    categories = {f"c{index:02}": column for index, column in enumerate(ids.T)}
    values = {f"n{index:02}": column for index, column in enumerate(numbers.T)}
    types = dict.fromkeys(categories, "integer") | dict.fromkeys(values, "number")
    config = validate(
        {
            "data": {"types": types, "label": "y", "split": {"validation": 0, "test": 0}},
            "features": {
                "columns": dict.fromkeys(categories, {"kind": "identity", "buckets": shape.table_rows})  # noqa: RUF024
                | {name: {"kind": "numeric", "normalize": "raw"} for name in values},
                "wide": list(categories),
                "deep": {name: {"as": "embedding", "dimension": shape.width} for name in categories}
                | {name: {"as": "value"} for name in values},
            },
            "model": {
                "hidden_units": shape.hidden_units,
                "loss_reduction": "mean",
                "wide_optimizer": {"name": "ftrl", "learning_rate": WIDE_RATE},
                "deep_optimizer": {"name": "adagrad", "learning_rate": DEEP_RATE},
            },
            "training": {"batch_size": shape.batch_size, **training},
        }
    )
    splits = ingest_frames(config.data, scratch / "splits", [pl.DataFrame(categories | values | {"y": labels})])
    data = prepare(config, splits, scratch / "encoded", root=scratch)
    learner, input_fn = set_up(config, data, scratch, None, workers)
    starts = itertools.count(0, 2 * input_fn.steps_per_epoch)

    def two_epochs():
        first = next(starts)
        train_steps(learner, input_fn, first, first + 2 * input_fn.steps_per_epoch)

    return timed(2 * shape.rows, two_epochs)


def main(**training):
    with tempfile.TemporaryDirectory() as folder:
        serve(lambda shape: trainer(shape, Path(folder), **training))


if __name__ == "__main__":
    main()
