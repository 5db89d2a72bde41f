"""The two shapes that training is timed on. Needs only NumPy, so that every peer's environment can import it."""

from typing import NamedTuple

import numpy as np


class Shape(NamedTuple):
    id_columns: int
    table_rows: int
    width: int
    numbers: int
    hidden_units: tuple[int, ...]
    batch_size: int
    zipf: float | None
    rows: int  # in an epoch


# Every id column is in both sides, and the numbers are in the deep side.
SHAPES = {
    "small": Shape(12, 1_000, 8, 5, (100, 75, 50, 25), 256, None, 256 * 512),
    "clicks": Shape(26, 100_000, 16, 13, (256, 128, 64), 1024, 1.2, 1024 * 128),
}
WIDE_RATE, DEEP_RATE = 0.05, 0.02


def generate(shape: Shape) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Ids, numbers and binary labels. Frequent ids are scattered over the table, as hashed ones are."""
    random, size = np.random.default_rng(0), (shape.rows, shape.id_columns)
    ranks = random.zipf(shape.zipf, size) if shape.zipf else random.integers(0, shape.table_rows, size)
    ids = ranks % shape.table_rows * 7919 % shape.table_rows
    numbers = random.normal(size=(shape.rows, shape.numbers)).astype(np.float32)
    labels = numbers[:, 0] + ids[:, 0] % 2 + random.logistic(size=shape.rows) > 0.5
    return ids, numbers, labels.astype(np.float32)
