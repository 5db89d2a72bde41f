"""What feature columns demand of list values, checked before they reach the encoder."""

from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from widedeep.column_kinds.base import RawKey
from widedeep.columns.layout import is_bag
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
        if (size := column.vector_size) > 1:
            lengths = frame[source := column.sources(columns)[0]].list.len()
            refuse_first((lengths != size) & (lengths > 0), f"{source!r} must hold {size} numbers, or none.")
        if (pair := column.weighted_pair) and config.data.types[pair[0]].is_list:
            wrong = frame[pair[0]].list.len() != frame[pair[1]].list.len()
            refuse_first(wrong, f"{pair[1]!r} must hold one weight for each item of {pair[0]!r}.")
        if lists := crossed_lists(name, config):
            problem = f"the cross {name!r} has over {MAX_COMBINATIONS:,} combinations. Shorten the lists."
            refuse_first(pl.Series(combinations(frame, lists) > MAX_COMBINATIONS), problem)


def crossed_lists(name: str, config: Config) -> list[str]:
    """The list inputs whose items a column combines."""
    columns = config.features.columns
    lists = [part for part in columns[name].parts(columns) if is_bag(part, config)]
    return [part.source if isinstance(part, RawKey) else columns[part].sources(columns)[0] for part in lists]


def combinations(frame: pl.DataFrame, lists: list[str]) -> np.ndarray:
    """For each row, the product of the lists' lengths."""
    return np.prod([frame[name].list.len().to_numpy() for name in lists], axis=0, dtype=np.float64)
