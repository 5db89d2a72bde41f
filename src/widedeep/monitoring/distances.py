"""The distance between two histograms, and how large chance alone makes it."""

from statistics import NormalDist

import numpy as np

_DRAWS = 400


def jensen_shannon(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distance between counts or shares along the last axis: 0 for equal shares, and 1 for no overlap.

    It is sqrt((KL(p, m) + KL(q, m)) / 2) in bits, where m = (p + q) / 2. If a share s of the rows moves to values that
    the other side never has, it is about sqrt(s / 2), so a change in a few rows shows.
    """
    p, q = (counts / counts.sum(axis=-1, keepdims=True) for counts in (first, second))
    middle = np.maximum((p + q) / 2, np.finfo(float).tiny)
    bits = sum(shares * np.log2(np.where(shares > 0, shares / middle, 1.0)) for shares in (p, q))
    return np.sqrt(np.clip(np.sum(bits, axis=-1) / 2, 0, 1))


def distance_by_chance(trained: np.ndarray, trained_rows: int, rows: int, chance: float) -> tuple[float, float]:
    """The usual distance of `rows` unchanged rows from the `trained` counts, and the one exceeded with that `chance`.

    The training rows are a sample too, so each draw first takes true shares that could have given them. Rows count,
    and not a list's items, as those of one row go together. No number of draws would reach a small `chance`, but the
    squared distance is close to a chi-square, whose cube root is close to normal (Wilson and Hilferty).
    """
    random = np.random.default_rng(0)  # seeded, so that a verdict repeats
    shares = random.dirichlet(trained * (trained_rows / trained.sum()) + 0.5, _DRAWS)
    roots = jensen_shannon(trained, random.multinomial(rows, shares)) ** (2 / 3)
    bound = roots.mean() + NormalDist().inv_cdf(1 - chance) * roots.std()
    return float(roots.mean() ** 1.5), float(min(bound, 1.0) ** 1.5)


def stray_share(trained: np.ndarray, trained_rows: int, counts: np.ndarray, rows: int, chance: float) -> float:
    """The largest share in a bin that was empty in training, if it is beyond `chance`; or else 0.

    In a few rows this shows what the distance's noise would hide. Were all rows alike, each value in a given gap would
    be from these rows with the chance rows / (rows + trained_rows), and here all of them are.
    """
    shares = counts[trained == 0] / counts.sum()
    share = float(shares.max(initial=0.0))
    return share if len(shares) * (rows / (rows + trained_rows)) ** (share * rows) < chance else 0.0
