"""One of two classes: a single logit, that of the positive class."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from widedeep.core.lazy import tf
from widedeep.core.tasks.base import Metric, Scored, Table
from widedeep.core.tasks.class_metrics import Auc, AveragePrecision
from widedeep.core.tasks.curves import action_curves, confusion
from widedeep.core.tasks.decision import Decision
from widedeep.core.tasks.logistic import Logistic, sigmoid
from widedeep.core.tasks.metrics import (
    Accuracy,
    AccuracyBaseline,
    ActedShare,
    AverageLoss,
    Cost,
    LabelMean,
    Precision,
    PredictionMean,
    Recall,
)
from widedeep.core.tasks.multiclass import class_predictions
from widedeep.core.tasks.thresholds import choose_threshold, moved_threshold


class Binary(Logistic):
    metrics: tuple[Metric, ...] = (
        *(Auc(), AveragePrecision(), Accuracy(), AccuracyBaseline(), Precision(), Recall()),
        *(AverageLoss(), LabelMean(), PredictionMean()),
    )
    settings = frozenset({"classes", "label_aliases", "class_weights", "positive", "keep_negatives"})
    decisions: ClassVar[Mapping[str, tuple[Metric, ...]]] = {
        "costs": (Cost(), ActedShare()),
        **dict.fromkeys(("min_precision", "min_recall", "top_share"), (ActedShare(),)),
    }
    has_positive_class = True

    @property
    def outputs(self) -> list[str]:
        return self.classes[1:]

    def describe(self) -> dict[str, object]:
        return super().describe() | {"positive class": self.classes[1]}

    def sampling_offset(self, class_weights: np.ndarray | None) -> np.ndarray:
        negative, positive = (1.0, 1.0) if class_weights is None else class_weights
        return np.log(self.data.keep_negatives * negative / positive)

    def fit_decision(self, labels: np.ndarray, logits: np.ndarray, weights: np.ndarray, known: int = 0) -> Decision:
        return choose_threshold(self.wanted, labels[:, 0], logits[:, 0], weights, known)

    def refit_decision(self, decision: Decision, logits: np.ndarray, weights: np.ndarray) -> Decision:
        return moved_threshold(decision, logits[:, 0], weights)

    def decision_notes(self, metrics: Mapping[str, float], rows: str) -> list[str]:
        if not self.decision:
            return []
        settings = ", ".join(f"decision.{key}" for key in self.wanted.given)
        threshold = sigmoid(np.array(self.cut))
        notes = [f"The class is {self.classes[1]!r} above a probability of {threshold:.4g}, chosen by {settings}."]
        if "recall" in metrics:
            notes.append(
                f"That acts on {metrics['acted_share']:.1%} of the {rows} rows, with a precision of "
                f"{metrics['precision']:.1%} and a recall of {metrics['recall']:.1%}."
            )
        if "cost" in metrics:
            (false_positive, false_negative), positives = self.wanted.costs.pair, metrics["label/mean"]
            notes.append(
                f"At {false_positive:g} a false positive and {false_negative:g} a false negative, a row costs "
                f"{metrics['cost']:.4g}, against {false_positive * (1 - positives):.4g} for acting on all and "
                f"{false_negative * positives:.4g} for acting on none."
            )
        return notes

    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        zeros = tf.zeros_like(logits)
        classes = class_predictions(tf.concat([zeros + self.cut, logits], axis=1), self.classes)
        probabilities = tf.nn.softmax(tf.concat([zeros, logits], axis=1))
        return {"logistic": tf.sigmoid(logits), "probabilities": probabilities, **classes}

    def predicted_ids(self, logits: np.ndarray) -> np.ndarray:
        return (logits > self.cut).astype(np.int64).reshape([-1])

    def curves(self, scored: Scored, weights: np.ndarray) -> dict[str, Table]:
        return super().curves(scored, weights) | action_curves(scored, weights) | {"confusion": confusion(scored)}

    @property
    def prediction_columns(self) -> list[str]:
        return ["class", "probability"]

    def predicted_numbers(self, outputs: Mapping[str, np.ndarray]) -> np.ndarray:
        return outputs["logistic"]
