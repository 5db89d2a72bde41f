"""From canonical rows to a table of the encoded data."""

import numpy as np
import polars as pl
import pyarrow as pa
import tensorflow as tf

from widedeep.columns.encoded import pack
from widedeep.columns.encoder import Encoder
from widedeep.columns.raw import raw_tensors


def encoded_table(
    encoder: Encoder, rows: pl.DataFrame, labels: np.ndarray, weight: str | None, lots: np.ndarray | None = None
) -> pa.Table:
    """`weight` names the rows' weights, if they have any."""
    with tf.device("CPU"):
        features = encoder(raw_tensors(rows, encoder.inputs))
    matrices = {"ids": features.ids.numpy(), "floats": features.floats.numpy(), "labels": labels.astype(np.float32)}
    if weight:
        matrices["weights"] = rows[weight].cast(pl.Float64).to_numpy().astype(np.float32)[:, None]
    if lots is not None:
        matrices["lots"] = lots
    return pack(matrices, [tuple(part.numpy() for part in bag) for bag in features.bags.values()])
