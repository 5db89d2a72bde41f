"""Scoring canonical rows with a folder's SavedModel."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import polars as pl
import tensorflow as tf

from widedeep.features.checks import check_lists
from widedeep.features.raw import raw_tensors
from widedeep.features.targets import encode_labels, row_weights
from widedeep.model.heads import build_head
from widedeep.scoring.folder import ModelFolder
from widedeep.scoring.predictions import prediction_frame
from widedeep.scoring.signatures import signature_names
from widedeep.support.errors import InputError

_BATCH_ROWS = 8192
Locate = Callable[[int], str]


def _row_number(index: int) -> str:
    return f"row {index + 1}"


class Scored(NamedTuple):
    logits: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


class Scorer:
    def __init__(self, folder: ModelFolder) -> None:
        if not folder.is_exported:
            raise InputError(f"{folder.path} holds a trial's weights, with no SavedModel. Register its run first.")
        self.folder, self.config = folder, folder.config
        self.inputs = self.config.inputs()
        self.classes = folder.statistics.label.classes
        self._names = signature_names(self.inputs)
        self._saved_model = tf.saved_model.load(str(folder.path / "saved_model"))
        self._signature = self._saved_model.signatures["serving_default"]

    def outputs(
        self, frame: pl.DataFrame, keys: Iterable[str] | None = None, locate: Locate = _row_number
    ) -> dict[str, np.ndarray]:
        """The SavedModel's outputs: Estimator's keys, and PART_logits for each part. By default, all of them."""
        check_lists(frame, self.config, self.config.used_columns, locate)
        wanted = [key for key in self._signature.structured_outputs if keys is None or key in keys]
        batches = [self._call(frame.slice(start, _BATCH_ROWS)) for start in range(0, frame.height or 1, _BATCH_ROWS)]
        return {key: np.concatenate([batch[key].numpy() for batch in batches]) for key in wanted}

    def predict(self, frame: pl.DataFrame, locate: Locate = _row_number) -> pl.DataFrame:
        outputs = self.outputs(frame, ("predictions", "probabilities", "logistic", "class_ids"), locate)
        return prediction_frame(self.config.data, self.classes, outputs)

    def score(self, batches: Iterable[pl.DataFrame]) -> Scored:
        """The logits of labelled rows, beside their labels and weights."""
        data = self.config.data
        pieces = [
            (
                self.outputs(batch, ["logits"])["logits"],
                encode_labels(batch, data, self.classes),
                row_weights(batch, data),
            )
            for batch in batches
        ]
        if not sum(len(weights) for _, _, weights in pieces):
            raise InputError("There are no rows to evaluate.")
        return Scored(*(np.concatenate(arrays) for arrays in zip(*pieces, strict=True)))

    def metrics(self, scored: Scored) -> dict[str, float]:
        return build_head(self.config, self.folder.statistics.label).metrics(*scored)

    def _call(self, frame: pl.DataFrame) -> dict[str, tf.Tensor]:
        arguments = {
            signature_name: tensor
            for name, raw in raw_tensors(frame, self.inputs).items()
            for signature_name, tensor in zip(self._names[name], tf.nest.flatten(raw), strict=True)
        }
        return self._signature(**arguments)
