"""Cross-validation for `model.members`: which member holds each row out.

`prepare` gives each row a lot in [0, 1), from a hash of its group, its key or its inputs. So rows that belong together
share a fold, and a row keeps its fold when the data grows, which a warm start relies on.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from widedeep.columns.encoded import EncodedData, unpack_matrix, write_split
from widedeep.config.data import DataConfig
from widedeep.sources.hashing import row_hashes
from widedeep.sources.splits import Splits

_MAX_ROWS = 500_000  # beyond which validation rows are no loss, and scoring every row at each validation is slow
_MAX_TOGETHER = 20  # equal rows in a batch; more are a common case, which every member must learn
_SPLITS = ("train", "validation")


def has_lots(data: DataConfig, splits: Splits) -> bool:
    """Only a validation split that was drawn at random can go back among the training rows."""
    is_drawn = data.split.validation > 0 and not data.validation_files and data.split.by not in ("time", "last")
    is_drawn = is_drawn and not data.make_task().is_listwise
    return is_drawn and data.keep_negatives == 1 and sum(map(splits.rows, _SPLITS)) <= _MAX_ROWS


def draw_lots(rows: pl.DataFrame, data: DataConfig) -> np.ndarray:
    """float32 [rows, 1]."""
    key = data.split.column
    hashes = row_hashes(rows, data.types)
    if key:
        hashes = np.where(rows[key].is_null().to_numpy(), hashes, row_hashes(rows, [key]))
    keys = pl.DataFrame({"hash": hashes >> np.uint64(11)}, schema={"hash": pl.Int64})
    occurrence = pl.int_range(pl.len()).over("hash")
    keys = keys.with_columns(copy=pl.lit(0) if key else occurrence * (occurrence >= _MAX_TOGETHER))
    # Hashed again, so that a lot says nothing about the split that the first hash chose.
    return ((row_hashes(keys.cast(pl.Int64), keys.columns) >> np.uint64(40)) / 2**24).astype(np.float32)[:, None]


@contextmanager
def cross_validated(data: EncodedData, members: int) -> Iterator[EncodedData]:
    """For several members, a copy in which all rows serve both training and validation, each with its fold."""
    if members == 1 or "lots" not in data.read("train", []).column_names:
        yield data
        return

    def tables() -> Iterator[pa.Table]:
        for split in _SPLITS:
            for block in range(data.blocks(split)):
                table = data.read(split, [block])
                folds = (unpack_matrix(table, "lots")[:, 0].astype(np.float64) * members).astype(np.int32)
                yield table.append_column("folds", pa.FixedSizeListArray.from_arrays(folds, 1))

    with tempfile.TemporaryDirectory() as scratch:
        rows = {split: write_split(Path(scratch, f"{split}.arrow"), tables()) for split in _SPLITS}
        EncodedData.describe(Path(scratch), data.statistics, rows, data.split_digests)
        yield EncodedData(Path(scratch))
