"""The interface of a file format: what a reader is asked for, and what it gives."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.config.data import FileFormat, InputType
from widedeep.sources.columns import check_names, find_columns
from widedeep.sources.problems import BadRowError, Locate, Problem, earliest


@dataclass(frozen=True)
class Request:
    """The columns that are wanted of the file called `name`. With no `types` and no `keep`, that is all of them."""

    name: str
    types: Mapping[str, InputType] = field(default_factory=dict)
    keep: Sequence[str] = ()
    optional: Collection[str] = ()  # null where the file lacks them
    # The training files' format and label, for what a file that is to be scored doesn't show by itself.
    fallback: FileFormat = field(default_factory=FileFormat)
    label: str | None = None
    block_bytes: int = 8 << 20
    share: float = 1.0  # of the rows, for a sample. A format that can't pass over rows gives them all.

    @property
    def wanted(self) -> list[str]:
        return list(dict.fromkeys([*self.types, *self.keep]))

    def positions(self, names: Sequence[str]) -> dict[str, int]:
        """Where the wanted columns stand among a file's."""
        check_names(names, self.name)
        return find_columns(names, self.wanted or names, self.name, self.optional)

    def select(self, frame: pl.DataFrame, positions: Mapping[str, int] | None = None) -> pl.DataFrame:
        """The wanted columns of `frame`, under their wanted names."""
        positions = self.positions(frame.columns) if positions is None else positions
        columns = [frame.to_series(position).alias(name) for name, position in positions.items()]
        absent = [name for name in self.optional if name not in positions]
        return pl.DataFrame(columns + [pl.Series(name, dtype=pl.String).clear(frame.height) for name in absent])

    def locator(self, unit: str, numbers: Sequence[int] | np.ndarray) -> Locate:
        return lambda row: f"{self.name}, {unit} {numbers[row]}"


@dataclass(frozen=True)
class RawBatch:
    """Rows with the values that the file holds, under the wanted names."""

    frame: pl.DataFrame
    locate: Locate
    broken: Sequence[tuple[int, BadRowError]] = ()  # what isn't even a row, with the count of whole rows before it
    decimal: str = "."
    bytes_read: int = 0
    empty_rows: int = 0  # left out, though they had delimiters
    last_cells: Sequence[object] = ()  # of the last row, in unwanted columns too
    index_columns: Sequence[str] = ()  # the first columns, if the header leaves them unnamed as pandas does its index
    share: float = 1.0  # of the rows in this stretch of the file

    def first_fault(self, problems: Sequence[Problem]) -> BadRowError | None:
        """The error of the first row that is broken or has one of the `problems`."""
        faults = [*self.broken[:1]]
        if problems:
            faults.append((earliest(problems).rows[0], earliest(problems).error(self.locate)))
        return min(faults, key=lambda fault: fault[0])[1] if faults else None

    def refuse(self, problems: Sequence[Problem] = ()) -> None:
        if fault := self.first_fault(problems):
            raise fault


@dataclass(frozen=True)
class Source(ABC):
    """One file of one format. `format` holds what the user has set; the rest is for the source to find out."""

    path: Path
    request: Request
    format: FileFormat

    has_schema = False  # whether a column has one type from the first row to the last

    @staticmethod
    def recognizes(head: bytes, path: Path) -> bool:
        """Whether a file that starts with `head`, once decompressed, has this format."""
        return False

    def detect(self) -> FileFormat:
        """`format`, with what the start of the file shows filled in."""
        return self.format

    @abstractmethod
    def batches(self) -> Iterator[RawBatch]:
        """The rows in order, about `request.block_bytes` at a time. A file without rows gives one empty batch."""
