"""The names of encoded ids: `education=Masters × occupation=Sales` for bucket 417."""

import calendar
from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import tensorflow as tf

from widedeep.artifact.folder import ModelFolder
from widedeep.columns.categories import ABSENT
from widedeep.columns.encoder import Encoder
from widedeep.columns.layout import known_ids
from widedeep.columns.raw import raw_tensors
from widedeep.config import columns as kinds
from widedeep.config.features import cross_parts
from widedeep.sources.texts import value_text

_MAX_ENTRIES_READ = 200
_MAX_NAMES = 3


class IdNames:
    """A hash can't be undone, so hashed ids are named after the values in `rows` that the encoder sends to them."""

    def __init__(self, model: ModelFolder, rows: pl.DataFrame) -> None:
        self._config, self._learned, self._rows = model.config, model.statistics.columns, rows
        self._columns = model.config.features.columns
        self._encoder = Encoder(model.config, model.statistics, model.config.wide_columns)
        self._raw = raw_tensors(rows, self._encoder.inputs)
        self._encoded: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def needs_rows(self, name: str) -> bool:
        return isinstance(self._columns[name], kinds.Hashed | kinds.Crossed)

    def entries(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The column's ids in the rows, and the row of each."""
        if name not in self._encoded:
            ids, rows = self._encoder.entries(name, self._raw, tf.constant(self._rows.height))
            self._encoded[name] = ids.numpy(), rows.numpy()
        return self._encoded[name]

    def name_of(self, name: str, id_: int) -> str:
        """Values that share a bucket are all named, the commonest first."""
        if not self.needs_rows(name):
            return self._fixed_name(name, id_)
        entries = np.flatnonzero(self.entries(name)[0] == id_)[:_MAX_ENTRIES_READ]
        names = [text for text, _ in Counter(self._entry_name(name, int(entry)) for entry in entries).most_common()]
        return " | ".join(names[:_MAX_NAMES] + ["…"] * (len(names) > _MAX_NAMES))

    def _entry_name(self, name: str, entry: int) -> str:
        column, (ids, rows) = self._columns[name], self.entries(name)
        if not self.needs_rows(name):
            return self._fixed_name(name, int(ids[entry]))
        row = int(rows[entry])
        within_row = entry - int(np.searchsorted(rows, row))
        if not isinstance(column, kinds.Crossed):
            return _value_name(column.source, self._items(column.source, row)[within_row])
        # A cross lists a row's combinations in order, with its last part changing fastest.
        choices = [self._choices(part, row) for part in cross_parts(column, self._columns)]
        places = np.unravel_index(within_row, [len(names) for names in choices])
        return " × ".join(names[place] for names, place in zip(choices, places, strict=True))

    def _choices(self, part: str | kinds.RawKey, row: int) -> list[str]:
        if isinstance(part, kinds.RawKey):
            return [_value_name(part.source, item) for item in self._items(part.source, row)]
        ids, rows = self.entries(part)
        start, stop = np.searchsorted(rows, [row, row + 1])
        return [self._entry_name(part, entry) for entry in range(start, stop) if ids[entry] != ABSENT]

    def _items(self, source: str, row: int) -> list[object]:
        cell = self._rows[source][row]
        return cell.to_list() if isinstance(cell, pl.Series) else [cell]

    def _fixed_name(self, name: str, id_: int) -> str:
        column, learned = self._columns[name], self._learned[name]
        assert isinstance(column, kinds.Categorical)
        if id_ >= known_ids(column, learned):
            return _value_name(column.source, None)
        if isinstance(column, kinds.Bucketized):
            return _range_name(column, learned.boundaries, id_, self._config.data.types[column.source].item)
        if isinstance(column, kinds.DatePart):
            return f"{column.source}.{column.part}={_date_part_name(column.part, id_)}"
        if isinstance(column, kinds.Vocabulary):
            is_listed = 0 <= id_ < len(learned.vocabulary)
            return f"{column.source}={learned.vocabulary[id_] if is_listed else '(any other)'}"
        return f"{column.source}={id_}"


def _value_name(source: str, value: object) -> str:
    return f"{source}={'(missing)' if value is None else value_text(value)}"


def _date_part_name(part: str, id_: int) -> str:
    if part == "weekday":
        return calendar.day_name[id_]
    return calendar.month_name[id_ + 1] if part == "month" else str(id_ + (part == "day"))


def _range_name(column: kinds.Bucketized, boundaries: list[float], id_: int, item_type: str) -> str:
    def bound(value: float) -> str:
        if item_type == "datetime":
            return f"{datetime.fromtimestamp(0, UTC) + timedelta(seconds=value):%Y-%m-%d %H:%M}".removesuffix(" 00:00")
        return f"{value:.10g}"

    item, bucket = divmod(id_, len(boundaries) + 1)
    source = f"{column.source}[{item}]" if column.size > 1 else column.source
    if not boundaries:
        return f"{source}=(any)"
    if bucket == len(boundaries):
        return f"{source} ≥ {bound(boundaries[-1])}"
    return f"{bound(boundaries[bucket - 1]) + ' ≤ ' if bucket else ''}{source} < {bound(boundaries[bucket])}"
