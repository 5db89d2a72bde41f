"""The interface of a file format: a `Source` answers a `Request` for columns with batches of raw rows."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from widedeep.core.config.file_format import FileFormat
from widedeep.core.config.input_type import InputType
from widedeep.data.values.columns import OtherNames, all_names, check_names, find_columns, match_columns
from widedeep.data.values.frames import from_records
from widedeep.data.values.problems import BadRowError, Locate, Problem, earliest
from widedeep.data.values.renames import with_wanted_names

_MAX_RECORDS = 16_384


@dataclass(frozen=True)
class Request:
    """What to read of a file. With no `types` and no `keep`, that is all of its columns."""

    name: str  # of the file, for messages
    types: Mapping[str, InputType] = field(default_factory=dict)
    keep: Sequence[str] = ()  # further columns, which won't be parsed
    optional: Collection[str] = ()  # null where the file lacks them
    # The training files' format and label. They name the columns of a file that is scored and has no header.
    fallback: FileFormat = field(default_factory=FileFormat)
    label: str | None = None
    block_bytes: int = 8 << 20
    share: float = 1.0  # of the rows, for a sample. A format that can't skip rows gives them all.
    other_names: OtherNames = field(default_factory=dict)
    unused: set[str] = field(default_factory=set)  # gathers the names of the columns that are passed over

    @property
    def wanted(self) -> list[str]:
        return list(dict.fromkeys([*self.types, *self.keep]))

    @property
    def sought(self) -> list[str]:
        """Every name of the wanted columns."""
        return all_names(self.wanted, self.other_names)

    def positions(self, names: Sequence[str]) -> dict[str, int]:
        """Where the wanted columns stand among a file's. A further copy of a renamed one follows, by its own name."""
        check_names(names, self.name)
        spelt = match_columns(names, self.sought or names)
        self.unused.update(set(names) - {names[place] for place in spelt.values()})
        found = find_columns(names, self.wanted or names, self.name, self.optional, self.other_names)
        return found | {name: spelt[name] for name in spelt.keys() - found.keys() if spelt[name] not in found.values()}

    def select(self, frame: pl.DataFrame, positions: Mapping[str, int] | None = None) -> pl.DataFrame:
        """The wanted columns of `frame`, under their wanted names."""
        positions = self.positions(frame.columns) if positions is None else positions
        columns = [frame.to_series(position).alias(name) for name, position in positions.items()]
        absent = [name for name in self.optional if name not in positions]
        columns += [pl.Series(name, dtype=pl.String).clear(frame.height) for name in absent]
        return with_wanted_names(pl.DataFrame(columns), self.wanted, self.other_names, self.name)

    def locator(self, unit: str, numbers: Sequence[int] | np.ndarray) -> Locate:
        return lambda row: f"{self.name}, {unit} {numbers[row]}"


@dataclass(frozen=True)
class RawBatch:
    """Some of a file's rows, not yet parsed, with the wanted columns under their wanted names."""

    frame: pl.DataFrame
    locate: Locate
    broken: Sequence[tuple[int, BadRowError]] = ()  # lines that are no rows, and how many rows precede each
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
    """A reader of one file. `format` holds what the user has set, and the source detects the rest."""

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


@dataclass(frozen=True)
class RawRecord:
    """A row of a format without a header, such as JSON Lines. If it is broken, `values` is a message that says why."""

    number: int
    size: int
    bytes_read: int
    values: Mapping[str, Any] | str


def record_batches(records: Iterable[RawRecord], request: Request, unit: str) -> Iterator[RawBatch]:
    """Batches of records. Any of them may lack a column, but a column that all of them lack is refused."""
    names: dict[str, None] = {}
    held: list[RawRecord] = []
    size = 0
    for record in records:
        if size >= request.block_bytes or len(held) >= _MAX_RECORDS:
            yield _record_batch(held, names, request, unit)
            held, size = [], 0
        held.append(record)
        size += record.size
    last = _record_batch(held, names, request, unit)
    if names or last.frame.height:
        request.positions(list(names))
    yield last


def _record_batch(records: list[RawRecord], seen: dict[str, None], request: Request, unit: str) -> RawBatch:
    rows: list[Mapping[str, Any]] = []
    numbers, broken = [], []
    for record in records:
        if isinstance(record.values, str):
            broken.append((len(rows), BadRowError(record.values, place=f"{request.name}, {unit} {record.number}")))
        else:
            rows.append(record.values)
            numbers.append(record.number)
    names = list({name: None for row in rows for name in row})
    seen.update(dict.fromkeys(names))
    check_names(list(seen), request.name)
    wanted = request.sought or names
    keys = {name: names[position] for name, position in match_columns(names, wanted).items()}
    frame = from_records(rows, [keys.get(name, name) for name in wanted])
    frame.columns = wanted
    frame = with_wanted_names(frame, request.wanted, request.other_names, request.name)
    bytes_read = records[-1].bytes_read if records else 0
    return RawBatch(frame, request.locator(unit, numbers), broken, bytes_read=bytes_read, share=request.share)
