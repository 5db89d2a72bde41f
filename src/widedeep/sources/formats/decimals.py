"""Whether a file writes its fractions with a point or a comma."""

from collections import Counter
from typing import Literal

import polars as pl

from widedeep.sources.formats.source import Request
from widedeep.sources.numbers import CURRENCY_SIGNS, without_blanks
from widedeep.sources.texts import PADDING, text_bytes
from widedeep.support.errors import InputError

Mark = Literal[".", ","]

_ENOUGH_COLUMNS = 20
_NUMERAL = r"\A[-+−]?[0-9.,][0-9.,\s'’]*([eE][-+]?[0-9]+)?\z"
_EITHER_MARK = r"\A[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}\z"
_SHOWS_MARK: dict[Mark, str] = {
    ".": r"\A[^.]*\.[0-9]+([eE].*)?\z|\A[^.]*,[0-9]{2,3},[0-9]{3}\z",
    ",": r"\A[^,]*,[0-9]+([eE].*)?\z|\A[^,]*\.[0-9]{3}\.[0-9]{3}\z",
}


def find_decimal(frame: pl.DataFrame, request: Request, delimiter: str | None) -> Mark | None:
    """The decimal mark that these rows show, or None while none of their numbers holds a point or a comma."""
    votes: Counter[Mark] = Counter()
    doubtful: dict[Mark, tuple[str, str]] = {}
    looked_at = 0
    for column in frame.iter_columns():
        if looked_at >= _ENOUGH_COLUMNS and votes.total():
            break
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
        looked_at += 1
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
