"""The interfaces of a task and of a metric."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from widedeep.core.config.decision import DecisionConfig
from widedeep.core.lazy import pl, tf
from widedeep.core.tasks.decision import Decision
from widedeep.core.tasks.labels import LabelStatistics
from widedeep.core.tasks.settings import TaskSettings

Table = dict[str, np.ndarray]
TINY = 1e-12
BOUNDS = ("lower", "upper")  # of an interval, as outputs of the graph and as prediction columns
OfWeights = Callable[[np.ndarray], float]


class Scored:
    """Encoded labels beside a model's logits. What several metrics need is computed once."""

    def __init__(self, task: Task, labels: np.ndarray, logits: np.ndarray) -> None:
        self.task, self.logits = task, np.asarray(logits, np.float64)
        self.labels, self.keys = np.hsplit(np.asarray(labels, np.float64), [task.label_width])
        self.kept: dict[str, Any] = {}  # for metrics of one family to share their work

    @cached_property
    def expectations(self) -> np.ndarray:
        return self.task.expectations(self.logits)

    @cached_property
    def predicted_ids(self) -> np.ndarray:
        return self.task.predicted_ids(self.logits)

    @cached_property
    def ranks(self) -> np.ndarray:
        """The rank of each logit among all distinct ones, from the highest down, flattened."""
        return np.unique(-self.logits.ravel(), return_inverse=True)[1]


class Metric(ABC):
    name: str
    higher_is_better: bool | None = None  # None for a figure that only describes
    weak_side: Literal["low", "high", "neither"] | None = None  # of a weak segment; by default, the worse one
    margin_share: float | None = None  # of the champion's score, that the gate lets a candidate lose by default

    @abstractmethod
    def of_weights(self, scored: Scored) -> OfWeights:
        """The metric as a function of the rows' weights, so that a bootstrap repeats little. NaN means undefined."""

    def named(self, name: str) -> Metric | None:
        """This metric, or one of its family such as that of another cut-off, if it has that name."""
        return self if name == self.name else None


def find_metric(metrics: Iterable[Metric], name: str) -> Metric | None:
    return next(filter(None, (metric.named(name) for metric in metrics)), None)


class Objective(NamedTuple):
    """A standard loss on one column of targets, by which a model of another kind learns some of a task's logits."""

    loss: Literal["logistic", "softmax", "squared_error", "poisson", "quantile"]  # softmax gives all the logits
    targets: np.ndarray  # [rows]
    level: float | None = None  # of a quantile


class Task(ABC):
    """What a model predicts, and how that is trained, scored and shown.

    Every model gives each row some unbounded numbers, its logits. The task says what they mean. For the binary task:

        label        y in {0, 1}                                `encode`
        prediction   p = sigmoid(logit)                         `expectations`, `predictions`
        loss         -y log(p) - (1 - y) log(1 - p)             `losses`, `training_losses`

    Where two methods are named, the first is in NumPy, for reports, and the second in TensorFlow, for the graph.
    The contract suite checks that they agree. The shapes are the same in all methods:

        labels       [rows, label_width]    a class is given by its position in `classes`
        logits       [rows, len(outputs)]
        weights      [rows]

    `classes` is empty for a label that is a number, and until the data has been read.
    """

    metrics: tuple[Metric, ...] = ()  # in the order of a report; the first is the default
    baseline_metric: ClassVar[str] = "average_loss"  # by which a model is compared with a constant
    settings: ClassVar[frozenset[str]]  # those that it reads, of the settings that only some tasks read
    decisions: ClassVar[Mapping[str, tuple[Metric, ...]]] = {}  # the keys of `decision` that it takes; their metrics
    has_classes: ClassVar[bool] = False
    has_positive_class: ClassVar[bool] = False  # two classes share one logit, which is that of the second
    has_unit: ClassVar[bool] = False  # the logits are in the label's own unit
    has_order: ClassVar[bool] = True  # each prediction rises with its own logit, and falls with no other
    key_width: ClassVar[int] = 0  # columns after the encoded labels, by which metrics put rows into groups
    why_undefined: ClassVar[str] = "those with a weight hold one class or none"  # when a metric is NaN
    is_robust: ClassVar[bool] = False  # a row pulls no harder for a larger error
    lowest_label: ClassVar[float] = -np.inf

    def __init__(self, data: TaskSettings, classes: Sequence[str] = ()) -> None:
        self.data, self.classes = data, list(classes)
        self.wanted = DecisionConfig()
        self.decision: Decision | None = None  # until a model has been trained, and if none is wanted

    @classmethod
    def replaces(cls, data: TaskSettings) -> bool:
        """Whether these settings call for this task, in place of the one that they name."""
        return False

    @property
    def implied_labels(self) -> list[str]:
        """The label columns that no file holds, as every row of it is a positive."""
        return []

    @property
    def purpose(self) -> str:
        """The first sentence of the model card."""
        return f"A {self.data.task} model that predicts {self.data.label}."

    @property
    def label_is_list(self) -> bool:
        return self.data.label_dimension > 1

    @property
    def label_width(self) -> int:
        """How many columns `encode` gives."""
        return self.data.label_dimension

    @property
    def columns(self) -> list[str]:
        """Those of a split that `encode_rows` reads."""
        return [self.data.label]

    def metric(self, name: str) -> Metric | None:
        return find_metric(self.metrics, name)

    @property
    def outputs(self) -> list[str]:
        """What each logit is of."""
        return self.classes or [str(place) for place in range(self.data.label_dimension)]

    @property
    def targets(self) -> list[tuple[Task, slice]]:
        """Each label's own task, and which of the logits are its."""
        return [(self, slice(None))]

    def describe(self) -> dict[str, object]:
        """What two models must have in common, besides their classes, for their predictions to mean the same."""
        return {"task": self.data.task, "label dimension": self.data.label_dimension}

    def encode(self, labels: pl.Series) -> np.ndarray:
        """Parsed labels as float64: the position of each row's class, or the numbers themselves."""
        if self.classes:
            labels = labels.replace_strict(self.classes, list(range(len(self.classes))))
        elif self.label_is_list:
            labels = labels.list.to_array(self.data.label_dimension)
        return labels.to_numpy().astype(np.float64).reshape(len(labels), self.data.label_dimension)

    def encode_rows(self, rows: pl.DataFrame) -> np.ndarray:
        """What losses and metrics take as `labels`."""
        return self.encode(rows[self.data.label])

    # From scores to decisions.

    def deciding(self, wanted: DecisionConfig, decision: Decision | None = None) -> Self:
        """A copy with these settings and the metrics that they add, whose predictions follow `decision`."""
        task, added = copy(self), (metric for key in wanted.given for metric in self.decisions[key])
        task.wanted, task.decision = wanted, decision
        task.metrics = tuple({metric.name: metric for metric in (*self.metrics, *added)}.values())
        return task

    def fit_decision(self, labels: np.ndarray, logits: np.ndarray, weights: np.ndarray, known: int = 0) -> Decision:
        """What meets `wanted`, from held-out rows that aren't the test's. The last `known` are of known groups."""
        return Decision()

    def refit_decision(self, decision: Decision, logits: np.ndarray, weights: np.ndarray) -> Decision:
        """For a refit, given its logits of the rows that `decision` was fitted on. It has learned their labels."""
        return decision

    def decision_notes(self, metrics: Mapping[str, float], rows: str) -> list[str]:
        """Sentences on what was decided, and on what that gives by these metrics. `rows` names their split."""
        return []

    def decided(self, labels: np.ndarray, logits: np.ndarray, weights: np.ndarray) -> Self:
        """The task to score validation rows with. An unfinished model gets the decision that they would give it."""
        if self.decision or not self.wanted.given:
            return self
        return self.deciding(self.wanted, self.fit_decision(labels, logits, weights))

    @property
    def cut(self) -> float:
        """The logit above which a row's class is the positive one."""
        return self.decision.cut if self.decision else 0.0

    @property
    def bounds(self) -> tuple[str, ...]:
        """The last of `prediction_columns`, if the model has an interval."""
        return BOUNDS if self.decision and self.decision.interval_rows else ()

    # In TensorFlow. The network learns `raw` logits, and the model reports offset + scale * raw.

    def scaling(self, label: LabelStatistics) -> tuple[np.ndarray, np.ndarray]:
        """The offset and the scale that suit the label, for `model.scale_label`."""
        return np.zeros(1), np.ones(1)

    def sampling_offset(self, class_weights: np.ndarray | None) -> np.ndarray:
        """The offset that undoes the bias which class weights and thinned rows leave in the raw logits."""
        return np.zeros(1)

    @abstractmethod
    def training_losses(self, raw: tf.Tensor, labels: tf.Tensor, offset: np.ndarray, scale: np.ndarray) -> tf.Tensor:
        """The unweighted losses, [rows, losses a row]."""

    @abstractmethod
    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        """The SavedModel's outputs, under Estimator's keys."""

    # In NumPy.

    @abstractmethod
    def expectations(self, logits: np.ndarray) -> np.ndarray:
        """The link function: from logits to probabilities, rates or the numbers themselves."""

    @abstractmethod
    def losses(self, labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """The loss of each row, averaged over its outputs."""

    @abstractmethod
    def constant_logits(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[outputs]: of all predictions that are the same for every row, the one with the lowest loss."""

    @abstractmethod
    def curvatures(self, logits: np.ndarray) -> np.ndarray:
        """The loss's second derivative by each logit: the label's variance or, with a unit, that for errors of 1."""

    @abstractmethod
    def curves(self, scored: Scored, weights: np.ndarray) -> dict[str, Table]:
        """The tables behind a report's plots."""

    def objectives(self, labels: np.ndarray) -> list[Objective]:
        """The task as standard losses, in the order of its logits. Without any, `widedeep baseline` refuses it."""
        return []

    def truths(self, labels: np.ndarray) -> np.ndarray:
        """The labels on the scale of `expectations`."""
        return labels

    def residuals(self, labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """The direction in which each logit should move. They average to zero for a calibrated model."""
        return self.truths(labels) - self.expectations(logits)

    def predicted_ids(self, logits: np.ndarray) -> np.ndarray:
        """The position of each row's predicted class. It is also given an ONNX graph's `Value`, for export."""
        return logits.argmax(axis=1)

    @property
    def why_no_ranking(self) -> str:
        """Empty if `ranking_scores` can order a user's items."""
        if len(self.outputs) == 1:
            return ""
        return (
            f"The {self.data.task} task predicts several numbers for {self.data.label!r}, so no one score ranks items. "
            "Use the regression task for grades, or the binary task with the wanted class as data.positive."
        )

    def ranking_scores(self, logits: np.ndarray) -> np.ndarray:
        """[rows]: higher for an item that should be recommended sooner."""
        return self.expectations(logits)[:, 0]

    def evaluate(
        self, labels: np.ndarray, logits: np.ndarray, weights: np.ndarray, also: Sequence[str] = ()
    ) -> dict[str, float]:
        """Every metric of the task, and `also` those of other cut-offs. One that is undefined on these rows is NaN."""
        scored, weights = Scored(self, labels, logits), np.asarray(weights, np.float64)
        metrics = {metric.name: metric for metric in (*self.metrics, *filter(None, map(self.metric, also)))}
        return {name: metric.of_weights(scored)(weights) for name, metric in metrics.items()}

    def pointwise(
        self, labels: np.ndarray, logits: np.ndarray
    ) -> list[tuple[Task, np.ndarray, np.ndarray, np.ndarray]]:
        """Each part that predicts a row's own label, and so can be calibrated: its task, rows, labels and logits."""
        return [(self, np.arange(len(labels)), labels[:, : self.label_width], logits)]

    # What users see.

    @property
    def prediction_columns(self) -> list[str]:
        own = ["prediction"] if len(self.outputs) == 1 else [f"prediction_{name}" for name in self.outputs]
        return [*own, *self.bounds]

    @property
    def class_columns(self) -> list[str]:
        """Those of `prediction_columns` that hold text."""
        return [name for name in self.prediction_columns if name == "class"]

    def predicted(self, outputs: Mapping[str, np.ndarray]) -> list[np.ndarray | list[str]]:
        """The values of each of `prediction_columns`, from the SavedModel's outputs."""
        classes = [[self.classes[i] for i in outputs["class_ids"][:, 0].tolist()]] if "class_ids" in outputs else []
        return [*classes, *self.predicted_numbers(outputs).T, *(outputs[name][:, 0] for name in self.bounds)]

    def predicted_numbers(self, outputs: Mapping[str, np.ndarray]) -> np.ndarray:
        """[rows, outputs]: of the SavedModel's outputs, the numbers for `prediction_columns`."""
        return outputs["probabilities" if self.classes else "predictions"]
