"""Fit the statistics on the training split, and encode the training and validation splits once."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from widedeep.core.config.schema import Config
from widedeep.core.errors import InputError
from widedeep.core.files import atomic_folder
from widedeep.core.tasks.labels import LabelStatistics
from widedeep.core.terminal import progress
from widedeep.data.examples import examples_of
from widedeep.data.splits.folder import Splits, copy_tables
from widedeep.data.splits.periods import stored_times
from widedeep.data.values.instants import exact_times
from widedeep.features.encoded import REFIT, RELEARNED, EncodedData, write_split
from widedeep.features.encoder import Encoder, encoded_table
from widedeep.features.fit import fit_statistics
from widedeep.features.folds import needs_draws
from widedeep.features.folds.base import draws_of
from widedeep.features.inheritance import inherit
from widedeep.features.limits import check_lists, pieces
from widedeep.model.training.threads import use_threads
from widedeep.serving.folder import ModelFolder

_SPLITS = ("train", "validation")


def prepare(config: Config, splits: Splits, out: Path, *, root: Path, parent: ModelFolder | None = None) -> EncodedData:
    """Every defined column is encoded, so that changing how the sides use them needs no new encoding."""
    use_threads(config.training.threads)
    with atomic_folder(out) as draft:
        _write(config, splits, draft, root, first_parent(config, parent))
        if config.data.split.is_refit and (pooled := splits.for_refit()).rows("train") > splits.rows("train"):
            (draft / REFIT).mkdir()
            _write(config, pooled, draft / REFIT, root, parent, splits)
    return EncodedData(out)


def first_parent(config: Config, parent: ModelFolder | None) -> ModelFolder | None:
    """A refit parent has seen its held-out rows, which may be this model's too, so only a refit starts from it."""
    return parent.holdout if parent and config.data.split.is_refit else parent


def _write(
    config: Config, splits: Splits, out: Path, root: Path, parent: ModelFolder | None, unpooled: Splits | None = None
) -> None:
    """For a refit, `splits` are pooled, and `unpooled` are those of the model before it."""
    statistics = fit_statistics(config, splits, root)
    if parent:
        statistics = inherit(config, statistics, parent.config, parent.statistics)
    encoder = Encoder(config, statistics, config.features.columns)

    rows = {}
    for split in (split for split in (*_SPLITS, "validation_known") if split in splits.names):
        with progress(f"Encoding the {split} split", splits.rows(split)) as show:
            tables = _encode(config, encoder, statistics.label, splits, split, show)
            rows[split] = write_split(out / f"{split}.arrow", tables)
    if unpooled and config.data.make_task().decisions:
        for split in (split for split in RELEARNED if split in unpooled.names):
            tables = _encode(config, encoder, statistics.label, unpooled, split, lambda _: None)
            rows[RELEARNED[split]] = write_split(out / f"{RELEARNED[split]}.arrow", tables)
    if not rows["train"]:
        raise InputError("The training split has no rows. Check data.files and data.split.")
    copy_tables(splits.folder, out)
    EncodedData.describe(out, statistics, rows, {split: splits.digest(split) for split in _SPLITS})


def _encode(
    config: Config, encoder: Encoder, label: LabelStatistics, splits: Splits, split: str, show: Callable[[int], None]
) -> Iterator[pa.Table]:
    data, task = config.data, config.data.make_task(label.classes)
    columns = [*encoder.inputs, *task.columns, *([data.weight] if data.weight else [])]
    is_timed = data.split.by == "time" and splits.rows(split)
    with_draws = needs_draws(data, {name: splits.rows(name) for name in _SPLITS})
    with_draws |= split == "validation" and "coverage" in task.decisions  # an interval has folds of its own
    if with_draws:
        columns += [*data.types, *filter(None, [data.split.column])]
    times = stored_times(splits, data, [split]).real if with_draws and is_timed else None

    def draws(batch: pl.DataFrame) -> np.ndarray:
        """Under a split by time, the share of the rows that are older, so that a period's rows stay together."""
        if times is None:
            return draws_of(batch, data)
        older = np.searchsorted(times, exact_times(batch, data.split.column or "").real)
        return (older / (len(times) + 1)).astype(np.float32)

    def place(done: int, row: int) -> str:
        return f"row {done + row + 1} of the {split} split"

    def encode(wholes: Iterable[pl.DataFrame]) -> Iterator[pa.Table]:
        random, done = np.random.default_rng(0), 0
        for batch in (piece for whole in wholes for piece in pieces(whole, config, encoder.layout)):
            check_lists(batch, config, encoder.layout, partial(place, done))
            done += batch.height
            if split == "train" and data.keep_negatives < 1:
                drawn = pl.Series(random.random(batch.height) < data.keep_negatives)
                batch = batch.filter((batch[data.label] == label.classes[1]) | drawn)
            if batch.height:
                labels = task.encode_rows(batch) - (label.origin or 0.0)
                yield encoded_table(encoder, batch, labels, data.weight, draws(batch) if with_draws else None)
            show(done)

    return examples_of(data).encoded(splits, split, columns, encode)
