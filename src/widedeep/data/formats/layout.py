"""Where the table begins in a text file or a sheet, what its columns are called, and its decimal mark."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from widedeep.config.data import FileFormat
from widedeep.data.columns import name_key
from widedeep.data.formats.cells import Row
from widedeep.data.formats.raw import Request
from widedeep.data.numbers import CURRENCY_SIGNS, plain_digits, without_blanks
from widedeep.data.texts import PADDING, text_bytes
from widedeep.support.errors import InputError

Mark = Literal[".", ","]

_MOST_TITLE_ROWS = 50
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T].*)?")
_NUMERAL = r"\A[-+−]?[0-9.,][0-9.,\s'’]*([eE][-+]?[0-9]+)?\z"
_EITHER_MARK = r"\A[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}\z"
_SHOWS_MARK: dict[Mark, str] = {
    ".": r"\A[^.]*\.[0-9]+([eE].*)?\z|\A[^.]*,[0-9]{2,3},[0-9]{3}\z",
    ",": r"\A[^,]*,[0-9]+([eE].*)?\z|\A[^,]*\.[0-9]{3}\.[0-9]{3}\z",
}


@dataclass(frozen=True)
class Layout:
    """`start` is the place, among the rows looked at, of the header or, if there is none, of the first row."""

    names: list[str]
    start: int
    has_header: bool


def usual_width(rows: Sequence[Row]) -> tuple[int, float]:
    """The commonest number of cells (the larger, in a tie), and the share of rows that have it."""
    counts = Counter(len(row.cells) for row in rows)
    width = max(counts, key=lambda width: (counts[width], width), default=0)
    return width, counts[width] / max(len(rows), 1)


def named_header(rows: Sequence[Row], names: Collection[str]) -> tuple[int, int]:
    """The place of the row that holds most of the names, and how many it holds."""
    keys = set(map(name_key, names))
    held = [len(keys.intersection(map(name_key, row.cells))) for row in rows[:_MOST_TITLE_ROWS]] if keys else []
    return (held.index(max(held)), max(held)) if held else (0, 0)


def find_layout(rows: Sequence[Row], request: Request, given: FileFormat) -> Layout:
    """`rows` are the first that aren't blank, after those that `given` says to skip."""
    if not rows:
        raise InputError(f"{request.name} is empty. Export it again, or leave it out.")
    candidates = rows[:1] if given.skip_rows is not None else rows
    names = given.names or request.fallback.names
    start, held = named_header(candidates, [*request.wanted, *(names or ())])
    # A value may happen to be a column's name, so with names to fall back on, a header must show more.
    if held > (min(len(request.wanted or names), len(names)) / 2 if names else 0):
        return Layout(_header_names(rows[start]), start, has_header=True)
    if names:
        if not given.names and usual_width(rows)[0] == len(names) - 1 and request.label in names:
            names = [name for name in names if name != request.label]
        return Layout(list(names), 0, has_header=False)

    start = _first_full_row(rows) if given.skip_rows is None else 0
    if not _is_data(rows[start], rows[start + 1 :]):
        return Layout(_header_names(rows[start]), start, has_header=True)
    if start and rows[start - 1].filled > max(1, len(rows[start].cells) / 2):  # a header, though of another width
        return Layout(_header_names(rows[start - 1]), start - 1, has_header=True)
    names = [f"column_{place + 1}" for place in range(len(rows[start].cells))]
    if request.wanted and not set(names) & set(request.wanted):
        raise InputError(
            f"{request.name} has no header with the column {request.wanted[0]!r}. "
            "Add one, or list the columns in data.format.names."
        )
    return Layout(names, start, has_header=False)


def _header_names(header: Row) -> list[str]:
    cells = [cell.strip(PADDING) for cell in header.cells]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return [cell or f"column_{place + 1}" for place, cell in enumerate(cells)]


def _first_full_row(rows: Sequence[Row]) -> int:
    """The first row that is no title: spreadsheets pad a title to the table's width, but with empty cells."""
    width = usual_width(rows)[0]
    top = rows[:_MOST_TITLE_ROWS]
    fullest = (
        max(row.filled for row in top if len(row.cells) == width) if any(len(r.cells) == width for r in top) else 0
    )
    # One empty cell is allowed, as pandas leaves its index without a name.
    enough = max(fullest - 1, min(fullest, 2))
    for place, row in enumerate(top):
        if len(row.cells) == width and (row.filled >= enough or any(map(_is_quantity, row.cells[2:]))):
            return place
    return 0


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
    like = unlike = 0
    for place, cell in enumerate(cells):
        below = [value for row in body if place < len(row.cells) and (value := row.cells[place].strip(PADDING))]
        if not cell or not below:
            continue
        if cell in below:
            like += 1
        elif sum(map(_is_quantity, below)) > len(below) * 0.8:
            like, unlike = like + _is_quantity(cell), unlike + (not _is_quantity(cell) and cell not in ("?", "NA"))
    return like > 0 and unlike == 0


def find_decimal(frame: pl.DataFrame, request: Request, delimiter: str | None) -> Mark | None:
    """The decimal mark that these rows show, or None while none of their numbers holds a point or a comma."""
    votes: Counter[Mark] = Counter()
    doubtful: dict[Mark, tuple[str, str]] = {}
    for column in frame.iter_columns():
        kind = request.types.get(column.name)
        if column.dtype != pl.String or (request.wanted and not (kind and kind.item in ("number", "integer"))):
            continue
        if kind and kind.is_list:
            column = column.filter(~column.str.contains("[", literal=True)).str.split(kind.delimiter).explode()
        content = text_bytes(column)[0]
        if b"." not in content and b"," not in content:
            continue
        cells = without_blanks(column, ()).drop_nulls().str.strip_chars(f"{CURRENCY_SIGNS}{PADDING}%()-")
        numerals = cells.filter(cells.str.contains(_NUMERAL))
        if not kind and len(numerals) < len(cells) * 0.9:
            continue
        either = numerals.str.contains(_EITHER_MARK)
        for mark, pattern in _SHOWS_MARK.items():
            votes[mark] += int(numerals.filter(~either).str.contains(pattern).sum())
            if len(examples := numerals.filter(either & numerals.str.contains(mark, literal=True))):
                doubtful.setdefault(mark, (column.name, examples[0]))
    if delimiter == "," and votes["."]:
        return "."
    if votes.total():
        return max(_SHOWS_MARK, key=lambda mark: votes[mark])
    if not doubtful:
        return None
    if request.fallback.decimal and request.fallback.delimiter == delimiter:
        return request.fallback.decimal
    if delimiter == "," or (delimiter != ";" and "," not in doubtful):
        return "."
    name, cell = doubtful.get(",") or doubtful["."]
    raise InputError(
        f"{request.name}, column {name!r}: {cell!r} may be a fraction or a number of thousands. "
        'Set data.format.decimal to "," or ".".'
    )
