"""TensorFlow's ops in ONNX's. Importing a module registers its handlers."""

from widedeep.onnx_graph.ops import arithmetic, crosses, reductions, searching, shapes, strings
from widedeep.onnx_graph.ops.table import HANDLERS, Op

__all__ = ["HANDLERS", "Op", "arithmetic", "crosses", "reductions", "searching", "shapes", "strings"]
