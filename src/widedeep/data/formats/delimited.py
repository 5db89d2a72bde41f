"""CSV and its relatives. Arrow parses each block of tidy lines; any other block goes cell by cell through `Rows`."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import polars as pl
import pyarrow as pa
from pyarrow import csv

from widedeep.config.data import FileFormat
from widedeep.data.formats.cells import Row, Rows
from widedeep.data.formats.decoding import Lines, count_lines
from widedeep.data.formats.layout import find_decimal, find_layout, named_header, usual_width
from widedeep.data.formats.raw import RawBatch, Request, completed
from widedeep.data.limits import MOST_ROW_BYTES
from widedeep.data.problems import Locate
from widedeep.data.texts import PADDING
from widedeep.support.errors import InputError

# In a tie the first wins: commas and bars also stand inside cells, as decimal marks and in lists.
_DELIMITERS = "\t;,|"
_HEAD_BYTES = 1 << 18
_HEAD_ROWS = 200
_ARROW_BYTES = 1 << 18  # fits the processor's cache


@dataclass(frozen=True)
class _Table:
    format: FileFormat
    delimiter: str
    names: list[str]
    widths: tuple[int, ...]  # the counts of cells that a row may have, the usual one first
    first_line: int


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
        yield replace(batch, decimal=decimal or ".")


def _find_table(path: Path, request: Request, given: FileFormat) -> _Table:
    lines = Lines(path, request.name, given.encoding, _HEAD_BYTES)
    skipped = given.skip_rows or 0
    head, final = b"", True
    for block in lines:
        head += block
        if len(head) >= _HEAD_BYTES / 2 and (head.count(b"\n") > skipped + 20 or len(head) > MOST_ROW_BYTES):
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
    return _Table(given.model_copy(update=found), delimiter, names, tuple(widths), first.line + header_lines)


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


def _batches(lines: Lines, table: _Table, request: Request) -> Iterator[RawBatch]:
    """At least one batch, so that a file with only a header still gives its columns."""
    parser = _Parser(table, request)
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
        if len(rest) > MOST_ROW_BYTES:
            raise InputError(
                f"{request.name}, line {line}: the row exceeds {MOST_ROW_BYTES:,} bytes. Check its quotes."
            )
        if batch.frame.height or batch.broken:
            any_batch = True
            yield replace(batch, bytes_read=lines.bytes_read)
    if rest or not any_batch:
        yield replace(parser.parse(rest, line, final=True)[0], bytes_read=lines.bytes_read)


class _Parser:
    def __init__(self, table: _Table, request: Request) -> None:
        self._table, self._request = table, request
        self._positions = request.positions(table.names)
        mark = f"\\x{ord(table.delimiter):02x}"
        self._well_quoted = rf'\A(?:(?:"(?:[^"]|"")*"|[^"\n{mark}]*)[\n{mark}])*\z'
        # A line that Arrow would take for a row, though it is blank or a comment.
        comment = f"|{re.escape(table.format.comment)}" if table.format.comment else ""
        filler = rf'[{mark}" \t\x0b\x0c\x1c-\x1f\x80-\xbf\xc2\xe1-\xe3\xef]'
        self._no_row = re.compile(rf"\n(?:{filler}++\n{comment})".encode())

    def parse(self, block: bytes, first_line: int, *, final: bool) -> tuple[RawBatch, bytes]:
        """The rows of a block of lines, and the lines of a last row that goes on in the next block."""
        end = len(block)
        if b'"' in block and block.count(b'"') % 2 and not final:
            end = _end_of_closed_rows(block)
        frame = self._parse_tidy(block[:end]) if end else None
        if frame is None:
            return self._parse_cell_by_cell(block, first_line, final)
        return RawBatch(frame, self._locator(block[:end], first_line, frame.height)), block[end:]

    def _parse_tidy(self, block: bytes) -> pl.DataFrame | None:
        table, width = self._table, self._table.widths[0]
        quoted = b'"' in block
        if self._no_row.match(b"\n" + block[: block.index(b"\n") + 1]) or self._no_row.search(block):
            return None
        if block.startswith(b"\xef\xbb\xbf") or (
            quoted and not pl.Series([block.decode()]).str.contains(self._well_quoted)[0]
        ):
            return None
        keys = [str(place) for place in range(width)]
        spare = keys[len(table.names) :]
        wanted = [keys[place] for place in self._positions.values()]
        try:
            parsed = csv.read_csv(
                pa.BufferReader(block),
                csv.ReadOptions(column_names=keys, use_threads=False, block_size=max(_ARROW_BYTES, 64 * block.index(b"\n"))),
                csv.ParseOptions(delimiter=table.delimiter, newlines_in_values=quoted),
                csv.ConvertOptions(
                    include_columns=list(dict.fromkeys(wanted + spare)),
                    column_types=dict.fromkeys(keys, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if any(parsed[key].null_count < len(parsed) for key in spare):
            return None
        columns = [pl.Series(name, parsed[key].combine_chunks()) for name, key in zip(self._positions, wanted, strict=True)]
        return completed(pl.DataFrame(columns), self._request)

    def _locator(self, block: bytes, first_line: int, rows: int) -> Locate:
        """Lines are counted only when a message needs one."""

        @functools.cache
        def lines() -> Sequence[int]:
            if block.count(b"\n") == rows:
                return range(first_line, first_line + rows)
            return [row.line for row in Rows(block.decode(), self._table.delimiter, None, first_line)]

        return lambda row: f"{self._request.name}, line {lines()[row]}"

    def _parse_cell_by_cell(self, block: bytes, first_line: int, final: bool) -> tuple[RawBatch, bytes]:
        rows = Rows(block.decode(), self._table.delimiter, self._table.format.comment, first_line, final)
        whole, broken = [], []
        for row in rows:
            if complaint := self._complaint(row):
                broken.append(f"{self._request.name}, line {row.line}: {complaint}")
            else:
                whole.append(row)
        columns = [
            pl.Series(name, [row.cells[place] or None for row in whole], dtype=pl.String)
            for name, place in self._positions.items()
        ]
        locate = self._request.locator("line", [row.line for row in whole])
        return RawBatch(completed(pl.DataFrame(columns), self._request), locate, broken), rows.rest.encode()

    def _complaint(self, row: Row) -> str | None:
        count, width = len(row.cells), len(self._table.names)
        if row.unclosed:
            return 'a cell opens a quote (") that is never closed. Close it, and double any quote inside the cell.'
        if count == width or (count > width and count in self._table.widths and not "".join(row.cells[width:]).strip()):
            return None
        way_out = (
            f"Put cells that hold {self._table.delimiter!r} in quotes" if count > width else "Complete or remove it"
        )
        return (
            f"the row has {count} {'cell' if count == 1 else 'cells'}, but the table has {width} columns. "
            f"{way_out}, or check data.format."
        )


def _end_of_closed_rows(block: bytes) -> int:
    """In a block with an odd count of quotes, the end of the last line that has an even count before it."""
    end, odd = len(block), True
    while odd and end:
        start = block.rfind(b"\n", 0, block.rfind(b'"', 0, end)) + 1
        odd ^= block.count(b'"', start, end) % 2 == 1
        end = start
    return end
