"""Blocks of delimited lines as frames. Polars parses a tidy block; any other goes cell by cell through `Rows`."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from widedeep.config.data import FileFormat
from widedeep.sources.formats.cells import Row, Rows, blank_rows
from widedeep.sources.formats.source import RawBatch, Request, completed


@dataclass(frozen=True)
class Table:
    format: FileFormat
    delimiter: str
    names: list[str]
    widths: tuple[int, ...]  # the counts of cells that a row may have, the usual one first
    first_line: int


class BlockParser:
    def __init__(self, table: Table, request: Request) -> None:
        self._table, self._request = table, request
        self._positions = request.positions(table.names)
        mark = f"\\x{ord(table.delimiter):02x}"
        self._well_quoted = rf'\A(?:(?:"(?:[^"]|"")*"|[^"\n{mark}]*)[\n{mark}])*\z'
        self._keys = [f"c{place}" for place in range(table.widths[0])]

    def parse(self, block: bytes, first_line: int, *, final: bool) -> tuple[RawBatch, bytes]:
        """The rows of a block of lines, and the lines of a last row that goes on in the next block."""
        end = len(block)
        if b'"' in block and block.count(b'"') % 2 and not final:
            end = _end_of_closed_rows(block)
        batch = self._parse_tidy(block[:end], first_line) if end else None
        return (batch, block[end:]) if batch else self._parse_cell_by_cell(block, first_line, final)

    def _parse_tidy(self, block: bytes, first_line: int) -> RawBatch | None:
        """None unless every row has the usual width, every quote is in its place and there is no comment."""
        table, comment = self._table, (self._table.format.comment or "").encode()
        while block.endswith(b"\n\n") and not block.endswith(b"\n" * 10):
            block = block[:-1]
        if len(self._keys) == 1 or (comment and (block.startswith(comment) or b"\n" + comment in block)):
            return None
        content = np.frombuffer(block, np.uint8)
        marks, line_ends = content == ord(table.delimiter), np.flatnonzero(content == ord("\n"))
        last_lines = np.arange(len(line_ends))
        if b'"' in block:
            if not pl.Series([block.decode()]).str.contains(self._well_quoted)[0]:
                return None
            outside = ~np.logical_xor.accumulate(content == ord('"'))
            marks, last_lines = marks & outside, last_lines[outside[line_ends]]
        # Polars refuses a long row but pads a short one, which this count gives away.
        if np.count_nonzero(marks) != len(last_lines) * (len(self._keys) - 1):
            return None
        try:
            # Behind a header, no cell can pass for a byte-order mark or for the start of compressed data.
            header = "".join(f'"{key}"{table.delimiter}' for key in self._keys)[:-1].encode() + b"\n"
            cells = pl.read_csv(header + block, separator=table.delimiter, infer_schema=False)
        except pl.exceptions.PolarsError:
            return None
        spare = cells.get_columns()[len(table.names) :]
        if cells.height != len(last_lines) or any(column.count() for column in spare):
            return None
        lines = first_line + np.concatenate([[0], last_lines[:-1] + 1])
        if (blank := blank_rows(cells)).any():
            cells, lines = cells.filter(pl.Series(~blank)), lines[~blank]
        frame = pl.DataFrame([cells.to_series(place).alias(name) for name, place in self._positions.items()])
        locate = self._request.locator("line", lines)
        return RawBatch(completed(frame, self._request), locate, empty_rows=int(blank.sum()))

    def _parse_cell_by_cell(self, block: bytes, first_line: int, final: bool) -> tuple[RawBatch, bytes]:
        rows = Rows(block.decode(), self._table.delimiter, self._table.format.comment, first_line, final)
        whole: list[Row] = []
        broken = []
        for row in rows:
            if complaint := self._complaint(row):
                broken.append((len(whole), f"{self._request.name}, line {row.line}: {complaint}"))
            else:
                whole.append(row)
        columns = [
            pl.Series(name, [row.cells[place] or None for row in whole], dtype=pl.String)
            for name, place in self._positions.items()
        ]
        locate = self._request.locator("line", [row.line for row in whole])
        frame = completed(pl.DataFrame(columns), self._request)
        return RawBatch(frame, locate, broken, empty_rows=rows.empty_rows), rows.rest.encode()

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
            f"the row has {count} {'cell' if count == 1 else 'cells'}, but the table has {width}. "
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
