"""The model folder's ONNX graph, which is written only if it agrees with TensorFlow."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
import polars as pl
import tensorflow as tf

from widedeep.artifact.export import Serving
from widedeep.artifact.typical_rows import blank_row, typical_rows
from widedeep.columns.raw import raw_tensors
from widedeep.columns.statistics import Statistics
from widedeep.config.data import InputType
from widedeep.model.assembly import Assembly
from widedeep.onnx_graph.agreement import TOLERANCE, largest_gap
from widedeep.onnx_graph.builder import ConversionError
from widedeep.onnx_graph.conversion import convert
from widedeep.onnx_graph.runtime import OnnxModel
from widedeep.support.files import atomic_file

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")


def write_graph(assembly: Assembly, serving: Serving, path: Path) -> None:
    """Raises a ConversionError, and leaves no file, if the model doesn't convert."""
    function, types = serving.from_features, serving.encoder.inputs
    if any(op.type in _CALLS for op in function.graph.get_operations()):
        with _functions_inlined():
            serving = Serving(assembly)
            function = serving.from_features
    with atomic_file(path) as draft:
        with _as_conversion_errors():
            model = convert(function, assembly.config, types, serving.encoder.entries)
        onnx.save_model(model, draft, "protobuf")
        del model  # a copy of all weights
        with _as_conversion_errors():
            _check(OnnxModel(draft), function, types, assembly.statistics)


def _check(graph: OnnxModel, function: Any, types: Mapping[str, InputType], statistics: Statistics) -> None:
    rows = pl.concat([typical_rows(types, statistics), blank_row(types)])
    outputs = function(*tf.nest.flatten(raw_tensors(rows, types)))
    expected = {key: tensor.numpy() for key, tensor in outputs.items()}
    if (gap := largest_gap(graph(rows, graph.keys), expected, expected["logits"])) > TOLERANCE:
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
