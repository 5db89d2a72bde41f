"""How far a graph's outputs are from TensorFlow's."""

from collections.abc import Mapping

import numpy as np

TOLERANCE = 1e-5


def largest_gap(found: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray], logits: np.ndarray) -> float:
    """Absolute for outputs up to 1 and relative above, as float32 has seven digits. Another class is infinitely far."""
    gaps = []
    for key, array in expected.items():
        if found[key].shape != array.shape or found[key].dtype != array.dtype:
            return np.inf
        if array.dtype.kind == "f":
            # An output near zero is a sum of terms as large as the others, and has their rounding errors.
            usual = max(1.0, _mean_size(array), _mean_size(logits) if key.endswith("_logits") else 0.0)
            gaps.append(_gap(found[key], array, usual))
        elif not _is_tie(logits[(found[key] != array).any(axis=tuple(range(1, array.ndim)))]).all():
            return np.inf
    return max(gaps, default=0.0)


def _mean_size(numbers: np.ndarray) -> float:
    finite = np.abs(numbers[np.isfinite(numbers)])
    return float(finite.mean(dtype=np.float64)) if finite.size else 0.0


def _gap(found: np.ndarray, expected: np.ndarray, usual: float) -> float:
    differs = (found != expected) & ~(np.isnan(found) & np.isnan(expected))
    with np.errstate(invalid="ignore"):
        gaps = np.abs(found[differs] - expected[differs]) / np.maximum(np.abs(expected[differs]), usual)
    return float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0))


def _is_tie(logits: np.ndarray) -> np.ndarray:
    """Whether rounding may decide each row's class: two of its logits are as good as equal, or one is zero."""
    ordered = np.sort(np.pad(logits, [(0, 0), (0, 1)]), axis=1)
    return (np.diff(ordered, axis=1) <= TOLERANCE * np.maximum(1, np.abs(ordered[:, 1:]))).any(axis=1)
