"""Canonical labels as the numbers that losses and metrics read."""

import numpy as np
import polars as pl

from widedeep.config.data import DataConfig


def encode_labels(frame: pl.DataFrame, data: DataConfig, classes: list[str]) -> np.ndarray:
    """float64 [rows, label width]: a class's position, a 0 or 1 for each class, or the numbers themselves."""
    labels = frame[data.label]
    if data.task == "multilabel":
        return np.stack([labels.list.contains(name).to_numpy() for name in classes], axis=1).astype(np.float64)
    if classes:
        labels = labels.replace_strict(classes, list(range(len(classes))), return_dtype=pl.Float64)
    elif data.label_dimension > 1:
        labels = labels.list.to_array(data.label_dimension)
    return labels.to_numpy().reshape(frame.height, data.label_dimension)


def row_weights(frame: pl.DataFrame, data: DataConfig) -> np.ndarray:
    return frame[data.weight].cast(pl.Float64).to_numpy() if data.weight else np.ones(frame.height)
