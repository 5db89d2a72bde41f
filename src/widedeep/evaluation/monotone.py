"""Checking a model's order in one input from its scoring alone: the input is swept, and the others are held."""

import numpy as np
import polars as pl

from widedeep.serving.predictor import Predictor

_STEPS = 16
_FAR = 10.0 ** np.arange(0, 16, 5)  # times the values' span
_LARGEST = {"integer": 2.0**62, "number": 1e300, "datetime": 1e300}
_ROUNDING = 1e-6  # of the logits' span. TensorFlow may add the same terms in another order the next time.


def swept_values(predictor: Predictor, rows: pl.DataFrame, name: str) -> pl.Series:
    """In rising order: typical values and the rows' own, even steps across them, and some far beyond both ends."""
    known = [*predictor.folder.statistics.typical_values.get(name, ()), *rows[name].head(_STEPS)]
    seen = np.array([value for value in known if value is not None] or [0], np.float64)
    low, high, largest = seen.min(), seen.max(), _LARGEST[predictor.inputs[name].type]
    beyond = min(high - low or 1, largest / _FAR[-1]) * _FAR
    values = np.concatenate([seen, np.linspace(low, high, _STEPS), low - beyond, high + beyond])
    return pl.Series(name, values.clip(-largest, largest)).cast(rows[name].dtype).unique().sort()


def out_of_order(predictor: Predictor, rows: pl.DataFrame, values: pl.Series, sign: int) -> np.ndarray:
    """[rows]: whether any logit of a canonical row ever moves against `sign`, as an input takes on rising `values`.

    Each value is scored by itself, so that a row keeps its place in the batch, on which its last digit depends.
    """
    changed = (rows.with_columns(pl.lit(value, values.dtype).alias(values.name)) for value in values)
    logits = sign * np.stack([predictor.logits(frame) for frame in changed])  # [values, rows, outputs]
    is_kept = np.maximum.accumulate(logits) - logits <= _ROUNDING * np.ptp(logits, axis=(0, 1))
    return ~is_kept.all(axis=(0, 2))
