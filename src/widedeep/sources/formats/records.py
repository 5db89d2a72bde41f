"""Batches for formats without a header, in which each row names its own columns."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from widedeep.sources.columns import check_names, match_columns
from widedeep.sources.formats.source import RawBatch, Request
from widedeep.sources.frames import from_records
from widedeep.sources.problems import BadRowError

_MAX_RECORDS = 16_384


@dataclass(frozen=True)
class Record:
    """One row: its values by name, or else a message that says why it has none."""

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
            broken.append((len(rows), BadRowError(record.values, place=f"{request.name}, {unit} {record.number}")))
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
    bytes_read = records[-1].bytes_read if records else 0
    return RawBatch(frame, request.locator(unit, numbers), broken, bytes_read=bytes_read, share=request.share)
