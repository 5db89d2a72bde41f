"""The shapes that training is timed on. Needs only NumPy, so that every peer's environment can import it."""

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
    members: int = 1
    negatives: int = 0  # with any, the rows are events, and each is ranked against that many other items
    further_inputs: int = 0  # of the first layer: waves and curves of the numbers

    @property
    def inputs(self) -> int:
        return self.id_columns * self.width + self.numbers + self.further_inputs


# Every id column is in both sides, and the numbers are in the deep side.
SHAPES = {
    "small": Shape(12, 1_000, 8, 5, (100, 75, 50, 25), 256, None, 256 * 512),
    "clicks": Shape(26, 100_000, 16, 13, (256, 128, 64), 1024, 1.2, 1024 * 128),
    # These two have the networks that `init` chooses.
    "ensemble": Shape(8, 100, 8, 16, (128, 128), 256, None, 256 * 128, members=5, further_inputs=16 * 6),
    "recommender": Shape(0, 5_000, 16, 17, (64, 32), 64, 1.2, 64 * 512, negatives=8),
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


def generate_events(shape: Shape) -> dict[str, np.ndarray]:
    """Eight events a user, each of an item near the one before."""
    random = np.random.default_rng(0)
    steps = random.zipf(shape.zipf, (shape.rows // 8, 8)) % shape.table_rows
    users, places = np.indices(steps.shape).reshape(2, -1)
    items = steps.cumsum(axis=1).ravel() % shape.table_rows
    return {"user": users, "item": items, "time": 1_700_000_000 + 86_400 * (places + users % 100) + users}
