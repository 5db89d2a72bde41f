"""The ranking task's input_fn, which draws negatives afresh each time that it meets an event."""

import numpy as np
import polars as pl
import pyarrow as pa

from widedeep.columns.encoded import EncodedData
from widedeep.columns.encoder import Encoder
from widedeep.columns.layout import Layout
from widedeep.columns.packing import encoded_table
from widedeep.config.schema import Config
from widedeep.sources.events.lists import training_lists
from widedeep.sources.tables import Tables
from widedeep.training.input_fn import InputFn
from widedeep.training.workers import Workers


class SampledInputFn(InputFn):
    """The stored training rows are raw events, and `training.batch_size` counts them."""

    def __init__(self, data: EncodedData, layout: Layout, config: Config, workers: Workers) -> None:
        super().__init__(data, layout, config.training.batch_size, config.seed, workers)
        self._tables, self._encoder = Tables(config.data, data.folder), Encoder(config, data.statistics, layout)
        self._rows_each = 1 + self._tables.log.settings.negatives

    def _encoded(self, stored: pa.Table, step: int) -> pa.Table:
        random = np.random.default_rng([self._seed, step, self._workers.position])
        rows, labels = training_lists(self._tables, pl.DataFrame(stored), random)
        return encoded_table(self._encoder, rows, labels, self._tables.config.weight)
