"""The typed training, validation and test rows that `ingest` has written."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from widedeep.sources.frames import rebatched
from widedeep.sources.hashing import row_hashes
from widedeep.support.errors import InputError, suggest
from widedeep.support.files import read_json

SPLITS = ("train", "validation", "test")
SUMMARY_FILE = "summary.json"
TABLES = "tables"  # the folder of side tables and the event log, which goes from the splits into the model
FORMAT_VERSION = 1


class Splits:
    """A folder with `summary.json`, and for each split a folder of Parquet files, each small enough for memory."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        try:
            self._summary = read_json(self.folder / SUMMARY_FILE)
        except (FileNotFoundError, NotADirectoryError, ValueError):
            raise InputError(f"{folder} holds no splits. Run `dvc repro ingest` or `dvc checkout`.") from None
        if (version := self._summary.get("format_version")) != FORMAT_VERSION:
            raise InputError(f"{folder} has format {version}, not {FORMAT_VERSION}. Run `dvc repro --force ingest`.")

    @property
    def sources(self) -> dict[str, str]:
        """The digest of each source file, by its name within the project."""
        return dict(self._summary["sources"])

    @property
    def classes(self) -> list[str] | None:
        """For the binary task, the negative class and then the positive one. None for numeric labels."""
        return self._summary["classes"]

    @property
    def warnings(self) -> list[str]:
        """Why scores on these splits may mislead, for every report to repeat."""
        return self._summary.get("warnings", [])

    def rows(self, split: str) -> int:
        return self._about(split)["rows"]

    def digest(self, split: str) -> str:
        return self._about(split)["digest"]

    def scan(self, split: str) -> pl.LazyFrame:
        return pl.scan_parquet(self._files(split), glob=False, hive_partitioning=False)

    def batches(self, split: str, columns: Sequence[str] | None = None, rows: int = 65536) -> Iterator[pl.DataFrame]:
        """The split's rows in order, `rows` at a time, however they are spread over files."""
        names = None if columns is None else list(dict.fromkeys(columns))
        return rebatched((read_part(file, names) for file in self._files(split)), rows)

    def row_hashes(self, split: str, columns: Sequence[str] | None = None) -> np.ndarray:
        """The fixed hash of each row's inputs, or of its `columns`: whether a row elsewhere is one of these."""
        names = self._summary["inputs"] if columns is None else columns
        hashes = [row_hashes(batch, names) for batch in self.batches(split, names)]
        return np.concatenate([np.zeros(0, np.uint64), *hashes])

    def _about(self, split: str) -> dict[str, Any]:
        if split not in SPLITS:
            raise InputError(f"There is no split {split!r}. {suggest(split, SPLITS)}")
        return self._summary["splits"][split]

    def _files(self, split: str) -> list[Path]:
        files = [self.folder / split / part_name(number) for number in range(self._about(split)["files"])]
        if lost := [file for file in files if not file.is_file()]:
            raise InputError(f"{lost[0]} is gone. Run `dvc checkout` or `dvc repro ingest`.")
        return files


def copy_tables(source: Path, target: Path) -> None:
    """From one folder that may have TABLES to another."""
    if (source / TABLES).is_dir():
        shutil.copytree(source / TABLES, target / TABLES, copy_function=shutil.copyfile)


def part_name(number: int) -> str:
    return f"{number:06}.parquet"


def read_part(file: Path, columns: Sequence[str] | None = None) -> pl.DataFrame:
    rows = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    if columns is None:
        return rows.collect()
    # By position, since Polars takes a name such as * or ^a$ for a pattern.
    positions = {name: position for position, name in enumerate(rows.collect_schema())}
    return rows.select(pl.nth([positions[name] for name in columns])).collect()
