"""The encoded form of each column.

A column becomes floats (`values`), exactly one id a row (`id`), or any number of weighted ids a row (`bag`).
Ids are laid out as tf.feature_column lays them out; the id of a missing value, if there is one, comes last.
A negative id stands for no value and adds nothing to either side.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from widedeep.columns.statistics import ColumnStatistics, Statistics
from widedeep.config.columns import Bucketized, Categorical, Column, Crossed, DatePart, Numeric, RawKey, Vocabulary
from widedeep.config.features import cross_parts
from widedeep.config.schema import Config

Form = Literal["values", "id", "bag"]
DATE_PART_SIZES = {"hour": 24, "weekday": 7, "day": 31, "month": 12}


@dataclass(frozen=True)
class EncodedColumn:
    form: Form
    size: int  # how many floats it has, or how many different ids
    position: int  # where it starts in the matrix of values or of ids
    may_be_empty: bool = False  # an `id` column that can hold negative ids


class Layout(dict[str, EncodedColumn]):
    """Encoded columns in order of name."""

    def named(self, form: Form) -> list[str]:
        return [name for name, column in self.items() if column.form == form]

    @property
    def value_count(self) -> int:
        return sum(self[name].size for name in self.named("values"))


def build_layout(config: Config, statistics: Statistics, names: Iterable[str]) -> Layout:
    layout = Layout()
    next_position = {"values": 0, "id": 0, "bag": 0}
    for name in sorted(names):
        column, learned = config.features.columns[name], statistics.columns[name]
        form: Form = "values" if isinstance(column, Numeric) else "bag" if is_bag(name, config) else "id"
        size = column_size(column, learned)
        layout[name] = EncodedColumn(form, size, next_position[form], form == "id" and _may_be_empty(name, config))
        next_position[form] += size if form == "values" else 1
    return layout


def known_ids(column: Column, learned: ColumnStatistics) -> int:
    """The number of ids that tf.feature_column would have: all but that of a missing value."""
    if isinstance(column, Numeric):
        return 0
    if isinstance(column, Bucketized):
        return (len(learned.boundaries) + 1) * column.size
    if isinstance(column, Vocabulary):
        return len(learned.vocabulary) + column.oov_buckets
    if isinstance(column, DatePart):
        return DATE_PART_SIZES[column.part]
    return column.buckets


def column_size(column: Column, learned: ColumnStatistics) -> int:
    if isinstance(column, Numeric):
        return column.size + learned.marks_missing
    return known_ids(column, learned) + (isinstance(column, Categorical) and column.missing == "own")


def is_bag(part: str | RawKey, config: Config) -> bool:
    if isinstance(part, RawKey):
        return config.data.types[part.source].is_list
    column = config.features.columns[part]
    if isinstance(column, Crossed):
        return any(is_bag(inner, config) for inner in column.of)
    return isinstance(column, Categorical) and (config.data.types[column.source].is_list or bool(column.weights))


def _may_be_empty(name: str, config: Config) -> bool:
    column = config.features.columns[name]
    if isinstance(column, Crossed):
        parts = cross_parts(column, config.features.columns)
        return any(_may_be_empty(part, config) for part in parts if isinstance(part, str))
    drops_unseen = isinstance(column, Vocabulary) and not column.oov_buckets and column.default is None
    return drops_unseen or (isinstance(column, Categorical) and column.missing == "drop")
