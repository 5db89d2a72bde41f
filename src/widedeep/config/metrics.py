"""The metrics that training and sweeps can watch, and which way is better."""

from widedeep.support.errors import InputError, suggest

# The first of each task is its default.
WATCHABLE = {
    "binary": ("auc", "auc_precision_recall", "accuracy", "precision", "recall", "average_loss", "loss"),
    "multiclass": ("average_loss", "accuracy", "loss"),
    "multilabel": ("average_loss", "auc", "auc_precision_recall", "loss"),
    "regression": ("rmse", "mae", "average_loss", "loss"),
    "poisson": ("average_loss", "rmse", "mae", "loss"),
}


def watched_metric(task: str, metric: str | None, place: str = "training.metric") -> str:
    """`metric` if the task has it, or the task's default for None. `place` is the setting that named it."""
    if metric is None:
        return WATCHABLE[task][0]
    if metric not in WATCHABLE[task]:
        raise InputError(f"{place}: the {task} task has no metric {metric!r}. {suggest(metric, WATCHABLE[task])}")
    return metric


def higher_is_better(metric: str) -> bool:
    return metric not in ("average_loss", "loss", "rmse", "mae")
