"""The model folder's ONNX graph, which is written only if its outputs agree with TensorFlow's."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import tensorflow as tf

from widedeep.core.config.input_type import InputType
from widedeep.core.files import atomic_file
from widedeep.core.tasks.base import BOUNDS
from widedeep.features.statistics import Statistics
from widedeep.features.tensors import raw_tensors
from widedeep.model.assembly import Assembly
from widedeep.serving.inputs import blank_row
from widedeep.serving.onnx.builder import ConversionError
from widedeep.serving.onnx.conversion import convert
from widedeep.serving.onnx.runtime import OnnxModel
from widedeep.serving.sample import typical_rows
from widedeep.serving.saved_model_export import Serving

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
TOLERANCE = 1e-5
_BOUND_GAIN = 10  # an interval's bounds may change that much faster than the prediction between them


def write_graph(assembly: Assembly, serving: Serving, path: Path) -> None:
    """Raises a ConversionError, and leaves no file, if the model doesn't convert."""
    function, types = serving.from_features, serving.encoder.inputs
    if any(op.type in _CALLS for op in function.graph.get_operations()):
        with _functions_inlined():
            serving = Serving(assembly)
            function = serving.from_features
    with atomic_file(path) as draft:
        with _as_conversion_errors():
            content = convert(function, assembly.config, types, serving.encoder.entries).SerializeToString()
        draft.write_bytes(content)
        del content  # a copy of all weights
        with _as_conversion_errors():
            _check(OnnxModel(draft), function, types, assembly.statistics)


def _check(graph: OnnxModel, function: Any, types: Mapping[str, InputType], statistics: Statistics) -> None:
    rows = pl.concat([typical_rows(types, statistics), blank_row(types)])
    outputs = function(*tf.nest.flatten(raw_tensors(rows, types)))
    expected = {key: tensor.numpy() for key, tensor in outputs.items()}
    cut = statistics.decision.cut if statistics.decision else 0.0
    if (gap := largest_gap(graph(rows, graph.keys), expected, expected["logits"], cut)) > TOLERANCE:
        raise ConversionError(f"its translation differs from TensorFlow by {gap:.2g} on typical rows")
    graph(rows.clear(), graph.keys)  # a file may have no rows, and some operators refuse that


@contextmanager
def _functions_inlined() -> Iterator[None]:
    """While this lasts, a tf.function that a model_fn calls is traced as part of its caller."""
    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(before)


@contextmanager
def _as_conversion_errors() -> Iterator[None]:
    """A model_fn may hold anything, and ONNX Runtime's errors share no base class. None may cost a trained model."""
    try:
        yield
    except ConversionError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:300].rstrip(".")
        raise ConversionError(f"its translation fails with {type(error).__name__}: {cause}") from error


def largest_gap(
    found: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray], logits: np.ndarray, cut: float = 0.0
) -> float:
    """Absolute for outputs up to 1 and relative above, as float32 has seven digits. Another class is infinitely far."""
    gaps = []
    for key, array in expected.items():
        if found[key].shape != array.shape or found[key].dtype != array.dtype:
            return np.inf
        if array.dtype.kind == "f":
            # An output near zero is a sum of terms as large as the others, and has their rounding errors.
            usual = max(1.0, _mean_size(array), _mean_size(logits) if key.endswith("_logits") else 0.0)
            if key in BOUNDS and "upper" in expected:
                usual = _BOUND_GAIN * max(usual, _mean_size(expected["upper"]))
            gaps.append(_gap(found[key], array, usual))
        elif not _is_tie(logits[(found[key] != array).any(axis=tuple(range(1, array.ndim)))], cut).all():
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


def _is_tie(logits: np.ndarray, cut: float) -> np.ndarray:
    """Whether rounding may decide each row's class: two of its logits are as good as equal, or one is at the cut."""
    ordered = np.sort(np.pad(logits, [(0, 0), (0, 1)], constant_values=cut), axis=1)
    return (np.diff(ordered, axis=1) <= TOLERANCE * np.maximum(1, np.abs(ordered[:, 1:]))).any(axis=1)
