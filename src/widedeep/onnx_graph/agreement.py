"""How far a graph's outputs are from TensorFlow's."""

from collections.abc import Mapping

import numpy as np

TOLERANCE = 1e-5


def largest_gap(found: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray], logits: np.ndarray) -> float:
    """Absolute for outputs up to 1 and relative above, as float32 has seven digits. Another class is infinitely far."""
    return max(_gap(found[key], expected[key], logits) for key in expected)


def _gap(found: np.ndarray, expected: np.ndarray, logits: np.ndarray) -> float:
    if found.shape != expected.shape or found.dtype != expected.dtype:
        return np.inf
    differs = found != expected
    if expected.dtype.kind != "f":
        rows = differs.any(axis=tuple(range(1, differs.ndim)))
        return 0.0 if not rows.any() or _is_tie(logits[rows]).all() else np.inf
    differs &= ~(np.isnan(found) & np.isnan(expected))
    if not differs.any():
        return 0.0
    # A prediction near zero is a sum of terms as large as the others, and has their rounding errors.
    usual = max(1.0, float(np.median(np.abs(np.nan_to_num(expected)))))
    with np.errstate(invalid="ignore"):
        gaps = np.abs(found[differs] - expected[differs]) / np.maximum(np.abs(expected[differs]), usual)
    return float(np.where(np.isnan(gaps), np.inf, gaps).max())


def _is_tie(logits: np.ndarray) -> np.ndarray:
    """Whether rounding may decide each row's class: two of its logits are as good as equal, or one is zero."""
    ordered = np.sort(np.pad(logits, [(0, 0), (0, 1)]), axis=1)
    return (np.diff(ordered, axis=1) <= TOLERANCE * np.maximum(1, np.abs(ordered[:, 1:]))).any(axis=1)
