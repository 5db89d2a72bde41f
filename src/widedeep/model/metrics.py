"""Metrics under Estimator's names, from logits, in NumPy. AUCs are exact, where Estimator's had 200 thresholds."""

import numpy as np

LARGEST_LOG_RATE = 80.0  # keeps a Poisson rate finite in float32


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def log_softmax(logits: np.ndarray) -> np.ndarray:
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def expectations(task: str, logits: np.ndarray) -> np.ndarray:
    """What the logits predict: probabilities, rates or the numbers themselves."""
    if task == "regression":
        return logits
    if task == "poisson":
        return np.exp(np.minimum(logits, LARGEST_LOG_RATE))
    return np.exp(log_softmax(logits)) if task == "multiclass" else sigmoid(logits)


def truths(task: str, labels: np.ndarray, outputs: int) -> np.ndarray:
    """The labels on the scale of `expectations`."""
    return (labels == np.arange(outputs)).astype(np.float64) if task == "multiclass" else labels


def example_losses(task: str, labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """The loss of each row, averaged over its outputs."""
    if task == "multiclass":
        return -np.take_along_axis(log_softmax(logits), labels.astype(np.int64), axis=1)[:, 0]
    if task == "regression":
        return np.square(logits - labels).mean(axis=1)
    if task == "poisson":
        large = np.maximum(labels, 1)
        stirling = np.where(labels > 1, large * np.log(large) - large + np.log(2 * np.pi * large) / 2, 0)
        return (expectations(task, logits) - labels * logits + stirling).mean(axis=1)
    return (np.logaddexp(0, logits) - labels * logits).mean(axis=1)


def ranking_counts(labels: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weight of true and of false positives at each distinct threshold, from the highest down, after a zero."""
    order = np.argsort(-scores)
    last_of_ties = np.append(np.diff(scores[order]) != 0, True)
    true = np.cumsum((weights * labels)[order])[last_of_ties]
    false = np.cumsum((weights * (1 - labels))[order])[last_of_ties]
    return np.append(0.0, true), np.append(0.0, false)


def _ranking_metrics(labels: np.ndarray, logits: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    true, false = ranking_counts(labels.ravel(), logits.ravel(), np.repeat(weights, labels.shape[1]))
    precision = true[1:] / np.maximum(true[1:] + false[1:], np.finfo(float).tiny)
    return {
        "auc": _ratio(np.trapezoid(true, false), true[-1] * false[-1]),
        "auc_precision_recall": _ratio(np.diff(true) @ precision, true[-1]),
    }


def _ratio(numerator: float | np.ndarray, denominator: float) -> float:
    return float(numerator / denominator) if denominator else 0.0


def compute_metrics(task: str, labels: np.ndarray, logits: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    """All but `loss`, which depends on the batch. Labels are [rows, width], logits [rows, n], weights [rows]."""
    labels, logits, weights = (np.asarray(array, np.float64) for array in (labels, logits, weights))

    def mean(values: np.ndarray) -> float:
        return _ratio(weights @ values.reshape(len(weights), -1).mean(axis=1), weights.sum())

    metrics = {"average_loss": mean(example_losses(task, labels, logits))}
    if task == "multiclass":
        return metrics | {"accuracy": mean(logits.argmax(axis=1) == labels[:, 0])}
    if task == "multilabel":
        return metrics | _ranking_metrics(labels, logits, weights)
    metrics["label/mean"] = mean(labels)
    if task == "binary":
        called = logits > 0
        return {
            **_ranking_metrics(labels, logits, weights),
            "accuracy": mean(called == labels),
            "accuracy_baseline": max(mean(labels), 1 - mean(labels)),
            "precision": _ratio(mean(called * labels), mean(called)),
            "recall": _ratio(mean(called * labels), mean(labels)),
            **metrics,
            "prediction/mean": mean(sigmoid(logits)),
        }
    predictions = expectations(task, logits)
    errors = predictions - labels
    return {
        "rmse": mean(errors**2) ** 0.5,
        "mae": mean(np.abs(errors)),
        **metrics,
        "prediction/mean": mean(predictions),
    }


def batch_loss(average_loss: float, weights: np.ndarray, outputs: int, reduction: str, batch_size: int) -> float:
    """Estimator's `loss`: that of an average batch. `outputs` is the number of losses that a row has."""
    total = average_loss * float(weights.sum(dtype=np.float64))
    return total / len(weights) if reduction == "mean" else total * outputs / -(-len(weights) // batch_size)
