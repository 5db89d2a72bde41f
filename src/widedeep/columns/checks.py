"""What feature columns demand of list values, checked before they reach the encoder."""

from collections.abc import Callable, Iterable

import polars as pl

from widedeep.columns.layout import is_bag
from widedeep.config.columns import Bucketized, Categorical, Crossed, Numeric, RawKey
from widedeep.config.features import cross_parts
from widedeep.config.schema import Config
from widedeep.support.errors import InputError

MAX_COMBINATIONS = 1_000_000  # of one cross in one row


def check_lists(frame: pl.DataFrame, config: Config, names: Iterable[str], locate: Callable[[int], str]) -> None:
    def refuse_first(wrong: pl.Series, problem: str) -> None:
        if wrong.any():
            raise InputError(f"{locate(int(wrong.arg_true()[0]))}: {problem}")

    columns = config.features.columns
    for name in names:
        column = columns[name]
        if isinstance(column, Numeric | Bucketized) and column.size > 1:
            lengths = frame[column.source].list.len()
            wrong = (lengths != column.size) & (lengths > 0)
            refuse_first(wrong, f"{column.source!r} must hold {column.size} numbers, or none.")
        if isinstance(column, Categorical) and column.weights and config.data.types[column.source].is_list:
            wrong = frame[column.source].list.len() != frame[column.weights].list.len()
            refuse_first(wrong, f"{column.weights!r} must hold one weight for each item of {column.source!r}.")
        if isinstance(column, Crossed) and is_bag(name, config):
            combinations = pl.Series([1.0])
            for part in cross_parts(column, columns):
                if is_bag(part, config):
                    reader = part if isinstance(part, RawKey) else columns[part]
                    assert not isinstance(reader, Crossed)
                    combinations = frame[reader.source].list.len().cast(pl.Float64) * combinations
            problem = f"the cross {name!r} has over {MAX_COMBINATIONS:,} combinations. Shorten the lists."
            refuse_first(combinations > MAX_COMBINATIONS, problem)
