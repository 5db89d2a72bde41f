"""The prediction columns that users see."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from widedeep.config.data import DataConfig


def prediction_columns(data: DataConfig, classes: list[str]) -> list[str]:
    if data.task == "binary":
        return ["class", "probability"]
    if classes:
        return ["class"] * (data.task == "multiclass") + [f"probability_{name}" for name in classes]
    return ["prediction"] if data.label_dimension == 1 else [f"prediction_{i}" for i in range(data.label_dimension)]


def prediction_frame(data: DataConfig, classes: list[str], outputs: Mapping[str, np.ndarray]) -> pl.DataFrame:
    """One row for each row of the SavedModel's outputs."""
    numbers = outputs["logistic" if data.task == "binary" else "probabilities" if classes else "predictions"]
    columns = [pl.Series(column) for column in numbers.T]
    if "class_ids" in outputs:
        columns.insert(0, pl.Series([classes[i] for i in outputs["class_ids"][:, 0].tolist()], dtype=pl.String))
    return pl.DataFrame(dict(zip(prediction_columns(data, classes), columns, strict=True)))


def output_names(data: DataConfig, classes: list[str]) -> list[str]:
    """What each logit is of: the positive class, a class, or a place in a numeric label."""
    if data.task == "binary":
        return classes[1:]
    return classes or [str(place) for place in range(data.label_dimension)]
