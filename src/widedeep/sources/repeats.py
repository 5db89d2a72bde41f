"""Telling rows that were copied from rows that are equal by chance.

A held-out copy of a training row measures memory, so copies belong in one split. Rows that are equal by chance, as
where the inputs are a few categories, will recur in new data too, and belong in every split.
"""

import numpy as np
import polars as pl

from widedeep.sources.hashing import row_hashes

MIN_COPIED_SHARE = 0.01  # fewer copies move no score by much
_MIN_COPIED_GROUPS = 5


def group_sizes(hashes: np.ndarray) -> np.ndarray:
    """For each row, how many rows have its hash."""
    return pl.DataFrame({"hash": hashes}).select(pl.len().over("hash")).to_series().to_numpy().astype(np.int64)


def max_copies(hashes: np.ndarray) -> int:
    """The most equal rows that still count as copies of one example. More are a common value, such as all zeros."""
    counts = np.unique(hashes, return_counts=True)[1]
    return int(max(10, 3 * np.median(counts), len(hashes) // 500))


def copied_rows(inputs: pl.DataFrame, labels: pl.Series) -> np.ndarray:
    """A mask of the rows that have copies: rows whose inputs are equal beyond chance, and whose labels agree."""
    hashes = row_hashes(inputs, inputs.columns)
    sizes = group_sizes(hashes)
    copied = (sizes > 1) & (sizes <= max_copies(hashes))
    if copied.any():
        copied &= _expected_equals(inputs) < sizes / 4
    if len(np.unique(hashes[copied])) < _MIN_COPIED_GROUPS:
        return np.zeros(len(hashes), bool)
    label_hashes = row_hashes(labels.to_frame(), [labels.name])
    within = _disagreement(group_sizes(hashes + label_hashes)[copied], sizes[copied])
    return copied & (within <= _disagreement(group_sizes(label_hashes), len(labels)) / 2)


def _expected_equals(inputs: pl.DataFrame) -> np.ndarray:
    """How many rows like each one independent columns would give. A measured fraction isn't expected to recur."""
    expected = np.full(inputs.height, float(inputs.height))
    for column in inputs.iter_columns():
        expected *= group_sizes(row_hashes(inputs, [column.name])) / inputs.height
        if column.dtype.is_float() and column.n_unique() > inputs.height / 20:
            expected *= ~(column.to_numpy() % 1 > 0)
    return expected


def _disagreement(with_same_label: np.ndarray, in_group: np.ndarray | int) -> float:
    """The chance that another row of a row's group has another label."""
    return float(np.mean((in_group - with_same_label) / (in_group - 1)))
