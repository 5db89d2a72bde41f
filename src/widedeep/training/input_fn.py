"""The input_fn: encoded rows in chunks of many batches, shuffled in bounded memory."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from widedeep.features.batch import Bag, Features
from widedeep.features.encoded import BLOCK_ROWS, EncodedData, unpack_bag, unpack_matrix
from widedeep.features.layout import Layout

# Rows are shuffled within a window of blocks, which are drawn from all over the file.
WINDOW_BLOCKS = 512
CHUNK_ROWS = 65_536
_VALIDATION_BLOCKS = 8  # are scored as one batch


class Chunk(NamedTuple):
    """Consecutive batches. `weights` has no column where rows are unweighted."""

    ids: tf.Tensor
    floats: tf.Tensor
    bags: dict[str, Bag]
    labels: tf.Tensor
    weights: tf.Tensor

    @classmethod
    def of(cls, table: pa.Table, layout: Layout) -> "Chunk":
        return cls(
            ids=unpack_matrix(table, "ids", np.int32),
            floats=unpack_matrix(table, "floats"),
            bags={name: Bag(*unpack_bag(table, layout[name].position)) for name in layout.named("bag")},
            labels=unpack_matrix(table, "labels"),
            weights=unpack_matrix(table, "weights"),
        )

    @property
    def row_weights(self) -> np.ndarray:
        return self.weights[:, 0] if self.weights.shape[1] else np.ones(len(self.labels), np.float32)

    def batch(self, layout: Layout, start: tf.Tensor, stop: tf.Tensor) -> tuple[Features, tf.Tensor]:
        """The features and labels of some rows."""
        bags = {name: bag.slice(start, stop) for name, bag in self.bags.items()}
        weights = self.weights[start:stop, 0] if self.weights.shape[1] else None
        return Features(layout, self.ids[start:stop], self.floats[start:stop], bags, weights), self.labels[start:stop]


class InputFn:
    """The rows of any training step follow from the seed alone, so a resumed run needs no state from here."""

    def __init__(self, data: EncodedData, layout: Layout, batch_size: int, seed: int) -> None:
        self.batch_size = batch_size
        self.steps_per_epoch = -(-data.rows["train"] // batch_size)
        self.has_validation = data.rows["validation"] > 0
        self._data, self._layout, self._seed = data, layout, seed
        self._window: tuple[tuple[int, int], pa.Table, np.ndarray] | None = None

    def training_chunk(self, step: int, most_steps: int) -> Chunk:
        """The batches from `step` on: at most `most_steps`, and none beyond that epoch."""
        epoch, step_in_epoch = divmod(step, self.steps_per_epoch)
        start = step_in_epoch * self.batch_size
        steps = min(most_steps, max(1, CHUNK_ROWS // self.batch_size))
        stop = min(start + steps * self.batch_size, self._data.rows["train"])

        pieces, window_start = [], 0
        for index, (blocks, rows) in enumerate(self._windows(epoch)):
            if start < window_start + rows and window_start < stop:
                table, order = self._open_window(epoch, index, blocks)
                pieces.append(table.take(order[max(start - window_start, 0) : stop - window_start]))
            window_start += rows
        return Chunk.of(pa.concat_tables(pieces), self._layout)

    def validation_chunks(self) -> Iterator[Chunk]:
        blocks, each = self._data.blocks("validation"), _VALIDATION_BLOCKS
        for first in range(0, blocks, each):
            yield Chunk.of(self._data.read("validation", range(first, min(first + each, blocks))), self._layout)

    def _windows(self, epoch: int) -> Iterator[tuple[np.ndarray, int]]:
        """The blocks of each window of an epoch, and the rows that they hold."""
        count = self._data.blocks("train")
        lacking_in_last = count * BLOCK_ROWS - self._data.rows["train"]
        order = np.random.default_rng([self._seed, epoch]).permutation(count)
        for blocks in np.array_split(order, -(-count // WINDOW_BLOCKS)):
            yield blocks, len(blocks) * BLOCK_ROWS - (lacking_in_last if count - 1 in blocks else 0)

    def _open_window(self, epoch: int, index: int, blocks: np.ndarray) -> tuple[pa.Table, np.ndarray]:
        if self._window is None or self._window[0] != (epoch, index):
            table = self._data.read("train", np.sort(blocks))
            order = np.random.default_rng([self._seed, epoch, index + 1]).permutation(table.num_rows)
            self._window = (epoch, index), table, order
        return self._window[1:]
