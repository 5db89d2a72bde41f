"""What a model can be asked to predict, and how it is scored. Importing this package loads NumPy only."""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from pkgutil import resolve_name

from widedeep.core.errors import InputError, suggest
from widedeep.core.tasks.base import Metric, Task, find_metric
from widedeep.core.tasks.binary import Binary
from widedeep.core.tasks.multiclass import MultiClass
from widedeep.core.tasks.multilabel import MultiLabel
from widedeep.core.tasks.poisson import Poisson
from widedeep.core.tasks.quantile import Quantile
from widedeep.core.tasks.regression import Regression
from widedeep.core.tasks.settings import TaskSettings

__all__ = [
    "TASKS",
    "Task",
    "all_tasks",
    "comparable",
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
# TASKS are those that one label can have. These others are loaded by name, as some lie in a higher package.
FURTHER_TASKS = {
    "several": "widedeep.core.tasks.several:Several",
    "ranking": "widedeep.recommend.ranking:Ranking",
    "clicks": "widedeep.recommend.clicks:Clicks",
}


@cache
def all_tasks() -> dict[str, type[Task]]:
    return TASKS | {name: resolve_name(place) for name, place in FURTHER_TASKS.items()}


def make_task(data: TaskSettings, classes: Sequence[str] = ()) -> Task:
    tasks = all_tasks()
    return next((task for task in tasks.values() if task.replaces(data)), tasks[data.task])(data, classes)


@cache
def comparable() -> dict[str, Metric]:
    """The metrics of all tasks by which one model is better than another."""
    metrics = (metric for task in all_tasks().values() for metric in chain(task.metrics, *task.decisions.values()))
    return {metric.name: metric for metric in metrics if metric.higher_is_better is not None}


def comparable_metrics(task: Task) -> list[str]:
    """The reported metrics by which one model is better than another. The first is the task's default."""
    return [metric.name for metric in task.metrics if metric.higher_is_better is not None]


def comparable_metric(task: Task, name: str | None, place: str) -> str:
    """`name` if models can be compared by it, or the task's default for None. `place` is the setting that named it."""
    if name is not None and not (task.metric(name) and metric_named(name)):
        needed = [key for key, added in task.decisions.items() if find_metric(added, name) and metric_named(name)]
        hint = f"It needs a model with decision.{needed[0]}." if needed else suggest(name, comparable_metrics(task))
        raise InputError(f"{place}: the {task.data.task} task has no metric {name!r}. {hint}")
    return name or comparable_metrics(task)[0]


def watched_metric(task: Task, name: str | None, place: str = "training.metric") -> str:
    """Training can also watch the loss."""
    return "loss" if name == "loss" else comparable_metric(task, name, place)


def metric_named(name: str) -> Metric | None:
    """A comparable metric of any task. One of several targets' is named TARGET/METRIC."""
    name = name.rpartition("/")[2]
    return find_metric(comparable().values(), name)


def higher_is_better(name: str) -> bool:
    return bool((metric := metric_named(name)) and metric.higher_is_better)
