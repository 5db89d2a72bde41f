"""Canonical rows that a model can be tried on when no data is at hand."""

from collections.abc import Mapping

import polars as pl

from widedeep.columns.statistics import Statistics
from widedeep.config.data import InputType
from widedeep.sources.values import dtype_of


def blank_row(types: Mapping[str, InputType]) -> pl.DataFrame:
    """One row in which every value is missing."""
    return pl.DataFrame(
        [pl.Series(name, [[] if kind.is_list else None], dtype_of(kind)) for name, kind in types.items()]
    )


def typical_rows(types: Mapping[str, InputType], statistics: Statistics) -> pl.DataFrame:
    """Typical training values or, for a model that doesn't know any, a blank row."""
    typical = statistics.typical_values
    if not types.keys() <= typical.keys():
        return blank_row(types)
    return pl.DataFrame([pl.Series(name, typical[name], dtype_of(kind)) for name, kind in types.items()])
