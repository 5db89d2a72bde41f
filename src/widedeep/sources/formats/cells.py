"""Splitting delimited text into cells, forgivingly and with line numbers. This is what defines a row."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from widedeep.sources.limits import MAX_CELL_BYTES
from widedeep.sources.texts import PADDING


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: list[str]
    unclosed: bool = False  # a cell opens a quote that nothing closes

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip(PADDING))


def blank_rows(cells: pl.DataFrame) -> np.ndarray:
    """Which rows hold nothing but padding. Spreadsheets save an empty row as a run of delimiters."""
    candidates = np.arange(cells.height)
    for column in cells.iter_columns():
        if len(candidates):
            left = column.gather(candidates)
            empty = (left.str.strip_chars(PADDING) == "").fill_null(True) if left.dtype == pl.String else left.is_null()
            candidates = candidates[empty.to_numpy()]
    blank = np.zeros(cells.height, bool)
    blank[candidates] = True
    return blank


class Rows:
    """Iterates over the rows of whole lines, without blank rows and comments.

    Unless the text is `final`, it stops before a row whose quote the next lines may close; `rest` then holds that row.
    """

    def __init__(self, text: str, delimiter: str, comment: str | None, first_line: int = 1, final: bool = True) -> None:
        self.rest = ""
        self.empty_rows = 0
        self._text, self._delimiter, self._comment = text, delimiter, comment
        self._first_line, self._final = first_line, final
        mark = re.escape(delimiter)
        padding = "[{}]*+".format(" \t\u00a0".replace(delimiter, ""))
        self._quoted = re.compile(rf'{padding}"((?:[^"]++|"")*+)"{padding}(?=[{mark}\n])')
        self._open_ended = re.compile(rf'{padding}"(?:[^"]++|"")*+\Z')
        self._bare = re.compile(rf"[^{mark}\n]*")

    def __iter__(self) -> Iterator[Row]:
        text, position, line = self._text, 0, self._first_line
        while position < len(text):
            end = text.index("\n", position)
            content, row = text[position:end], None
            if self._comment and content.startswith(self._comment):
                pass
            elif '"' not in content:
                row = Row(line, content.split(self._delimiter))
            elif found := self._row_with_quotes(position, line):
                row, end = found
            else:
                self.rest = text[position:]
                return
            # A lone "" is how a table of one column saves a missing value.
            if row and ("".join(row.cells).strip(PADDING) or content == '""'):
                yield row
            elif row and len(row.cells) > 1:
                self.empty_rows += 1
            line += text.count("\n", position, end + 1)
            position = end + 1

    def _row_with_quotes(self, position: int, line: int) -> tuple[Row, int] | None:
        """The row that starts at `position`, and where its last line ends."""
        text, cells, unclosed = self._text, [], False
        while True:
            if match := self._quoted.match(text, position):
                cells.append(match[1].replace('""', '"'))
            elif not self._final and len(text) - position <= MAX_CELL_BYTES and self._open_ended.match(text, position):
                return None
            else:
                match = self._bare.match(text, position)
                assert match
                cells.append(match[0])
                # Files with tabs are mostly written with no quoting at all.
                unclosed |= (
                    self._delimiter != "\t" and match[0].lstrip().startswith('"') and match[0].count('"') % 2 == 1
                )
            if text[match.end()] == "\n":
                return Row(line, cells, unclosed), match.end()
            position = match.end() + 1
