"""`widedeep export`: one ONNX file whose outputs are the prediction columns that users see.

It is written only if it predicts what the SavedModel does.
"""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import polars as pl
from onnx import helper

from widedeep.core.config.data import DataConfig
from widedeep.core.errors import WideDeepError
from widedeep.core.tasks import Task
from widedeep.serving.folder import GRAPH, ModelFolder
from widedeep.serving.onnx.builder import ConversionError, Graph, Value, declared
from widedeep.serving.onnx.interface import FORMAT_VERSION, METADATA_KEY, Interface
from widedeep.serving.onnx.model_graph import TOLERANCE, largest_gap, write_graph
from widedeep.serving.onnx.runtime import OnnxModel
from widedeep.serving.predictor import PREDICTION_KEYS, Predictor
from widedeep.serving.save import restore
from widedeep.serving.saved_model import SavedModel
from widedeep.serving.saved_model_export import Serving


class Exported(NamedTuple):
    interface: Interface
    gap: float


def write_onnx_file(folder: ModelFolder, rows: pl.DataFrame, path: Path) -> Exported:
    """`rows` are canonical. After a refusal, what is at `path` is of no use."""
    try:
        onnx.save_model(
            with_prediction_columns(
                _with_first_names(_graph_of(folder), folder.config.data), folder.task, folder.digest
            ),
            path,
            "protobuf",
        )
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
    """A folder from an earlier release is translated again. For any other without a graph, that tells why."""
    if folder.has_graph and OnnxModel(folder.path / GRAPH).interface.format_version == FORMAT_VERSION:
        return onnx.load_model(folder.path / GRAPH, load_external_data=False)
    with tempfile.TemporaryDirectory() as scratch:
        assembly, path = restore(folder), Path(scratch) / GRAPH
        write_graph(assembly, Serving(assembly), path)
        return onnx.load_model(path)


def _with_first_names(model: onnx.ModelProto, data: DataConfig) -> onnx.ModelProto:
    """A graph's input has only one name. A renamed column keeps its first, so that the file's callers still work."""
    described = next(entry for entry in model.metadata_props if entry.key == METADATA_KEY)
    interface, inputs = Interface.model_validate_json(described.value), {own.name: own for own in model.graph.input}
    for place, found in enumerate(interface.inputs):
        if (first := data.first_name(found.column)) != found.column and found.name.startswith(found.column):
            inputs[found.name].name = name = first + found.name.removeprefix(found.column)
            model.graph.node.insert(0, helper.make_node("Identity", [name], [found.name]))
            interface.inputs[place] = found.model_copy(update={"name": name})
    described.value = interface.model_dump_json(exclude_none=True)
    return model


def _gap(folder: ModelFolder, file: OnnxModel, rows: pl.DataFrame) -> float:
    reference = Predictor(folder, SavedModel(folder))
    outputs = reference.outputs(rows, ["logits", *PREDICTION_KEYS])
    expected = {column.name: _as_from_a_graph(column) for column in reference.prediction_frame(outputs)}
    return largest_gap(Predictor(folder, file).outputs(rows), expected, outputs["logits"], folder.task.cut)


def _as_from_a_graph(column: pl.Series) -> np.ndarray:
    return (column.cast(pl.Binary) if column.dtype == pl.String else column).to_numpy()


def with_prediction_columns(model: onnx.ModelProto, task: Task, digest: str) -> onnx.ModelProto:
    """Each output is a vector with its column's name, or with `predicted_` before it if an input has that name."""
    described = next(entry.value for entry in model.metadata_props if entry.key == METADATA_KEY)
    interface, graph = Interface.model_validate_json(described), Graph()
    graph.take_over(model.graph)
    dtypes = {out.name: helper.tensor_dtype_to_np_dtype(out.type.tensor_type.elem_type) for out in model.graph.output}
    outputs = {key: Value(graph, name, dtypes[name]) for key, name in interface.outputs.items()}

    inputs, names, declarations = {found.name for found in interface.inputs}, {}, []
    for column, value in zip(task.prediction_columns, _columns(task, outputs), strict=True):
        names[column] = graph.claim(f"predicted_{column}" if column in inputs else column)
        graph.name_output(value, names[column])
        declarations.append(declared(names[column], value.dtype, ["rows"]))
    interface = interface.model_copy(update={"outputs": names, "model_digest": digest})
    return graph.model(model.graph.input, declarations, {METADATA_KEY: interface.model_dump_json(exclude_none=True)})


def _columns(task: Task, outputs: Any) -> list[Value]:
    numbers: Any = task.predicted_numbers(outputs)  # which only picks one of them
    columns = []
    for target, logits in task.targets:
        places = range(len(task.outputs))[logits]
        if target.class_columns:
            ids = target.predicted_ids(outputs["logits"].gather(places, axis=1))
            columns.append(numbers.graph.value(target.classes, object).gather(ids))
        columns += [numbers.gather(place, axis=1) for place in places]
    return columns + [outputs[name].gather(0, axis=1) for name in task.bounds]
