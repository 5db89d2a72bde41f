"""What a model can be asked to predict, and how it is scored. Importing this package loads NumPy only."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from widedeep.support.errors import InputError, suggest
from widedeep.tasks.base import Task
from widedeep.tasks.binary import Binary
from widedeep.tasks.clicks import Clicks
from widedeep.tasks.metrics import Metric
from widedeep.tasks.multiclass import MultiClass
from widedeep.tasks.multilabel import MultiLabel
from widedeep.tasks.per_user import metric_at, user_metrics
from widedeep.tasks.poisson import Poisson
from widedeep.tasks.quantile import Quantile
from widedeep.tasks.ranking import Ranking
from widedeep.tasks.regression import Regression
from widedeep.tasks.several import Several

if TYPE_CHECKING:
    from widedeep.config.data import DataConfig

__all__ = [
    "ALL_TASKS",
    "COMPARABLE",
    "TASKS",
    "Task",
    "comparable_metric",
    "comparable_metrics",
    "higher_is_better",
    "make_task",
    "metric_named",
    "watched_metric",
]

TASKS: dict[str, type[Task]] = {
    "binary": Binary,
    "multiclass": MultiClass,
    "regression": Regression,
    "multilabel": MultiLabel,
    "poisson": Poisson,
    "quantile": Quantile,
}
# TASKS are those of one label. Ranking has none, Several is made of the others, and Clicks is binary with events.
ALL_TASKS: dict[str, type[Task]] = TASKS | {"ranking": Ranking, "several": Several, "clicks": Clicks}
COMPARABLE = {
    metric.name: metric
    for metrics in (*(task.metrics for task in TASKS.values()), user_metrics([10]))
    for metric in metrics
    if metric.higher_is_better is not None
}


def make_task(data: "DataConfig", classes: Sequence[str] = ()) -> Task:
    return ALL_TASKS["clicks" if data.task == "binary" and data.events else data.task](data, classes)


def comparable_metrics(task: Task) -> list[str]:
    """The reported metrics by which one model is better than another. The first is the task's default."""
    return [metric.name for metric in task.metrics if metric.higher_is_better is not None]


def comparable_metric(task: Task, name: str | None, place: str) -> str:
    """`name` if models can be compared by it, or the task's default for None. `place` is the setting that named it."""
    if name is not None and not (task.metric(name) and metric_named(name)):
        hint = suggest(name, comparable_metrics(task))
        raise InputError(f"{place}: the {task.data.task} task has no metric {name!r}. {hint}")
    return name or comparable_metrics(task)[0]


def watched_metric(task: Task, name: str | None, place: str = "training.metric") -> str:
    """Training can also watch the loss."""
    return "loss" if name == "loss" else comparable_metric(task, name, place)


def metric_named(name: str) -> Metric | None:
    """A comparable metric of any task. One of several targets' is named TARGET/METRIC."""
    name = name.rpartition("/")[2]
    return COMPARABLE.get(name) or metric_at(name)


def higher_is_better(name: str) -> bool:
    return bool((metric := metric_named(name)) and metric.higher_is_better)
