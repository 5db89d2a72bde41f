"""Where the table begins in a text file or a sheet, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

import numpy as np
import polars as pl

from widedeep.core.config.file_format import FileFormat
from widedeep.core.errors import InputError
from widedeep.data.formats.source import Request
from widedeep.data.values.columns import name_key
from widedeep.data.values.numbers import NO_VALUE, plain_digits
from widedeep.data.values.texts import PADDING

_MAX_TITLE_ROWS = 50
_MAX_COLUMNS_COMPARED = 100
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T].*)?")


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip(PADDING))

    @property
    def next_line(self) -> int:
        return self.line + 1 + sum(cell.count("\n") for cell in self.cells)


@dataclass(frozen=True)
class FileLayout:
    names: list[str]
    start: int  # the index of the header or, if there is none, of the first row of data
    has_header: bool
    index_columns: Sequence[str] = ()  # the first columns, where the header has no name for them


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


def usual_width(rows: Sequence[Row]) -> tuple[int, float]:
    """The commonest number of cells (the larger, in a tie), and the share of rows that have it."""
    counts = Counter(len(row.cells) for row in rows)
    width = max(counts, key=lambda width: (counts[width], width), default=0)
    return width, counts[width] / max(len(rows), 1)


def named_header(rows: Sequence[Row], names: Collection[str]) -> tuple[int, int]:
    """The index of the row that holds most of the names, and how many it holds."""
    keys = set(map(name_key, names))
    held = [len(keys.intersection(map(name_key, row.cells))) for row in rows[:_MAX_TITLE_ROWS]] if keys else []
    return (held.index(max(held)), max(held)) if held else (0, 0)


def find_layout(rows: Sequence[Row], request: Request, given: FileFormat) -> FileLayout:
    """Find the header among a file's first non-blank `rows`, or name the columns if there is none.

    The header is the row that holds most of the wanted names. Without such a row, it is the first full row below any
    titles, unless that looks like the data below it.
    """
    if not rows:
        raise InputError(f"{request.name} is empty. Export it again, or leave it out.")
    candidates = rows[:1] if given.skip_rows is not None else rows
    names = given.names or request.fallback.names
    start, held = named_header(candidates, [*request.sought, *(names or ())])
    # A value may happen to be a column's name, so with names to fall back on, a header must show more.
    if held > (min(len(request.wanted or names), len(names)) / 2 if names else 0):
        return _with_header(rows, start)
    if names:
        if not given.names and usual_width(rows)[0] == len(names) - 1 and request.label in names:
            names = [name for name in names if name != request.label]
        return FileLayout(list(names), 0, has_header=False)

    start = _first_full_row(rows) if given.skip_rows is None else 0
    if not _is_data(rows[start], rows[start + 1 :]):
        return _with_header(rows, start)
    while start and len(rows[start - 1].cells) == len(rows[start].cells) and _is_data(rows[start - 1], rows[start:]):
        start -= 1  # a row with many gaps
    if start and rows[start - 1].filled > max(1, len(rows[start].cells) / 2):  # a header, though of another width
        return _with_header(rows, start - 1)
    names = [f"column_{place + 1}" for place in range(len(rows[start].cells))]
    if request.wanted and not set(names) & set(request.sought):
        cause = f"{request.name} has no header with the column {request.wanted[0]!r}."
        raise InputError(cause, fix="Add one", setting="data.format.names=A,B,...")
    return FileLayout(names, start, has_header=False)


def _with_header(rows: Sequence[Row], start: int) -> FileLayout:
    cells = [cell.strip(PADDING) for cell in rows[start].cells]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    names = [cell or f"column_{place + 1}" for place, cell in enumerate(cells)]
    unnamed = len(list(takewhile(lambda cell: not cell, cells)))
    return FileLayout(names, start, has_header=True, index_columns=names[:unnamed])


def _first_full_row(rows: Sequence[Row]) -> int:
    """The first row that is no title: spreadsheets pad a title to the table's width, but with empty cells."""
    width = usual_width(rows)[0]
    filled = {place: row.filled for place, row in enumerate(rows[:_MAX_TITLE_ROWS]) if len(row.cells) == width}
    fullest = max(filled.values(), default=0)
    # One empty cell is allowed, as pandas leaves its index without a name.
    full = [place for place, count in filled.items() if count >= max(fullest - 1, min(fullest, 2))]
    for place, following in pairwise(full):
        # A title or a comment may happen to be as wide as the table. Then a header follows it.
        row = rows[place]
        stands_apart = row.cells[0].startswith("#") or rows[following].line > row.line + 1
        if not (stands_apart and _likeness(rows[following], rows[following + 1 :])[1]):
            return place
    return full[-1] if full else 0


def _is_quantity(cell: str) -> bool:
    cell = cell.strip(PADDING)
    return bool(plain_digits(cell, ".") or plain_digits(cell, ",") or _DATE.fullmatch(cell))


def _is_data(first: Row, body: Sequence[Row]) -> bool:
    """Whether a row is like those below it: a number above numbers, or a word that recurs in its column."""
    cells = [cell.strip(PADDING) for cell in first.cells]
    if len(cells) > 2 and cells[:-1] == [str(place) for place in range(len(cells) - 1)]:  # pandas' default names
        return False
    years = [int(cell) for cell in cells if re.fullmatch(r"(19|20)\d\d", cell)]
    if len(years) == sum(map(_is_quantity, cells)) > 1 and years == list(range(years[0], years[0] + len(years))):
        return False
    like, unlike = _likeness(first, body)
    return like > 0 and unlike == 0


def _likeness(row: Row, body: Sequence[Row]) -> tuple[int, int]:
    """How many of a row's cells fit the column below them, and how many are words above numbers."""
    like = unlike = 0
    for place, cell in enumerate(cell.strip(PADDING) for cell in row.cells[:_MAX_COLUMNS_COMPARED]):
        below = [value for other in body if place < len(other.cells) and (value := other.cells[place].strip(PADDING))]
        if cell in below:
            like += 1
        elif cell and cell.lower() not in ("?", *NO_VALUE) and sum(map(_is_quantity, below)) > len(below) * 0.8:
            like, unlike = like + _is_quantity(cell), unlike + (not _is_quantity(cell))
    return like, unlike
