"""Differences of the inputs that move together most, such as a shell's weight and the whole animal's.

    difference = first - factor · second, with factor = ± deviation(first) / deviation(second)

A tree splits on one input at a time, so it would need a staircase of splits to see how far apart two of them lie. Of
numbers on a log scale this is a ratio, and of coordinates a rotation. The label has no part in the choice.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

_MOST, _LEAST_CORRELATION, _FEW_VALUES = 12, 0.5, 8
_SAMPLE_ROWS, _MAX_INPUTS = 4096, 256


class Differences(NamedTuple):
    pairs: np.ndarray  # int32 [2, differences]
    factors: np.ndarray  # float32 [differences]

    @classmethod
    def fit(cls, plain: np.ndarray, without: Sequence[int] = ()) -> "Differences":
        sample = plain[:: 1 + len(plain) // _SAMPLE_ROWS].astype(np.float64)
        sample[:, list(without)] = 0
        varied = np.flatnonzero((np.diff(np.sort(sample, axis=0), axis=0) > 0).sum(axis=0) >= _FEW_VALUES)[:_MAX_INPUTS]
        numbers = sample[:, varied]
        deviations = numbers.std(axis=0)
        numbers = (numbers - numbers.mean(axis=0)) / deviations
        correlations = np.triu(numbers.T @ numbers / len(numbers), 1)
        strengths = np.abs(correlations).ravel()
        best = np.argsort(-strengths, kind="stable")[: min(_MOST, (strengths > _LEAST_CORRELATION).sum())]
        first, second = np.divmod(best, max(len(varied), 1))
        factors = np.sign(correlations[first, second]) * deviations[first] / deviations[second]
        return cls(varied[[first, second]].astype(np.int32), factors.astype(np.float32))

    def __call__(self, plain: tf.Tensor) -> tf.Tensor:
        """float32 [rows, inputs] to [rows, differences]."""
        first, second = (tf.gather(plain, inputs, axis=1) for inputs in self.pairs)
        return first - self.factors * second
