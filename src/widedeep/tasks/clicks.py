"""The binary task on a log of events, such as impressions and their clicks. It has metrics per user too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from widedeep.tasks.base import Objective
from widedeep.tasks.binary import Binary
from widedeep.tasks.metrics import Metric
from widedeep.tasks.per_user import metric_at, user_columns, user_metrics

if TYPE_CHECKING:
    import polars as pl
    import tensorflow as tf

    from widedeep.config.data import DataConfig


class Clicks(Binary):
    is_per_user = True

    def __init__(self, data: DataConfig, classes: Sequence[str] = ()) -> None:
        super().__init__(data, classes)
        assert data.events
        self._user, self.metrics = data.events.user, (*Binary.metrics, *user_metrics(data.events.cutoffs))

    @property
    def columns(self) -> list[str]:
        return [self.data.label, self._user]

    def metric(self, name: str) -> Metric | None:
        return super().metric(name) or metric_at(name)

    def encode_rows(self, rows: pl.DataFrame) -> np.ndarray:
        return np.hstack([super().encode_rows(rows), user_columns(rows[self._user])])

    def training_losses(self, raw: tf.Tensor, labels: tf.Tensor, offset: np.ndarray, scale: np.ndarray) -> tf.Tensor:
        return super().training_losses(raw, labels[:, :1], offset, scale)

    def losses(self, labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return super().losses(labels[:, :1], logits)

    def constant_logits(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return super().constant_logits(labels[:, :1], weights)

    def objectives(self, labels: np.ndarray) -> list[Objective]:
        return super().objectives(labels[:, :1])

    def truths(self, labels: np.ndarray) -> np.ndarray:
        return labels[:, :1]
