"""Fit the statistics on the training split, and encode the training and validation splits once."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from widedeep.artifact.folder import ModelFolder
from widedeep.columns.checks import check_lists
from widedeep.columns.encoded import EncodedData, write_split
from widedeep.columns.encoder import Encoder
from widedeep.columns.fitting import fit_statistics
from widedeep.columns.folds import draw_lots, has_lots
from widedeep.columns.inheritance import inherit
from widedeep.columns.packing import encoded_table
from widedeep.columns.pieces import pieces
from widedeep.columns.statistics import LabelStatistics
from widedeep.config.schema import Config
from widedeep.sources.events.lists import VALIDATED_SHARE, judged_lists
from widedeep.sources.parts import read_types
from widedeep.sources.splits import Splits, copy_tables
from widedeep.sources.tables import Tables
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
        copy_tables(splits.folder, draft)
        EncodedData.describe(draft, statistics, rows, {split: splits.digest(split) for split in _SPLITS})
    return EncodedData(out)


def _encode(
    config: Config, encoder: Encoder, label: LabelStatistics, splits: Splits, split: str, show: Callable[[int], None]
) -> Iterator[pa.Table]:
    data, task = config.data, config.data.make_task(label.classes)
    if task.is_listwise and split == "train":  # training encodes these events itself, beside fresh negatives
        yield from (
            batch.to_arrow(compat_level=pl.CompatLevel.oldest())
            for batch in splits.batches(split, list(read_types(data)))
        )
        return
    columns = [*encoder.inputs, *task.columns, *([data.weight] if data.weight else [])]
    if with_lots := has_lots(data, splits):
        columns += [*data.types, *filter(None, [data.split.column])]
    random, done = np.random.default_rng(0), 0
    wholes: Iterable[pl.DataFrame] = splits.batches(split, columns)
    if task.is_listwise:
        wholes = judged_lists(Tables(data, splits.folder), splits.batches(split), VALIDATED_SHARE)
    for batch in (piece for whole in wholes for piece in pieces(whole, config, encoder.layout)):
        check_lists(batch, config, encoder.layout, lambda row, done=done: f"row {done + row + 1} of the {split} split")  # type: ignore[misc]
        done += batch.height
        if split == "train" and data.keep_negatives < 1:
            drawn = pl.Series(random.random(batch.height) < data.keep_negatives)
            batch = batch.filter((batch[data.label] == label.classes[1]) | drawn)
        if batch.height:
            labels = task.encode_rows(batch) - (label.origin or 0.0)
            yield encoded_table(encoder, batch, labels, data.weight, draw_lots(batch, data) if with_lots else None)
        show(done)
