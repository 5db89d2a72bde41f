"""The encoded data on disk: what `prepare` writes and training reads.

A split is one Arrow IPC file of small blocks, so that training can read it in any order without holding it all.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from widedeep.core.errors import InputError
from widedeep.core.files import read_json, write_json
from widedeep.features.statistics import Statistics

FORMAT_VERSION = 1
BLOCK_ROWS = 512
# A refit's data also holds the validation splits of the model before it, which chose the decision, under these names.
RELEARNED = {"validation": "relearned", "validation_known": "relearned_known"}
REFIT = "refit"
DRAWS = "lots"  # the column of the rows' draws, by the name that it is stored under


def pack(matrices: dict[str, np.ndarray], bags: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> pa.Table:
    """A table from matrices of equal height, and from each bag's ids, weights and starts."""
    columns = {
        name: pa.FixedSizeListArray.from_arrays(matrix.reshape(-1), matrix.shape[1])
        for name, matrix in matrices.items()
        if matrix.shape[1]
    }
    for position, (ids, weights, starts) in enumerate(bags):
        columns[f"bag_{position}_ids"] = pa.ListArray.from_arrays(starts, ids)
        columns[f"bag_{position}_weights"] = pa.ListArray.from_arrays(starts, weights)
    return pa.table(columns)


def unpack_matrix(table: pa.Table, name: str, dtype: Any = np.float32) -> np.ndarray:
    if name not in table.column_names:
        return np.zeros((table.num_rows, 0), dtype)
    column = table[name].combine_chunks()
    return column.flatten().to_numpy().reshape(table.num_rows, column.type.list_size)


def unpack_bag(table: pa.Table, position: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    ids, weights = (table[f"bag_{position}_{part}"].combine_chunks() for part in ("ids", "weights"))
    starts = ids.offsets.to_numpy()
    return ids.flatten().to_numpy(), weights.flatten().to_numpy(), starts - starts[0]


def write_split(path: Path, tables: Iterable[pa.Table]) -> int:
    """Write blocks of exactly BLOCK_ROWS rows, but for the last. Returns the number of rows."""
    rows, writer, pending = 0, None, None
    with pa.OSFile(str(path), "wb") as file:
        for table in tables:
            writer = writer or pa.ipc.new_file(file, table.schema)
            rows += table.num_rows
            pending = (table if pending is None else pa.concat_tables([pending, table])).combine_chunks()
            whole = pending.num_rows - pending.num_rows % BLOCK_ROWS
            if whole:
                writer.write_table(pending.slice(0, whole), BLOCK_ROWS)
            pending = pending.slice(whole)
        if writer and pending is not None:
            if pending.num_rows:
                writer.write_table(pending)
            writer.close()
    return rows


class EncodedData:
    """A folder with the statistics, and the encoded splits that training reads: `train` and those for validation."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        summary = read_json(folder / "summary.json") if (folder / "summary.json").exists() else {}
        if summary.get("format_version") != FORMAT_VERSION:
            raise InputError(f"{folder} holds no encoded data that this version can read. Run dvc repro.")
        self.rows: dict[str, int] = summary["rows"]
        self.split_digests: dict[str, str] = summary["split_digests"]
        self.statistics = Statistics.load(folder / "statistics.json")

    @property
    def refit(self) -> "EncodedData | None":
        """All rows as training rows, with statistics of their own, if the model is to be refit."""
        return EncodedData(self.folder / REFIT) if (self.folder / REFIT).is_dir() else None

    @staticmethod
    def describe(folder: Path, statistics: Statistics, rows: dict[str, int], split_digests: dict[str, str]) -> None:
        """Complete a folder whose splits have been written."""
        statistics.save(folder / "statistics.json")
        summary = {"format_version": FORMAT_VERSION, "rows": rows, "split_digests": split_digests}
        write_json(folder / "summary.json", summary)

    def blocks(self, split: str) -> int:
        return -(-self.rows[split] // BLOCK_ROWS)

    def read(self, split: str, blocks: Iterable[int]) -> pa.Table:
        with self._reader(split) as reader:
            batches = [reader.get_batch(int(block)) for block in blocks]
            return pa.Table.from_batches(batches).combine_chunks() if batches else reader.schema.empty_table()

    @contextmanager
    def _reader(self, split: str) -> Iterator[pa.ipc.RecordBatchFileReader]:
        # Not a memory map, whose pages would count as this process's memory until all of the file did.
        with pa.OSFile(str(self.folder / f"{split}.arrow")) as file:
            yield pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
