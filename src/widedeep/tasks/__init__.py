"""What a model can be asked to predict, and how it is scored. Importing this package loads NumPy only."""

from widedeep.support.errors import InputError, suggest
from widedeep.tasks.base import Task
from widedeep.tasks.binary import Binary
from widedeep.tasks.multiclass import MultiClass
from widedeep.tasks.multilabel import MultiLabel
from widedeep.tasks.poisson import Poisson
from widedeep.tasks.quantile import Quantile
from widedeep.tasks.regression import Regression

__all__ = ["TASKS", "Task", "comparable_metrics", "higher_is_better", "watched_metric"]

TASKS: dict[str, type[Task]] = {
    "binary": Binary,
    "multiclass": MultiClass,
    "regression": Regression,
    "multilabel": MultiLabel,
    "poisson": Poisson,
    "quantile": Quantile,
}
_METRICS = {metric.name: metric for task in TASKS.values() for metric in task.metrics}


def comparable_metrics(task: str) -> list[str]:
    """The metrics by which one model is better than another. The first is the task's default."""
    return [metric.name for metric in TASKS[task].metrics if metric.higher_is_better is not None]


def watched_metric(task: str, metric: str | None, place: str = "training.metric") -> str:
    """`metric` if training can watch it, or the task's default for None. `place` is the setting that named it."""
    known = [*comparable_metrics(task), "loss"]
    if metric is not None and metric not in known:
        raise InputError(f"{place}: the {task} task has no metric {metric!r}. {suggest(metric, known)}")
    return metric or known[0]


def higher_is_better(metric: str) -> bool:
    return metric != "loss" and bool(_METRICS[metric].higher_is_better)
