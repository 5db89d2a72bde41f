"""A bounded sample of rows, for what is said about a model as a whole."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from widedeep.artifact.folder import ModelFolder

_MIN_ROWS = 200
_CELLS_PER_ROW_ASKED = 2000


def sample_size(model: ModelFolder, most: int) -> int:
    """Fewer than `most` for a model with many inputs or classes: each input is shuffled, and each reads them all."""
    inputs = len(model.config.inputs())
    cells = inputs * max(inputs, len(model.statistics.label.classes))
    return min(most, max(_MIN_ROWS, most * _CELLS_PER_ROW_ASKED // cells))


def sample_rows(batches: Iterable[pl.DataFrame], size: int) -> pl.DataFrame:
    """Every row is as likely as any other, and the sample is the same however the rows are batched."""
    random = np.random.default_rng(0)
    sample, lots = pl.DataFrame(), np.zeros(0)
    for batch in batches:
        sample = pl.concat([sample, batch]) if sample.width else batch
        lots = np.concatenate([lots, random.random(batch.height)])
        if len(lots) > size:
            drawn = np.sort(np.argpartition(lots, size)[:size])
            sample, lots = sample[drawn], lots[drawn]
    return sample
