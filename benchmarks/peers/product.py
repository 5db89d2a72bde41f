"""This package, through the functions that `dvc repro` runs: reading and shuffling the encoded file are timed too."""

import itertools
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.peers import serve, timed
from benchmarks.shapes import DEEP_RATE, WIDE_RATE, generate, generate_events
from widedeep.core.config.validation import validate
from widedeep.data.ingest import ingest_frames
from widedeep.model.training.loop import train_steps
from widedeep.model.training.workers import ALONE
from widedeep.workflows.init.plan import make_plan
from widedeep.workflows.init.presets import Preset
from widedeep.workflows.init.roles import role_settings
from widedeep.workflows.init.sample import sample_frames
from widedeep.workflows.prepare import prepare
from widedeep.workflows.train import set_up


def table_and_settings(shape):
    ids, numbers, labels = generate(shape)
    categories = {f"c{index:02}": column for index, column in enumerate(ids.T)}
    values = {f"n{index:02}": column for index, column in enumerate(numbers.T)}
    number = {"kind": "numeric", "normalize": "raw"}
    model = {
        "hidden_units": shape.hidden_units,
        "loss_reduction": "mean",
        "wide_optimizer": {"name": "ftrl", "learning_rate": WIDE_RATE},
        "deep_optimizer": {"name": "adagrad", "learning_rate": DEEP_RATE},
    }
    if shape.members > 1:
        number, model = (
            {"kind": "numeric", "normalize": "robust", "pieces": 48},
            Preset("balanced", shape.rows, suits_trees=False).model(),
        )
    features = {
        "columns": dict.fromkeys(categories, {"kind": "identity", "buckets": shape.table_rows})  # noqa: RUF024
        | dict.fromkeys(values, number),
        "wide": list(categories),
        "deep": {name: {"as": "embedding", "dimension": shape.width} for name in categories}
        | {name: {"as": "value"} for name in values},
    }
    data = {"types": dict.fromkeys(categories, "integer") | dict.fromkeys(values, "number"), "label": "y"}
    return pl.DataFrame(categories | values | {"y": labels}), {"data": data, "features": features, "model": model}


def events_and_settings(shape):
    events = pl.DataFrame(generate_events(shape))
    roles = role_settings(time="time", user="user", item="item")
    return events, make_plan(sample_frames([events]), roles).settings


def trainer(shape, scratch, workers=ALONE, **training):
    frame, settings = (events_and_settings if shape.negatives else table_and_settings)(shape)
    settings["data"]["split"] = settings["data"].get("split", {}) | {"validation": 0, "test": 0}
    # The rate falls towards the last epoch, which is never reached.
    config = validate(settings | {"training": {"batch_size": shape.batch_size, "max_epochs": 100, **training}})
    data = prepare(config, ingest_frames(config.data, scratch / "splits", [frame]), scratch / "encoded", root=scratch)
    with set_up(config, data, scratch, None, workers) as (ensemble, context):  # one fold, so no copy to keep open
        learner, input_fn = ensemble.networks.learner(context), context.input_fn
    built = sum(learner.assembly.network.inputs.widths.values()), tuple(config.model.hidden_units), config.members
    if built != (shape.inputs, shape.hidden_units, shape.members):
        raise SystemExit(f"The limit is that of another network than {built}. Update benchmarks/shapes.py.")
    starts = itertools.count(0, 2 * input_fn.steps_per_epoch)

    def two_epochs():
        first = next(starts)
        train_steps(learner, input_fn, first, first + 2 * input_fn.steps_per_epoch)

    return timed(2 * input_fn.steps_per_epoch * shape.batch_size, two_epochs)  # a recommender samples its events


def main(**training):
    with tempfile.TemporaryDirectory() as folder:
        serve(lambda shape: trainer(shape, Path(folder), **training))


if __name__ == "__main__":
    main()
