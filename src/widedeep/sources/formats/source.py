"""What is asked of a reader, and what it gives."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from widedeep.config.data import FileFormat, InputType
from widedeep.sources.columns import check_names, find_columns, match_columns
from widedeep.sources.frames import from_records
from widedeep.sources.problems import Locate, Problem, earliest
from widedeep.support.errors import InputError

BLOCK_BYTES = 8 << 20
_MAX_RECORDS = 16_384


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
    block_bytes: int = BLOCK_BYTES

    @property
    def wanted(self) -> list[str]:
        return list(dict.fromkeys([*self.types, *self.keep]))

    def positions(self, names: Sequence[str]) -> dict[str, int]:
        """Where the wanted columns stand among a file's."""
        check_names(names, self.name)
        return find_columns(names, self.wanted or names, self.name, self.optional)

    def locator(self, unit: str, numbers: Sequence[int] | np.ndarray) -> Locate:
        return lambda row: f"{self.name}, {unit} {numbers[row]}"


@dataclass(frozen=True)
class RawBatch:
    """Rows as the file has them, under the wanted names.

    `broken` lists what isn't even a row, each as the count of whole rows before it and a message.
    """

    frame: pl.DataFrame
    locate: Locate
    broken: Sequence[tuple[int, str]] = ()
    decimal: str = "."
    bytes_read: int = 0
    empty_rows: int = 0  # left out, though they had delimiters

    def first_fault(self, problems: Sequence[Problem]) -> str | None:
        """The message for the first row that is broken or has one of the `problems`."""
        faults = [*self.broken[:1]]
        if problems:
            faults.append((earliest(problems).rows[0], earliest(problems).message(self.locate)))
        return min(faults, key=lambda fault: fault[0])[1] if faults else None

    def refuse(self, problems: Sequence[Problem] = ()) -> None:
        if fault := self.first_fault(problems):
            raise InputError(fault)


def completed(frame: pl.DataFrame, request: Request) -> pl.DataFrame:
    """The frame with a column of nulls for each optional one that it lacks."""
    return frame.with_columns(pl.lit(None, pl.String).alias(name) for name in request.optional if name not in frame)


def pick_columns(frame: pl.DataFrame, request: Request) -> pl.DataFrame:
    positions = request.positions(frame.columns)
    return completed(pl.DataFrame([frame.to_series(at).alias(name) for name, at in positions.items()]), request)


@dataclass(frozen=True)
class Record:
    """A row of a file without a header: its values by name, or else why it has none."""

    number: int
    size: int
    bytes_read: int
    values: Mapping[str, Any] | str


def record_batches(records: Iterable[Record], request: Request, unit: str) -> Iterator[RawBatch]:
    """Batches of records. Any of them may lack a column, but a column that all of them lack is refused."""
    names: dict[str, None] = {}
    held: list[Record] = []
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


def _record_batch(records: list[Record], seen: dict[str, None], request: Request, unit: str) -> RawBatch:
    rows: list[Mapping[str, Any]] = []
    numbers, broken = [], []
    for record in records:
        if isinstance(record.values, str):
            broken.append((len(rows), f"{request.name}, {unit} {record.number}: {record.values}"))
        else:
            rows.append(record.values)
            numbers.append(record.number)
    names = list({name: None for row in rows for name in row})
    seen.update(dict.fromkeys(names))
    check_names(list(seen), request.name)
    wanted = request.wanted or names
    keys = {name: names[position] for name, position in match_columns(names, wanted).items()}
    frame = from_records(rows, [keys.get(name, name) for name in wanted])
    frame.columns = wanted
    return RawBatch(frame, request.locator(unit, numbers), broken, bytes_read=records[-1].bytes_read if records else 0)
