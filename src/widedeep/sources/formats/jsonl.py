"""JSON Lines: one object a line. A file that is one array of objects is read too, though not in pieces."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from widedeep.config.data import FileFormat
from widedeep.sources.formats.decoding import Lines
from widedeep.sources.formats.source import RawBatch, Record, Request, record_batches
from widedeep.sources.json_text import decode_json
from widedeep.sources.problems import shown
from widedeep.support.errors import InputError

_MAX_ARRAY_BYTES = 256 << 20


def detect(path: Path, request: Request, given: FileFormat) -> FileFormat:
    lines = Lines(path, request.name, given.encoding, 1 << 20)
    next(iter(lines), None)
    return given.model_copy(update={"encoding": lines.encoding})


def read(path: Path, request: Request, given: FileFormat) -> Iterator[RawBatch]:
    lines = Lines(path, request.name, given.encoding, request.block_bytes)
    blocks = iter(lines)
    first = next(blocks, b"")
    if first.lstrip().startswith(b"["):
        return record_batches(_array_records(chain([first], blocks), request.name), request, "record")
    return record_batches(_line_records(chain([first], blocks), lines), request, "line")


def _as_values(item: Any) -> dict[str, Any] | str:
    return item if isinstance(item, dict) else f"{shown(item)} is not a JSON object. Give one object for each row."


def _line_records(blocks: Iterator[bytes], lines: Lines) -> Iterator[Record]:
    for number, line in enumerate((line for block in blocks for line in block.decode().split("\n")[:-1]), 1):
        if not (line := line.strip().lstrip("\ufeff")):
            continue
        try:
            values = _as_values(decode_json(line))
        except (ValueError, RecursionError) as error:
            values = f"this is not valid JSON ({getattr(error, 'msg', error)}). Give one whole object on each line."
        yield Record(number, len(line), lines.bytes_read, values)


def _array_records(blocks: Iterator[bytes], name: str) -> Iterator[Record]:
    content = bytearray()
    for block in blocks:
        content += block
        if len(content) > _MAX_ARRAY_BYTES:
            raise InputError(f"{name} is one JSON array of over {_MAX_ARRAY_BYTES:,} bytes. Save it as JSON Lines.")
    try:
        items = decode_json(content.decode())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON ({error}). Save it with one object on each line.") from None
    for number, item in enumerate(items, 1):
        yield Record(number, len(content) // len(items), 0, _as_values(item))
