"""CSV and its relatives: finding the delimiter and the header, and reading the lines below it in blocks."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from widedeep.core.config.file_format import FileFormat
from widedeep.core.errors import InputError
from widedeep.data.formats.cells import LineFormat, first_rows, parse_block
from widedeep.data.formats.decimals import find_decimal
from widedeep.data.formats.layout import Row, find_layout, named_header, usual_width
from widedeep.data.formats.source import RawBatch, Request, Source
from widedeep.data.formats.streams import Lines, count_lines, with_plain_line_ends
from widedeep.data.values.problems import MAX_ROW_BYTES
from widedeep.data.values.texts import PADDING

# In a tie the first wins: commas and bars also stand inside cells, as decimal marks and in lists.
_DELIMITERS = "\t;,|"
_HEAD_BYTES = 1 << 18
_HEAD_ROWS = 200


class CsvSource(Source):
    """Any file that no other format recognizes."""

    def detect(self) -> FileFormat:
        request = replace(self.request, block_bytes=_HEAD_BYTES * 4)
        format, table = _find_table(Lines(self.path, request, self.format.encoding), request, self.format)
        head = next(_batches(Lines(self.path, request, format.encoding), table, request)).frame
        # What the file's start leaves open stays open, to be settled by the first row that shows it.
        decimal = format.decimal or find_decimal(head, request, table.delimiter)
        encoding = format.encoding or Lines(self.path, request, None).find_encoding()
        return format.model_copy(update={"encoding": encoding, "decimal": decimal})

    def batches(self) -> Iterator[RawBatch]:
        request, decimal = self.request, self.format.decimal
        head = Lines(self.path, replace(request, block_bytes=_HEAD_BYTES), self.format.encoding)
        format, table = _find_table(head, request, self.format)
        lines = Lines(self.path, request, format.encoding)
        for batch in _batches(lines, table, request):
            decimal = decimal or find_decimal(batch.frame, request, table.delimiter)
            if table.delimiter == ",":  # where a decimal comma is so rare that one block may settle it
                decimal = decimal or "."
            yield replace(batch, decimal=decimal or ".", bytes_read=lines.bytes_read)


SOURCE = CsvSource


def plain_csv_batches(text: str, request: Request) -> Iterator[RawBatch]:
    """The rows of a text with commas and a header, such as a request's body. A row of empty cells is a row."""
    content = with_plain_line_ends(text.encode()).removesuffix(b"\n") + b"\n"
    size = request.block_bytes
    blocks = [block[0] for block in re.finditer(rb"(?s).{0,%d}[^\n]*\n" % size, content)]
    header = next(first_rows(blocks[0].decode(), ",", None, 1), None)
    if header is None or "\0" in text:
        raise InputError(f"{request.name} is empty, or is not text. Send a header, and a line for each row.")
    table = LineFormat(",", header.cells, (len(header.cells),), header.next_line, keeps_empty_rows=True)
    return _batches(blocks, table, request)


def _find_table(lines: Lines, request: Request, given: FileFormat) -> tuple[FileFormat, LineFormat]:
    """The file's format and the layout of its lines, from its first rows and from what the user has `given`."""
    skipped = given.skip_rows or 0
    head, quoted = b"", given.quoted is not False
    for block in lines:
        head += block
        if len(head) >= _HEAD_BYTES / 2 and (head.count(b"\n") > skipped + 20 or len(head) > MAX_ROW_BYTES):
            break
    text = _after_lines(head, skipped).decode()
    if hint := re.match(r'"?sep=(.)"?[ ,;\t]*\n', text):  # a first line that Excel understands
        text, skipped = text[hint.end() :], skipped + 1
        given = given.model_copy(update={"delimiter": given.delimiter or hint[1]})

    def split_rows(comment: str | None) -> tuple[str, list[Row]]:
        samples = {
            delimiter: list(islice(first_rows(text, delimiter, comment, skipped + 1, quoted), _HEAD_ROWS))
            for delimiter in given.delimiter or _DELIMITERS
        }
        best = max(samples, key=lambda delimiter: _fit(samples[delimiter], delimiter, request, given))
        return best, samples[best]

    comment = given.comment
    delimiter, rows = split_rows(comment)
    layout = find_layout(rows, request, given)
    if not layout.has_header and not comment and request.fallback.comment:
        comment = request.fallback.comment
        delimiter, rows = split_rows(comment)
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
        "encoding": lines.encoding,
        "delimiter": delimiter,
        "comment": comment,
        "skip_rows": first.line - 1,
        "names": None if layout.has_header else names,
    }
    first_line = first.next_line if layout.has_header else first.line
    table = LineFormat(delimiter, names, tuple(widths), first_line, comment, layout.index_columns, quoted=quoted)
    return given.model_copy(update=found), table


def _end_empty(rows: Sequence[Row], width: int, start: int = -1) -> bool:
    """Whether the rows of this width are empty from the cell `start` on."""
    return not any("".join(row.cells[start:]).strip(PADDING) for row in rows if len(row.cells) == width)


def _fit(rows: Sequence[Row], delimiter: str, request: Request, given: FileFormat) -> tuple[object, ...]:
    """How well a delimiter explains the first rows, as a key for `max`. The wanted names in a header count most."""
    names = given.names or request.fallback.names or []
    width, share = usual_width(rows)
    start, held = named_header(rows, [*request.sought, *names])
    if held:
        width, share = usual_width(rows[start:])
    expected = bool(names) and width in (len(names), len(names) - 1)
    return held, expected, width > 1 and share > 0.5, share if width > 1 else delimiter == ","


def _after_lines(block: bytes, count: int) -> bytes:
    pieces = block.split(b"\n", count) if count > 0 else [block]
    return pieces[-1] if len(pieces) > count else b""


def _batches(blocks: Iterable[bytes], table: LineFormat, request: Request) -> Iterator[RawBatch]:
    line, rest, any_batch = 1, b"", False
    for block in blocks:
        block = rest + block
        if line < table.first_line:
            skipped = min(table.first_line - line, count_lines(block))
            block, line = _after_lines(block, skipped), line + skipped
        if not block:
            continue
        start = _start_of_sample(block, request.share)
        batch, rest = parse_block(block[start:], line + count_lines(block[:start]), table, request, final=False)
        line += count_lines(block) - count_lines(rest)
        if len(rest) > MAX_ROW_BYTES:
            raise InputError(f"{request.name}, line {line}: the row exceeds {MAX_ROW_BYTES:,} bytes. Check its quotes.")
        if batch.frame.height or batch.broken or batch.empty_rows:
            any_batch = True
            yield replace(batch, share=1 - start / (len(block) - len(rest)))
    if rest or not any_batch:
        yield parse_block(rest, line, table, request, final=True)[0]


def _start_of_sample(block: bytes, share: float) -> int:
    """The start of the rows that make up the last `share` of a block. A line inside quotes starts no row."""
    start = block.rfind(b"\n", 0, int((len(block) - 1) * (1 - share))) + 1
    is_quoted = b'"' in block and block.count(b'"', 0, start) % 2
    for _ in range(_HEAD_ROWS):  # further back than that, a stray quote has upset the count
        if not (is_quoted and start):
            break
        end, start = start, block.rfind(b"\n", 0, start - 1) + 1
        is_quoted ^= block.count(b'"', start, end) % 2
    return start
