"""The strongest weights of the wide side, by their values' names."""

from typing import NamedTuple

import numpy as np
import polars as pl

from widedeep.columns.naming import IdNames
from widedeep.inference.predictor import Predictor
from widedeep.model.head import Head

_SCHEMA = {"name": pl.String, "column": pl.String, "output": pl.String, "weight": pl.Float64, "rows": pl.Int64}


class _Weight(NamedTuple):
    value: float
    column: str
    id: int
    output: int


def strongest_wide_weights(predictor: Predictor, rows: pl.DataFrame, count: int) -> pl.DataFrame:
    """What each value adds to the logit of `output`, and how many of the canonical `rows` have it.

    Of hashed and crossed columns, only the buckets that some row reaches can be named, and the others are left out.
    """
    model = predictor.folder
    variables = [name for name in ("wide/table", "wide/values") if name in model.rows]
    if not variables:
        return pl.DataFrame(schema=_SCHEMA)
    config, entries = model.config, predictor.entries(rows)
    names = IdNames(config, model.statistics, rows, entries)
    scale = Head(config, model.statistics.label).scale
    candidates = []
    for variable, matrix in model.state(variables).items():
        for column, place in model.rows[variable].items():
            ids = np.unique(entries[column][0]) if names.needs_rows(column) else np.arange(len(place))
            ids = ids[ids >= 0]
            weights = matrix[place.start + ids].reshape(len(ids), config.members, len(scale)).mean(axis=1) * scale
            strongest = np.argsort(-np.abs(weights), axis=None, kind="stable")[:count]
            for index, output in zip(*np.unravel_index(strongest, weights.shape), strict=True):
                candidates.append(_Weight(float(weights[index, output]), column, int(ids[index]), int(output)))

    outputs, lines = model.task.outputs, []
    for weight in sorted((item for item in candidates if item.value), key=lambda item: -abs(item.value))[:count]:
        name, reached = names.name_of(weight.column, weight.id), None
        if not config.features.columns[weight.column].is_dense:
            ids, in_rows = entries[weight.column]
            reached = len(np.unique(in_rows[ids == weight.id]))
        lines.append((name, weight.column, outputs[weight.output], weight.value, reached))
    return pl.DataFrame(lines, schema=_SCHEMA, orient="row")
