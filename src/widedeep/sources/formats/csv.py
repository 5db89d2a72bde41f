"""CSV and its relatives: finding the delimiter and the header, and feeding the lines below it to the parser."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from widedeep.config.data import FileFormat
from widedeep.sources.formats.blocks import BlockParser, Table
from widedeep.sources.formats.cells import Row, Rows
from widedeep.sources.formats.decimals import find_decimal
from widedeep.sources.formats.decoding import Lines, count_lines
from widedeep.sources.formats.layout import find_layout, named_header, usual_width
from widedeep.sources.formats.source import RawBatch, Request
from widedeep.sources.limits import MAX_ROW_BYTES
from widedeep.sources.texts import PADDING
from widedeep.support.errors import InputError

# In a tie the first wins: commas and bars also stand inside cells, as decimal marks and in lists.
_DELIMITERS = "\t;,|"
_HEAD_BYTES = 1 << 18
_HEAD_ROWS = 200


def detect(path: Path, request: Request, given: FileFormat) -> FileFormat:
    table = _find_table(path, request, given)
    lines = Lines(path, request.name, table.format.encoding, _HEAD_BYTES * 4)
    decimal = given.decimal or find_decimal(next(_batches(lines, table, request)).frame, request, table.delimiter)
    whole = lines.bytes_read >= path.stat().st_size
    # What the file's head leaves open stays open, to be settled by the first row that shows it.
    found = {"encoding": lines.encoding or ("utf-8" if whole else None), "decimal": decimal}
    return table.format.model_copy(update=found)


def read(path: Path, request: Request, given: FileFormat) -> Iterator[RawBatch]:
    table = _find_table(path, request, given)
    decimal = given.decimal
    for batch in _batches(Lines(path, request.name, table.format.encoding, request.block_bytes), table, request):
        if request.types:
            decimal = decimal or find_decimal(batch.frame, request, table.delimiter)
        if table.delimiter == ",":  # where a decimal comma is so rare that one block may settle it
            decimal = decimal or "."
        yield replace(batch, decimal=decimal or ".")


def _find_table(path: Path, request: Request, given: FileFormat) -> Table:
    lines = Lines(path, request.name, given.encoding, _HEAD_BYTES)
    skipped = given.skip_rows or 0
    head, final = b"", True
    for block in lines:
        head += block
        if len(head) >= _HEAD_BYTES / 2 and (head.count(b"\n") > skipped + 20 or len(head) > MAX_ROW_BYTES):
            final = False
            break
    text = _after_lines(head, skipped).decode()
    if hint := re.match(r'"?sep=(.)"?[ ,;\t]*\n', text):  # a first line that Excel understands
        text, skipped = text[hint.end() :], skipped + 1
        given = given.model_copy(update={"delimiter": given.delimiter or hint[1]})

    def look(comment: str | None) -> tuple[str, list[Row]]:
        samples = {
            delimiter: list(islice(Rows(text, delimiter, comment, skipped + 1, final), _HEAD_ROWS))
            for delimiter in given.delimiter or _DELIMITERS
        }
        best = max(samples, key=lambda delimiter: _fit(samples[delimiter], delimiter, request, given))
        return best, samples[best]

    comment = given.comment
    delimiter, rows = look(comment)
    layout = find_layout(rows, request, given)
    if not layout.has_header and not comment and request.fallback.comment:
        comment = request.fallback.comment
        delimiter, rows = look(comment)
        layout = find_layout(rows, request, given)

    first, body = rows[layout.start], rows[layout.start + layout.has_header :]
    widths = [len(layout.names), len(first.cells)] if layout.has_header else [len(layout.names)]
    usual, share = usual_width(body)
    if usual in widths or (usual > len(layout.names) and share > 0.9 and _end_empty(body, usual)):
        widths.insert(0, usual)
    # Empty cells at the header's end name no column, unless there are values below them.
    names = layout.names
    if layout.has_header and not _end_empty(body, len(first.cells), len(names)):
        names = names + [f"column_{place + 1}" for place in range(len(names), len(first.cells))]
    found = {
        "kind": "csv",
        "encoding": lines.encoding,
        "delimiter": delimiter,
        "comment": comment,
        "skip_rows": first.line - 1,
        "names": None if layout.has_header else names,
    }
    header_lines = 1 + sum(cell.count("\n") for cell in first.cells) if layout.has_header else 0
    return Table(given.model_copy(update=found), delimiter, names, tuple(widths), first.line + header_lines)


def _end_empty(rows: Sequence[Row], width: int, start: int = -1) -> bool:
    return not any("".join(row.cells[start:]).strip(PADDING) for row in rows if len(row.cells) == width)


def _fit(rows: Sequence[Row], delimiter: str, request: Request, given: FileFormat) -> tuple[object, ...]:
    """How well a delimiter explains the first rows; more is better."""
    names = given.names or request.fallback.names or []
    width, share = usual_width(rows)
    start, held = named_header(rows, [*request.wanted, *names])
    if held:
        width, share = usual_width(rows[start:])
    expected = bool(names) and width in (len(names), len(names) - 1)
    return held, expected, width > 1 and share > 0.5, share if width > 1 else delimiter == ","


def _after_lines(block: bytes, count: int) -> bytes:
    pieces = block.split(b"\n", count) if count > 0 else [block]
    return pieces[-1] if len(pieces) > count else b""


def _batches(lines: Lines, table: Table, request: Request) -> Iterator[RawBatch]:
    """At least one batch, so that a file with only a header still gives its columns."""
    parser = BlockParser(table, request)
    line, rest, any_batch = 1, b"", False
    for block in lines:
        block = rest + block
        if line < table.first_line:
            skipped = min(table.first_line - line, block.count(b"\n"))
            block, line = _after_lines(block, skipped), line + skipped
        if not block:
            continue
        batch, rest = parser.parse(block, line, final=False)
        line += count_lines(block) - rest.count(b"\n")
        if len(rest) > MAX_ROW_BYTES:
            raise InputError(f"{request.name}, line {line}: the row exceeds {MAX_ROW_BYTES:,} bytes. Check its quotes.")
        if batch.frame.height or batch.broken or batch.empty_rows:
            any_batch = True
            yield replace(batch, bytes_read=lines.bytes_read)
    if rest or not any_batch:
        yield replace(parser.parse(rest, line, final=True)[0], bytes_read=lines.bytes_read)
