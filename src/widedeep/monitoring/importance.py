"""How much each input matters to the model."""

import numpy as np
import polars as pl

from widedeep.explain.contributions import input_groups, reference_rows
from widedeep.explain.importance import permutation_importance
from widedeep.inference.predictor import Predictor


def importance_shares(predictor: Predictor, rows: pl.DataFrame) -> dict[str, float]:
    """Each input's share of how far shuffling the inputs, one at a time, moves the logits.

    Typical training rows are shuffled in, as an input that has gone null or constant would otherwise seem unused.
    """
    typical = reference_rows(predictor.folder)
    mixed = pl.concat([rows, typical[np.arange(rows.height) % typical.height]])
    table = permutation_importance(predictor, mixed)
    total, groups = float(table["importance"].sum()) or 1.0, input_groups(predictor.config)
    return {
        name: moved / total / len(groups[group])
        for group, moved in table.select("column", "importance").iter_rows()
        for name in groups[group]
    }
