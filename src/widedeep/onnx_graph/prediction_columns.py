"""From a model folder's graph, which gives Estimator's outputs, to one that gives the columns that users see."""

from typing import Any

import onnx
from onnx import helper

from widedeep.onnx_graph.builder import Graph, Value, declared
from widedeep.onnx_graph.interface import METADATA_KEY, Interface
from widedeep.tasks import Task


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
            ids = target.called(outputs["logits"].gather(places, axis=1))
            columns.append(numbers.graph.value(target.classes, object).gather(ids))
        columns += [numbers.gather(place, axis=1) for place in places]
    return columns
