"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa
from pyarrow import parquet

from widedeep.config.data import FileFormat
from widedeep.sources.formats.source import RawBatch, Request, pick_columns
from widedeep.support.errors import InputError

_MAX_ROWS = 65_536


def detect(path: Path, request: Request, given: FileFormat) -> FileFormat:
    return given


def read(path: Path, request: Request, given: FileFormat) -> Iterator[RawBatch]:
    try:
        with parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True) as file:
            yield from _batches(file, request, path.stat().st_size)
    except (pa.ArrowException, OSError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{request.name} is not a whole Parquet file ({cause}). Copy or export it again.") from None


def _batches(file: parquet.ParquetFile, request: Request, size: int) -> Iterator[RawBatch]:
    schema, total = file.schema_arrow, file.metadata.num_rows
    columns = list(dict.fromkeys(schema.names[position] for position in request.positions(schema.names).values()))
    if not total:
        yield RawBatch(pick_columns(pl.DataFrame(schema.empty_table()), request), request.locator("row", ()))
        return
    stored_bytes = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
    row_bytes = max(stored_bytes // total, 4 * len(columns), 1)
    done = 0
    for batch in file.iter_batches(max(1, min(_MAX_ROWS, request.block_bytes // row_bytes)), columns=columns):
        locate = request.locator("row", range(done + 1, done + 1 + len(batch)))
        done += len(batch)
        yield RawBatch(pick_columns(pl.DataFrame(batch), request), locate, bytes_read=size * done // total)
