"""One ONNX file for a model, which is written only if it predicts what the SavedModel does."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import polars as pl

from widedeep.artifact.export import Serving
from widedeep.artifact.folder import GRAPH, ModelFolder
from widedeep.artifact.graph import write_graph
from widedeep.artifact.saving import restore
from widedeep.inference.predictor import PREDICTION_KEYS, Predictor
from widedeep.inference.saved_model import SavedModel
from widedeep.onnx_graph.agreement import TOLERANCE, largest_gap
from widedeep.onnx_graph.builder import ConversionError
from widedeep.onnx_graph.interface import Interface
from widedeep.onnx_graph.prediction_columns import with_prediction_columns
from widedeep.onnx_graph.runtime import OnnxModel
from widedeep.support.errors import WideDeepError


class Exported(NamedTuple):
    interface: Interface
    gap: float


def write_onnx_file(folder: ModelFolder, rows: pl.DataFrame, path: Path) -> Exported:
    """`rows` are canonical. After a refusal, what is at `path` is of no use."""
    try:
        onnx.save_model(with_prediction_columns(_graph_of(folder), folder.task, folder.digest), path, "protobuf")
    except ConversionError as error:
        raise WideDeepError(
            f"{folder.path} can't be exported, as {error}.", fix="Serve its saved_model/, or use widedeep serve"
        ) from None
    file = OnnxModel(path)
    if (gap := _gap(folder, file, rows)) > TOLERANCE:
        raise WideDeepError(
            f"The ONNX graph of {folder.path} differs from its SavedModel by {gap:.2g}, which is over {TOLERANCE:g}.",
            fix="Nothing was written. Serve its saved_model/ instead",
        )
    return Exported(file.interface, gap)


def _graph_of(folder: ModelFolder) -> onnx.ModelProto:
    """A folder without one may be from an earlier release. If not, trying again tells why it has none."""
    if folder.has_graph:
        return onnx.load_model(folder.path / GRAPH, load_external_data=False)
    with tempfile.TemporaryDirectory() as scratch:
        assembly, path = restore(folder), Path(scratch) / GRAPH
        write_graph(assembly, Serving(assembly), path)
        return onnx.load_model(path)


def _gap(folder: ModelFolder, file: OnnxModel, rows: pl.DataFrame) -> float:
    reference = Predictor(folder, SavedModel(folder))
    outputs = reference.outputs(rows, ["logits", *PREDICTION_KEYS])
    expected = {column.name: _as_from_a_graph(column) for column in reference.prediction_frame(outputs)}
    return largest_gap(Predictor(folder, file).outputs(rows), expected, outputs["logits"])


def _as_from_a_graph(column: pl.Series) -> np.ndarray:
    return (column.cast(pl.Binary) if column.dtype == pl.String else column).to_numpy()
