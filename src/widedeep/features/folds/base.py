"""The interface of folds: which rows each model learns from, and which it is judged on.

Every row of the training and validation splits belongs to one fold, 0 to `count - 1`, or to none. Model k is judged
on the rows of fold k, and learns from all other rows of the `learned_splits`.

`prepare` stores a draw in [0, 1) with each row: a hash of its group, its key or its inputs. Rows that belong together
get the same draw, and a row keeps its draw when the data grows, which a warm start relies on.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl
import pyarrow as pa

from widedeep.core.config.data import DataConfig
from widedeep.data.values.hashes import row_hashes
from widedeep.features.encoded import DRAWS, EncodedData, unpack_matrix

NO_FOLD = -1
_DRAW_BITS = 24  # as many as a float32 holds
_MAX_TOGETHER = 20  # equal rows in a batch; more are a common case, which every model must learn


@dataclass(frozen=True)
class Folds(ABC):
    count: int = 1
    # Where no rows are left to judge on: the `History` of the training that had some, whose choices are repeated.
    replayed: Any = None

    learned_splits: ClassVar[tuple[str, ...]]  # the splits that some model learns from

    @classmethod
    @abstractmethod
    def for_rows(cls, data: DataConfig, rows: Mapping[str, int], count: int) -> "Folds | None":
        """Folds of this kind, or None if they don't suit splits of these sizes. `count` is the number wished for."""

    @abstractmethod
    def of_rows(self, split: str, draws: np.ndarray) -> np.ndarray:
        """The fold of each row of a split, or NO_FOLD: int32 [rows], from its draw."""

    def of_table(self, split: str, table: pa.Table) -> np.ndarray:
        """The same for encoded rows."""
        return self.of_rows(split, stored_draws(table))

    @contextmanager
    def arranged(self, data: EncodedData) -> Iterator[EncodedData]:
        """The data with all rows that are learned from in `train`, and all that are judged on in `validation`."""
        yield data

    @property
    def is_cross_validation(self) -> bool:
        """Whether the rows that judge one model teach the others, so that the finished model has seen them all."""
        return self.count > 1


def draws_of(rows: pl.DataFrame, data: DataConfig) -> np.ndarray:
    """The draw of each canonical row: float32 [rows]."""
    key = data.split.column
    hashes = row_hashes(rows, data.types, data.first_name)
    if key:
        of_keys = row_hashes(rows, [key, *data.split.group_with], data.first_name)
        hashes = np.where(rows[key].is_null().to_numpy(), hashes, of_keys)
    keys = pl.DataFrame({"hash": hashes >> np.uint64(11)}, schema={"hash": pl.Int64})
    occurrence = pl.int_range(pl.len()).over("hash")
    keys = keys.with_columns(copy=pl.lit(0) if key else occurrence * (occurrence >= _MAX_TOGETHER))
    # Hashed again, so that a draw says nothing about the split that the first hash chose.
    bits = row_hashes(keys.cast(pl.Int64), keys.columns) >> np.uint64(64 - _DRAW_BITS)
    return (bits / 2**_DRAW_BITS).astype(np.float32)


def stored_draws(table: pa.Table) -> np.ndarray:
    """The draws of encoded rows. Rows that were stored without any get random ones, so that each stands alone."""
    if DRAWS in table.column_names:
        return unpack_matrix(table, DRAWS)[:, 0]
    return np.random.default_rng(0).random(table.num_rows, np.float32)


def inner_folds(draws: np.ndarray, count: int) -> np.ndarray:
    """Folds within the rows that one model learns from. They go by a draw's last bits, as its first chose the rows."""
    return (draws.astype(np.float64) * 2**_DRAW_BITS).astype(np.int64) % count
