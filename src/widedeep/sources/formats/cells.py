"""Delimited text as cells. Arrow parses it, once the quotes that exports get wrong have been put right."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv

from widedeep.sources.formats.layout import Row, blank_rows
from widedeep.sources.formats.source import RawBatch, Request
from widedeep.sources.formats.text import count_lines
from widedeep.sources.limits import MAX_CELL_BYTES, MAX_ROW_BYTES
from widedeep.sources.problems import BadRowError
from widedeep.sources.texts import PADDING

_UNCLOSED = "\0"  # marks a cell whose quote nothing closes. No text holds it.

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))  # the value rule has the limit on a cell


@dataclass(frozen=True)
class Table:
    """How the lines below a header are laid out."""

    delimiter: str
    names: list[str]
    widths: tuple[int, ...]  # the counts of cells that a row may have, the usual one first
    first_line: int
    comment: str | None = None
    index_columns: Sequence[str] = ()
    keeps_empty_rows: bool = False  # whether a line of nothing but delimiters is a row


def first_rows(text: str, delimiter: str, comment: str | None, first_line: int, final: bool) -> Iterator[Row]:
    """The rows that aren't blank, of any width, from which to tell how a file is laid out."""
    reader = csv.reader(io.StringIO(_standard_quotes(text, delimiter, comment, final)), delimiter=delimiter)
    line = first_line
    for cells in reader:
        if "".join(cells).strip(PADDING) or cells == [""]:
            yield Row(line, cells)
        line = first_line + reader.line_num


def parse_block(block: bytes, line: int, table: Table, request: Request, *, final: bool) -> tuple[RawBatch, bytes]:
    """The rows of a block that starts at `line`, and the lines of a last row that may go on in the next block."""
    positions, width, comment = request.positions(table.names), table.widths[0], (table.comment or "").encode()
    is_closed, needs_repair = _check_quotes(block, table.delimiter)
    standard = block
    if needs_repair or (final and not is_closed) or (comment and b"\n" + comment in b"\n" + block):
        unclosed = _UNCLOSED + table.delimiter * max(table.widths)  # too many cells, so Arrow hands the row back
        standard = _standard_quotes(block.decode(), table.delimiter, table.comment, final, unclosed).encode()
    cells, lines, ragged = _read(standard, table.delimiter, width, line)

    rest = b""
    if not (final or is_closed):
        last = max([*lines[-1:], *ragged])
        rest = block.split(b"\n", last - line)[-1]
        cells, lines = cells.filter(pl.Series(lines < last)), lines[lines < last]
        ragged.pop(last, None)
    # The spare cells of a trailing delimiter must be empty.
    overfull = ~blank_rows(cells[:, len(table.names) :]) if width > len(table.names) else np.zeros(len(lines), bool)
    odd = [Row(number, next(csv.reader([text], delimiter=table.delimiter))) for number, text in ragged.items()]
    odd += [Row(lines[row], [cell or "" for cell in cells.row(row)]) for row in np.flatnonzero(overfull).tolist()]
    empty_rows = sum(len(row.cells) > 1 and not row.filled for row in odd)

    dropped = overfull
    if (blank := blank_rows(cells)).any():
        texts = standard.split(b"\n")
        has_cells = np.array([texts[number - line].strip() != b"" for number in lines[blank]])
        if width == 1 or table.keeps_empty_rows:  # "" is how a table of one column saves a missing value
            blank[blank] = ~has_cells
        else:
            empty_rows += sum(texts[number - line] != b"" for number in lines[blank])
        dropped = dropped | blank
    if dropped.any():
        cells, lines = cells.filter(pl.Series(~dropped)), lines[~dropped]

    faults = {row.line: _fault(row, table, request.name) for row in odd if row.filled}
    if whole := [row for row in odd if row.filled and not faults[row.line]]:  # with or without a trailing delimiter
        padded = [[cell or None for cell in [*row.cells, *[""] * width][:width]] for row in whole]
        lines = np.concatenate([lines, [row.line for row in whole]])
        cells, lines = cells.vstack(pl.DataFrame(padded, cells.schema, orient="row"))[lines.argsort()], np.sort(lines)
    broken = [(int(np.searchsorted(lines, number)), fault) for number, fault in sorted(faults.items()) if fault]
    batch = RawBatch(request.select(cells, positions), request.locator("line", lines), broken, empty_rows=empty_rows)
    return replace(batch, last_cells=cells.row(-1) if cells.height else (), index_columns=table.index_columns), rest


def _read(block: bytes, delimiter: str, width: int, line: int) -> tuple[pl.DataFrame, np.ndarray, dict[int, str]]:
    """The rows that have `width` cells, the line on which each starts, and the text of the others by their line."""
    ragged: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        ragged[row.number - 2] = row.text
        return "skip"

    names = [str(place) for place in range(width)]
    table = arrow_csv.read_csv(
        pa.BufferReader(b"\n" + block),  # so that no first cell passes for a byte-order mark, and no block is empty
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 2),
        arrow_csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        arrow_csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        ),
    )
    cells = pl.DataFrame(table)[1:]
    spans, fits = np.ones(cells.height + len(ragged), np.int64), np.ones(cells.height + len(ragged), bool)
    fits[list(ragged)] = False
    if b'"' in block and len(spans) != count_lines(block):  # some cells hold line breaks
        spans[fits] += cells.select(pl.all().str.count_matches("\n", literal=True)).sum_horizontal().to_numpy()
        spans[~fits] += np.array([text.count("\n") for text in ragged.values()], np.int64)
    lines = line + np.cumsum(spans) - spans
    return cells, lines[fits], {int(lines[row]): text for row, text in ragged.items()}


def _check_quotes(block: bytes, delimiter: str) -> tuple[bool, bool]:
    """Whether every quote is where RFC 4180 wants it; and whether more is wrong than a last cell that is still open."""
    if b'"' not in block:
        return True, False
    mark, text = f"\\x{ord(delimiter):02x}", pl.Series([block.decode()])
    cells = rf'\A(?:(?:"(?:[^"]|"")*"|[^"\n{mark}]*)[\n{mark}])*'
    if text.str.contains(rf"{cells}\z")[0]:
        return True, False
    is_short = len(block) - block.rfind(b'"') <= MAX_CELL_BYTES
    return False, not (is_short and text.str.contains(rf'{cells}"(?:[^"]|"")*\z')[0])


def _standard_quotes(text: str, delimiter: str, comment: str | None, final: bool, unclosed: str = "") -> str:
    """The same lines as RFC 4180 has them: no comments, no padding around quotes, and stray quotes made literal.

    `unclosed` is put after a cell whose quote is never closed. Unless the text is `final`, a last one stays open.
    """
    mark, padding = re.escape(delimiter), "[{}]*+".format(" \t\u00a0".replace(delimiter, ""))
    forms: Sequence[str] = [
        rf'{padding}(?P<quoted>"(?:[^"]++|"")*+"){padding}(?=[{mark}\n])',
        *([] if final else [rf'{padding}(?P<open>"(?=(?s:.){{0,{MAX_CELL_BYTES}}}+\Z)(?:[^"]++|"")*+\Z)']),
        rf'(?P<stray>{padding}"[^{mark}\n]*)',
    ]
    comments = f"^(?P<comment>{re.escape(comment)}).*|" if comment else ""

    def repaired(match: re.Match[str]) -> str:
        if match.lastgroup != "stray":
            return "" if match.lastgroup == "comment" else match[match.lastgroup or 0]
        # Files with tabs are mostly written with no quoting at all.
        is_unclosed = delimiter != "\t" and match[0].count('"') % 2
        return '"' + match[0].replace('"', '""') + '"' + (unclosed if is_unclosed else "")

    if '"' not in text and not comment:
        return text
    return re.sub(rf"{comments}(?<![^{mark}\n])(?:{'|'.join(forms)})", repaired, text, flags=re.MULTILINE)


def _fault(row: Row, table: Table, name: str) -> BadRowError | None:
    count, width, place = len(row.cells), len(table.names), f"{name}, line {row.line}"
    if any(_UNCLOSED in cell for cell in row.cells):
        fix = "Close it, and double any quote inside the cell"
        return BadRowError('a cell opens a quote (") that is never closed.', place=place, fix=fix)
    if count == width or (count > width and count in table.widths and not "".join(row.cells[width:]).strip()):
        return None
    cause = f"the row has {count} {'cell' if count == 1 else 'cells'}, but the table has {width}."
    fix = f"Put cells that hold {table.delimiter!r} in quotes" if count > width else "Complete or remove it"
    return BadRowError(cause, place=place, fix=fix, setting="data.format.KEY=VALUE")
