"""The typed rows that `ingest` has written, divided into splits.

Every project has `train`, `validation` and `test`. Where those hold out whole groups, such as customers,
`validation_known` and `test_known` hold other rows of the groups in `train`. `spare` has the rows that can be neither
trained on nor scored fairly, which only a refit learns from.
"""

import shutil
from collections.abc import Iterator, Sequence
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from widedeep.core.digests import digest_of
from widedeep.core.errors import InputError, suggest
from widedeep.core.files import read_json
from widedeep.data.values.frames import rebatched
from widedeep.data.values.hashes import row_hashes
from widedeep.data.values.instants import exact_name

SPLITS = ("train", "validation", "test")
ALL_SPLITS = (*SPLITS, "validation_known", "test_known", "spare")
SUMMARY_FILE = "summary.json"
TABLES = "tables"  # the folder of side tables and the event log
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
        # The stored splits whose rows each split has, which are its own unless this is `for_refit`.
        self._stored = {split: [split] if split in self._summary["splits"] else [] for split in ALL_SPLITS}

    @property
    def names(self) -> list[str]:
        """The three usual splits, and those of the others that there are."""
        return [split for split in ALL_SPLITS if split in SPLITS or self._stored[split]]

    def for_refit(self) -> "Splits":
        """All rows as the training split, but for those that the user gave as validation or test rows."""
        pooled, given = copy(self), self._summary.get("given", [])
        pooled._stored = {split: [] for split in ALL_SPLITS}
        pooled._stored["train"] = [split for split in self.names if split not in given and self.rows(split)]
        return pooled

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

    @property
    def ignored(self) -> list[str] | None:
        """The columns of the source files that weren't read. None for the splits of an earlier release."""
        return self._summary.get("ignored")

    @property
    def first_names(self) -> dict[str, str]:
        """For each column, the name by which the rows' hashes put it in order."""
        return self._summary.get("first_names") or {name: name for name in self._summary["inputs"]}

    def rows(self, split: str) -> int:
        return sum(about["rows"] for about in self._about(split).values())

    def digest(self, split: str) -> str:
        digests = [about["digest"] for about in self._about(split).values()]
        return digests[0] if len(digests) == 1 else digest_of(digests)

    def scan(self, split: str) -> pl.LazyFrame:
        return pl.scan_parquet(self._files(split), glob=False, hive_partitioning=False)

    def batches(
        self, split: str, columns: Sequence[str] | None = None, rows: int = 65536, *, exact: bool = False
    ) -> Iterator[pl.DataFrame]:
        """The split's rows in order, `rows` at a time, however they are spread over files."""
        names = None if columns is None else list(dict.fromkeys(columns))
        return rebatched((read_part(file, names, exact=exact) for file in self._files(split)), rows)

    def row_hashes(self, split: str, columns: Sequence[str] | None = None) -> np.ndarray:
        """The fixed hash of each row's inputs, or of its `columns`, by which to recognize these rows elsewhere."""
        names = self._summary["inputs"] if columns is None else columns
        hashes = [row_hashes(batch, names) for batch in self.batches(split, names)]
        return np.concatenate([np.zeros(0, np.uint64), *hashes])

    def _about(self, split: str) -> dict[str, dict[str, Any]]:
        if split not in ALL_SPLITS:
            raise InputError(f"There is no split {split!r}. {suggest(split, self.names)}")
        return {name: self._summary["splits"][name] for name in self._stored[split]}

    def _files(self, split: str) -> list[Path]:
        stored = self._about(split).items()
        files = [self.folder / name / part_name(number) for name, about in stored for number in range(about["files"])]
        if lost := [file for file in files if not file.is_file()]:
            raise InputError(f"{lost[0]} is gone. Run `dvc checkout` or `dvc repro ingest`.")
        return files


def copy_tables(source: Path, target: Path) -> None:
    """Copy the folder of side tables from `source` to `target`, if there is one."""
    if (source / TABLES).is_dir():
        shutil.copytree(source / TABLES, target / TABLES, copy_function=shutil.copyfile)


def part_name(number: int) -> str:
    return f"{number:06}.parquet"


def read_part(file: Path, columns: Sequence[str] | None = None, *, exact: bool = False) -> pl.DataFrame:
    """Read a part, or some of its columns. `exact` adds the nanoseconds of those that have them."""
    rows = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    if columns is None:
        return rows.collect()
    # By position, since Polars takes a name such as * or ^a$ for a pattern.
    positions = {name: position for position, name in enumerate(rows.collect_schema())}
    columns = [*columns, *(exact_name(name) for name in columns if exact and exact_name(name) in positions)]
    return rows.select(pl.nth([positions[name] for name in columns])).collect()
