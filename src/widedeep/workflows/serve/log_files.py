"""Writing the request log, so that every file in it opens at any moment.

Parquet can't be appended to: a file has no footer until it is closed. So the newest file is kept in memory too, and
each write replaces it with a longer one. New rows become a new row group, and the earlier groups keep their bytes and
their places, so a lazy reader that holds the earlier footer still finds its rows. A kill may leave a hidden `.partial`
draft, which Polars finds if it is given the folder and not the pattern.

A new file begins each hour, when a model changes, and after 150 writes, 50,000 rows or 8 MiB. While the disk is full,
64 MiB of rows wait, and beyond that the oldest are dropped.
"""

import os
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pyarrow as pa
from pyarrow import parquet

from widedeep.core.errors import InputError, is_full_disk
from widedeep.core.files import atomic_file
from widedeep.core.terminal import say, warn
from widedeep.serving.log_format import METADATA_KEY, Header

MAX_FILE_ROWS = 50_000
_MAX_ROW_GROUPS = 150  # each write encodes them all again
_MAX_FILE_BYTES = 8 << 20  # in memory
_MAX_HELD_BYTES = 64 << 20  # of rows that wait for the disk to work again


@dataclass
class _File:
    path: Path
    header: Header
    hour: datetime
    groups: list[pa.Table]
    rows: int = 0
    size: int = 0  # in memory
    written: int = 0  # of the rows

    @property
    def is_full(self) -> bool:
        return self.rows >= MAX_FILE_ROWS or self.size >= _MAX_FILE_BYTES or len(self.groups) >= _MAX_ROW_GROUPS


class LogFiles:
    """`count` is told how many rows were `written` or `dropped`. One thread at a time may use this."""

    def __init__(self, folder: Path, count: Callable[[str, int], None]) -> None:
        self._folder, self._count = folder, count
        self._files: list[_File] = []  # the newest, after any that couldn't be written
        self._is_failing = False

    def add(self, header: Header, rows: pl.DataFrame, time: datetime) -> None:
        """A new file begins with each hour, and when a model changes."""
        hour, group = time.replace(minute=0, second=0, microsecond=0), rows.to_arrow()
        file = self._files[-1] if self._files else None
        if not file or file.is_full or (file.header, file.hour, file.groups[0].schema) != (header, hour, group.schema):
            # The name has a random part, as servers may share a folder.
            name = f"{time.astimezone(UTC):%Y-%m-%d/%H%M%S-%f}-{uuid.uuid4().hex[:8]}.parquet"
            self._files.append(file := _File(self._folder / name, header, hour, []))
        file.groups.append(group)
        file.rows, file.size = file.rows + rows.height, file.size + group.nbytes

    def write(self) -> None:
        """What can't be written is tried again the next time."""
        try:
            for file in self._files:
                if file.written < file.rows:
                    self._write(file)
        except (OSError, pa.ArrowException) as error:
            if not self._is_failing:
                cause = "the disk is full" if is_full_disk(error) else error
                warn(f"Can't write the log in {self._folder}: {cause}. Requests are still answered.")
            self._is_failing = True
        self._files = [file for file in self._files[:-1] if file.written < file.rows] + self._files[-1:]
        while len(self._files) > 1 and sum(file.size for file in self._files) > _MAX_HELD_BYTES:
            oldest = self._files.pop(0)
            self._count("dropped", oldest.rows - oldest.written)

    @property
    def unwritten(self) -> int:
        return sum(file.rows - file.written for file in self._files)

    def _write(self, file: _File) -> None:
        with atomic_file(file.path) as draft, draft.open("wb") as target:
            with parquet.ParquetWriter(target, file.groups[0].schema, write_statistics=False) as writer:
                for group in file.groups:
                    writer.write_table(group)
                writer.add_key_value_metadata({METADATA_KEY: file.header.model_dump_json()})
            target.flush()
            os.fsync(target.fileno())  # or a power cut could leave the name without the content
        self._count("written", file.rows - file.written)
        file.written = file.rows
        if self._is_failing:
            say(f"The log in {self._folder} is being written again.")
        self._is_failing = False


def check_folder(folder: Path) -> None:
    """Refuse a place that can never take a log. A disk that is full may have room later."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        if not is_full_disk(error):
            raise InputError(f"Can't make the folder {folder}: {error.strerror}.", fix="Give another --log") from None
    if folder.exists() and not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"Can't write in {folder}.", fix="Give another --log")
