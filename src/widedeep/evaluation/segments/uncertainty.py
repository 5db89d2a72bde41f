"""A metric's interval on one segment, for hundreds of segments in a second. It needs only NumPy.

    a share, such as recall     Wilson's interval with a continuity correction, which holds at 0 and at 1 too
    any other mean              Student's interval, from each unit's part in the mean
    any other metric            Student's interval, from a jackknife that leaves out one of 32 groups of units at a time

A unit is a row, or the rows of one user or group. Where a few units carry the error, it has fewer degrees of freedom
(Satterthwaite). An error's interval is taken on the log scale and a score's on the logit scale, so both stay in range.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from widedeep.core.tasks.base import OfWeights

Scale = Literal["linear", "log", "logit"]
GROUPS = 32
_LEAST_UNITS = 5
_LEAST_FREEDOM = 3
_MAX_EXPONENT = 200.0


@dataclass(frozen=True)
class Estimate:
    """A value about whose error nothing is known."""

    value: float

    def bounds(self, deviations: float) -> tuple[float, float] | None:
        """The interval that is as sure as so many standard deviations of a normal distribution."""
        return None


@dataclass(frozen=True)
class _OfShare(Estimate):
    count: float  # of independent, equally weighted rows that would tell as much
    freedom: float | None  # where that count is itself estimated from groups (Korn and Graubard)

    def bounds(self, deviations: float) -> tuple[float, float]:
        deviations = student_quantile(deviations, self.freedom) if self.freedom else deviations

        def lower(share: float) -> float:
            share, spread = max(share - 0.5 / self.count, 0), deviations**2 / self.count
            return max(share + spread / 2 - math.sqrt(spread * (share * (1 - share) + spread / 4)), 0) / (1 + spread)

        return lower(self.value), 1 - lower(1 - self.value)


@dataclass(frozen=True)
class _WithError(Estimate):
    error: float
    freedom: float
    scale: Scale

    def bounds(self, deviations: float) -> tuple[float, float]:
        value, margin = self.value, self.error * student_quantile(deviations, self.freedom)
        if self.scale == "log" and value > 0:
            factor = math.exp(min(margin / value, _MAX_EXPONENT))
            return value / factor, value * factor
        if self.scale == "logit" and 0 < value < 1:
            odds, factor = value / (1 - value), math.exp(min(margin / (value * (1 - value)), _MAX_EXPONENT))
            return odds / (odds + factor), odds * factor / (1 + odds * factor)
        return value - margin, value + margin


def student_quantile(deviations: float, freedom: float) -> float:
    """Student's counterpart of a normal quantile, by the approximation of Peizer and Pratt."""
    return math.sqrt(freedom * math.expm1(deviations**2 * (freedom - 5 / 6) / (freedom - 2 / 3 + 0.1 / freedom) ** 2))


def estimate_mean(
    values: np.ndarray, weights: np.ndarray, units: np.ndarray | None, scale: Scale | None, least_error: float = 0.0
) -> Estimate:
    """The weighted mean. Without a `scale`, the values are 0 or 1. Without `units`, each row is its own."""
    shares = weights / weights.sum()
    mean = float(shares @ values)
    parts = shares * (values - mean)
    if units is not None:
        parts, shares = np.bincount(units, parts), np.bincount(units, shares)
    parts = parts[shares > 0]
    if scale is not None:
        return _from_parts(mean, parts, scale, least_error)
    mean, variance = min(mean, 1.0), parts @ parts
    is_varied = variance > 1e-20 and 0 < mean < 1
    count, freedom = 1 / (shares @ shares), None  # Kish's, as if the rows of a unit were all alike
    if is_varied and len(parts) >= _LEAST_UNITS:
        count = min(mean * (1 - mean) / variance, weights.sum() ** 2 / (weights @ weights))
        freedom = None if units is None else len(parts) - 1
    return _OfShare(mean, float(count), freedom)


def estimate_by_jackknife(
    value: float, metric: OfWeights, weights: np.ndarray, groups: np.ndarray, scale: Scale, share: float = 1.0
) -> Estimate:
    """`metric`, `weights` and `groups` are of that `share` of the units on which the metric has its `value`."""
    without = np.array([metric(weights * (groups != group)) for group in np.unique(groups)])
    parts = (without - without.mean()) * (1 - 1 / len(without)) * math.sqrt(share)
    return _from_parts(value, parts, scale)


def _from_parts(value: float, parts: np.ndarray, scale: Scale, least_error: float = 0.0) -> Estimate:
    """`parts` are the independent terms of the value's error."""
    count, squares = len(parts), parts * parts
    variance = float(squares.sum())
    if count < _LEAST_UNITS or not 1e-12 * abs(value) < math.sqrt(variance) < math.inf:
        return Estimate(value)
    unevenness = float(np.square(squares / variance).sum()) - 1 / count
    freedom = max(min(2 / max(unevenness, 1e-12), count - 1), _LEAST_FREEDOM)
    return _WithError(value, max(math.sqrt(variance * count / (count - 1)), least_error), freedom, scale)
