"""The names of encoded ids: `education=Masters × occupation=Sales` for bucket 417."""

from collections import Counter

import numpy as np
import polars as pl

from widedeep.column_kinds.base import ABSENT, RawKey
from widedeep.columns.statistics import Statistics
from widedeep.config.schema import Config
from widedeep.sources.texts import value_text

Entries = dict[str, tuple[np.ndarray, np.ndarray]]  # each categorical column's ids in some rows, and the row of each

_MAX_ENTRIES_READ = 200
_MAX_NAMES = 3


class IdNames:
    """A hash can't be undone, so hashed ids are named after the values in `rows` that the encoder sends to them."""

    def __init__(self, config: Config, statistics: Statistics, rows: pl.DataFrame, entries: Entries) -> None:
        self._config, self._learned, self._rows = config, statistics.columns, rows
        self._columns, self._entries = config.features.columns, entries

    def needs_rows(self, name: str) -> bool:
        return self._columns[name].is_hashed

    def name_of(self, name: str, id_: int) -> str:
        """Values that share a bucket are all named, the commonest first."""
        if not self.needs_rows(name):
            return self._fixed_name(name, id_)
        entries = np.flatnonzero(self._entries[name][0] == id_)[:_MAX_ENTRIES_READ]
        names = [text for text, _ in Counter(self._entry_name(name, int(entry)) for entry in entries).most_common()]
        return " | ".join(names[:_MAX_NAMES] + ["…"] * (len(names) > _MAX_NAMES))

    def _entry_name(self, name: str, entry: int) -> str:
        column, (ids, rows) = self._columns[name], self._entries[name]
        if not self.needs_rows(name):
            return self._fixed_name(name, int(ids[entry]))
        row = int(rows[entry])
        within_row = entry - int(np.searchsorted(rows, row))
        if not (parts := column.parts(self._columns)):
            source = column.sources(self._columns)[0]
            return _value_name(source, self._items(source, row)[within_row])
        # A cross lists a row's combinations in order, with its last part changing fastest.
        choices = [self._choices(part, row) for part in parts]
        places = np.unravel_index(within_row, [len(names) for names in choices])
        return " × ".join(names[place] for names, place in zip(choices, places, strict=True))

    def _choices(self, part: str | RawKey, row: int) -> list[str]:
        if isinstance(part, RawKey):
            return [_value_name(part.source, item) for item in self._items(part.source, row)]
        ids, rows = self._entries[part]
        start, stop = np.searchsorted(rows, [row, row + 1])
        return [self._entry_name(part, entry) for entry in range(start, stop) if ids[entry] != ABSENT]

    def _items(self, source: str, row: int) -> list[object]:
        cell = self._rows[source][row]
        return cell.to_list() if isinstance(cell, pl.Series) else [cell]

    def _fixed_name(self, name: str, id_: int) -> str:
        column, learned = self._columns[name], self._learned[name]
        source = column.sources(self._columns)[0]
        if not column.is_dense and id_ >= column.known_ids(learned):
            return _value_name(source, None)
        return column.name_of(id_, learned, self._config.data.types[source])


def _value_name(source: str, value: object) -> str:
    return f"{source}={'(missing)' if value is None else value_text(value)}"
