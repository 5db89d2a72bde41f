"""The tables behind a report's plots."""

import numpy as np
import polars as pl

from widedeep.model.metrics import expectations, ranking_counts, truths
from widedeep.training.history import History

_CURVE_POINTS = 200
_CALIBRATION_BINS = 10
_RESIDUAL_POINTS = 2000


def learning_curve(history: History) -> pl.DataFrame:
    rows = [
        {"epoch": item.epoch, "training_loss": item.training_loss, "validation_loss": item.metrics.get("loss")}
        | {"validation_metric": item.metrics.get(history.metric)}
        for item in history.validations
    ]
    return pl.DataFrame(rows, schema=dict.fromkeys(rows[0], pl.Float64))


def evaluation_curves(
    task: str, classes: list[str], logits: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> dict[str, pl.DataFrame]:
    """With more than two classes, the ranking and calibration curves pool every class against the rest."""
    logits = logits.astype(np.float64)
    if not classes:
        predicted = expectations(task, logits).ravel()
        residuals = pl.DataFrame({"predicted": predicted, "residual": labels.ravel() - predicted})
        return {"residuals": residuals.gather_every(-(-len(predicted) // _RESIDUAL_POINTS))}

    actual, probabilities = truths(task, labels, len(classes)), expectations(task, logits)
    pooled = actual.ravel().astype(np.float64), probabilities.ravel(), np.repeat(weights, logits.shape[1])
    curves = {**_ranking_curves(*pooled), "calibration": _calibration(*pooled)}
    if task != "multilabel":
        called = logits.argmax(axis=1) if task == "multiclass" else (logits[:, 0] > 0).astype(np.int64)
        names = pl.Series(classes)
        pairs = pl.DataFrame({"actual": names.gather(labels[:, 0].astype(np.int64)), "predicted": names.gather(called)})
        curves["confusion"] = pairs.group_by("actual", "predicted").len("rows").sort("actual", "predicted")
    return curves


def _ranking_curves(actual: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> dict[str, pl.DataFrame]:
    true, false = ranking_counts(actual, scores, weights)
    shown = np.unique(np.linspace(0, len(true) - 1, _CURVE_POINTS).round().astype(np.int64))
    true, false = true[shown], false[shown]
    recall, called = true / (true[-1] or 1), true + false > 0
    return {
        "roc": pl.DataFrame({"false_positive_rate": false / (false[-1] or 1), "true_positive_rate": recall}),
        "precision_recall": pl.DataFrame(
            {"recall": recall[called], "precision": true[called] / (true + false)[called]}
        ),
    }


def _calibration(actual: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> pl.DataFrame:
    bins = [rows for rows in np.array_split(np.argsort(scores), _CALIBRATION_BINS) if weights[rows].sum() > 0]
    means = [[np.average(values[rows], weights=weights[rows]) for rows in bins] for values in (scores, actual)]
    return pl.DataFrame({"predicted": means[0], "observed": means[1]})
