"""Bucket boundaries and quantile scaling, from a sample of a column."""

from statistics import NormalDist

import numpy as np

_KNOTS = 256
_CAPPING_ROUNDS = 32


def fit_boundaries(sample: np.ndarray, buckets: int) -> list[float]:
    """Boundaries of at most `buckets` equally full buckets; with that few distinct values, a bucket for each."""
    values, counts = np.unique(sample, return_counts=True)
    midpoints = values[:-1] / 2 + values[1:] / 2
    if len(values) <= buckets:
        return midpoints.tolist()
    # A value that fills many buckets' share, such as a zero, counts as one bucket and leaves the others to the rest.
    capped = counts.astype(np.float64)
    for _ in range(_CAPPING_ROUNDS):
        capped = np.minimum(counts, capped.sum() / buckets)
    centres = np.cumsum(capped) - capped / 2
    bucket_of_value = np.floor(centres / capped.sum() * buckets)
    return midpoints[np.diff(bucket_of_value) > 0].tolist()


def fit_normal_scores(sample: np.ndarray) -> tuple[list[float], list[float]]:
    """Knots, and the standard normal quantile of each knot's mid-rank in the sample."""
    if not len(sample):
        return [], []
    ordered = np.sort(sample)
    knots = np.unique(np.quantile(ordered, np.linspace(0, 1, _KNOTS + 1), method="nearest"))
    ranks = (np.searchsorted(ordered, knots, "left") + np.searchsorted(ordered, knots, "right")) / 2
    return knots.tolist(), [NormalDist().inv_cdf(rank / len(ordered)) for rank in ranks]
