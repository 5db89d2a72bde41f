"""Fit the statistics on the training split, and encode the training and validation splits once."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import tensorflow as tf

from widedeep.artifact.folder import ModelFolder
from widedeep.columns.checks import check_lists
from widedeep.columns.encoded import EncodedData, pack, write_split
from widedeep.columns.encoder import Encoder
from widedeep.columns.fitting import fit_statistics
from widedeep.columns.folds import draw_lots, has_lots
from widedeep.columns.inheritance import inherit
from widedeep.columns.pieces import pieces
from widedeep.columns.raw import raw_tensors
from widedeep.columns.statistics import LabelStatistics
from widedeep.columns.targets import labels_and_weights
from widedeep.config.schema import Config
from widedeep.sources.splits import Splits
from widedeep.support.errors import InputError
from widedeep.support.files import atomic_folder
from widedeep.support.terminal import progress
from widedeep.training.threads import use_threads

_SPLITS = ("train", "validation")


def prepare(config: Config, splits: Splits, out: Path, *, root: Path, parent: ModelFolder | None = None) -> EncodedData:
    """Every defined column is encoded, so that changing how the sides use them needs no new encoding."""
    use_threads(config.training.threads)
    statistics = fit_statistics(config, splits, root)
    if parent:
        statistics = inherit(config, statistics, parent.config, parent.statistics)
    encoder = Encoder(config, statistics, config.features.columns)

    with atomic_folder(out) as draft:
        rows = {}
        for split in _SPLITS:
            with progress(f"Encoding the {split} split", splits.rows(split)) as show:
                tables = _encode(config, encoder, statistics.label, splits, split, show)
                rows[split] = write_split(draft / f"{split}.arrow", tables)
        if not rows["train"]:
            raise InputError("The training split has no rows. Check data.files and data.split.")
        EncodedData.describe(draft, statistics, rows, {split: splits.digest(split) for split in _SPLITS})
    return EncodedData(out)


def _encode(
    config: Config, encoder: Encoder, label: LabelStatistics, splits: Splits, split: str, show: Callable[[int], None]
) -> Iterator[pa.Table]:
    data, classes = config.data, label.classes
    columns = list(dict.fromkeys([*encoder.inputs, data.label, *([data.weight] if data.weight else [])]))
    if with_lots := has_lots(data, splits):
        columns = list(dict.fromkeys([*columns, *data.types, *filter(None, [data.split.column])]))
    random, done = np.random.default_rng(0), 0
    batches = (piece for whole in splits.batches(split, columns) for piece in pieces(whole, config, encoder.layout))
    for batch in batches:
        check_lists(batch, config, encoder.layout, lambda row, done=done: f"row {done + row + 1} of the {split} split")  # type: ignore[misc]
        done += batch.height
        if split == "train" and data.keep_negatives < 1:
            drawn = pl.Series(random.random(batch.height) < data.keep_negatives)
            batch = batch.filter((batch[data.label] == classes[1]) | drawn)
        if batch.height:
            with tf.device("CPU"):
                features = encoder(raw_tensors(batch, encoder.inputs))
            labels, weights = labels_and_weights(batch, data.make_task(classes))
            matrices = {"ids": features.ids.numpy(), "floats": features.floats.numpy()}
            matrices["labels"] = (labels - (label.origin or 0.0)).astype(np.float32)
            if data.weight:
                matrices["weights"] = weights.astype(np.float32)[:, None]
            if with_lots:
                matrices["lots"] = draw_lots(batch, data)
            yield pack(matrices, [tuple(part.numpy() for part in bag) for bag in features.bags.values()])
        show(done)
