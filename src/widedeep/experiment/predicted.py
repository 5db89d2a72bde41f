"""How a newly trained model's predictions are distributed, which its folder keeps for `widedeep monitor`."""

import numpy as np
import tensorflow as tf

from widedeep.columns.distributions import prediction_histograms
from widedeep.columns.encoded import EncodedData
from widedeep.columns.layout import build_layout
from widedeep.columns.statistics import Statistics
from widedeep.model.assembly import Assembly
from widedeep.model.spec import Mode
from widedeep.training.input_fn import Chunk

_BLOCKS = 128  # from all over the split, as it may be sorted
_MAX_ROWS, _MIN_ROWS = 4096, 256
_MAX_LOGITS = 1 << 22


def with_predictions(assembly: Assembly, data: EncodedData) -> Statistics:
    """The assembly's statistics, with histograms of its predictions for a sample of the validation rows."""
    config, task = assembly.config, assembly.head.task
    if task.is_listwise:  # its scores depend on which candidates a caller asks about
        return assembly.statistics
    split = "validation" if data.rows["validation"] else "train"
    if split == "train" and config.data.keep_negatives < 1:  # thinned rows are unlike those that will come
        return assembly.statistics
    table = data.read(split, _spread(data.blocks(split), _BLOCKS))
    table = table.take(_spread(table.num_rows, int(np.clip(_MAX_LOGITS // len(task.outputs), _MIN_ROWS, _MAX_ROWS))))
    layout = build_layout(config, data.statistics, config.features.columns)
    chunk = tf.nest.map_structure(tf.convert_to_tensor, Chunk.of(table, layout))
    features, _ = chunk.batch(layout, tf.constant(0), tf.constant(table.num_rows))
    logits = assembly(features, None, Mode.PREDICT).predictions["logits"].numpy().astype(np.float64)
    histograms = prediction_histograms(task.expectations(logits), task.outputs)
    return assembly.statistics.model_copy(
        update={"prediction_histograms": histograms, "validation_rows": data.rows["validation"]}
    )


def _spread(count: int, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(count)[:most])
