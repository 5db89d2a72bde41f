"""Several targets in one model. Each has a task of its own, and some columns of the labels and of the logits.

A target's labels are followed by a column that says whether the row has them. Its metrics are named TARGET/METRIC.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from widedeep.core.lazy import pl, tf
from widedeep.core.tasks.base import Metric, OfWeights, Scored, Table, Task
from widedeep.core.tasks.labels import LabelStatistics
from widedeep.core.tasks.metrics import AverageLoss, WeightedMean
from widedeep.core.tasks.settings import TaskSettings


@dataclass(frozen=True)
class TargetPart:
    name: str
    task: Task
    weight: float
    labels: slice  # the column after them marks the rows that have a label
    logits: slice

    @property
    def prefix(self) -> str:
        """MLflow refuses most punctuation in a metric's name."""
        return re.sub(r"[^\w-]+", "_", self.name) + "/"

    def known(self, labels: np.ndarray) -> np.ndarray:
        return np.flatnonzero(labels[:, self.labels.stop])

    def scored(self, whole: Scored) -> tuple[np.ndarray, Scored]:
        """The rows that have this label, and them as the target's own task would see them."""
        if self.name not in whole.kept:
            rows = self.known(whole.labels)
            own = Scored(self.task, whole.labels[rows, self.labels], whole.logits[rows, self.logits])
            whole.kept[self.name] = rows, own
        return whole.kept[self.name]


class OfTarget(Metric):
    def __init__(self, part: TargetPart, metric: Metric) -> None:
        self._part, self._metric = part, metric
        self.name, self.higher_is_better = part.prefix + metric.name, metric.higher_is_better
        self.weak_side = metric.weak_side

    def of_weights(self, scored: Scored) -> OfWeights:
        rows, own = self._part.scored(scored)
        if not len(rows):
            return lambda _: np.nan
        of_weights = self._metric.of_weights(own)
        if isinstance(of_weights, WeightedMean):
            values, counted = np.zeros((2, len(scored.labels)))
            values[rows], counted[rows] = of_weights.values, of_weights.counted
            return WeightedMean(values, counted, of_weights.of_nothing)
        return lambda weights: of_weights(weights[rows])


class Several(Task):
    settings = frozenset()

    def __init__(self, data: TaskSettings, classes: Sequence[str] = ()) -> None:
        super().__init__(data)
        self.parts: list[TargetPart] = []
        labels = logits = 0
        for name, (task, weight) in data.target_tasks().items():
            ends = labels + task.label_width + task.key_width, logits + len(task.outputs)
            self.parts.append(TargetPart(name, task, weight, slice(labels, ends[0]), slice(logits, ends[1])))
            labels, logits = ends[0] + 1, ends[1]
        self.metrics = (AverageLoss(), *(OfTarget(p, metric) for p in self.parts for metric in p.task.metrics))

    @property
    def label_width(self) -> int:
        return self.parts[-1].labels.stop + 1

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in part.task.columns))

    @property
    def outputs(self) -> list[str]:
        return [part.prefix + name for part in self.parts for name in part.task.outputs]

    @property
    def targets(self) -> list[tuple[Task, slice]]:
        return [(part.task, part.logits) for part in self.parts]

    def metric(self, name: str) -> Metric | None:
        for part in self.parts:
            if name.startswith(part.prefix) and (metric := part.task.metric(name.removeprefix(part.prefix))):
                return OfTarget(part, metric)
        return super().metric(name)

    def describe(self) -> dict[str, object]:
        return {
            "task": self.data.task,
            "list of targets": [[p.name, p.task.data.task, *p.task.classes] for p in self.parts],
        }

    def encode_rows(self, rows: pl.DataFrame) -> np.ndarray:
        encoded = np.zeros((rows.height, self.label_width))
        for part in self.parts:
            if (known := rows[part.name].is_not_null().to_numpy()).any():
                encoded[known, part.labels] = part.task.encode_rows(rows.select(part.task.columns).filter(known))
            encoded[:, part.labels.stop] = known
        return encoded

    def scaling(self, label: LabelStatistics) -> tuple[np.ndarray, np.ndarray]:
        """`label` has a mean and a deviation for each target."""
        terms = np.zeros((2, len(self.outputs)))
        for part, mean, deviation in zip(self.parts, label.mean, label.deviation, strict=True):
            own = label.model_copy(update={"mean": [mean], "deviation": [deviation]})
            terms[0, part.logits], terms[1, part.logits] = part.task.scaling(own)
        return terms[0], terms[1]

    def training_losses(self, raw: tf.Tensor, labels: tf.Tensor, offset: np.ndarray, scale: np.ndarray) -> tf.Tensor:
        losses = []
        for part in self.parts:
            own = part.task.training_losses(
                raw[:, part.logits], labels[:, part.labels], offset[part.logits], scale[part.logits]
            )
            losses.append(part.weight * labels[:, part.labels.stop] * own[:, 0])
        return tf.add_n(losses)[:, None]

    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        """`predictions` has a number for each logit: a probability, a rate or the label's own."""
        numbers = [part.task.predicted_numbers(part.task.predictions(logits[:, part.logits])) for part in self.parts]
        return {"predictions": tf.concat(numbers, axis=1)}

    def expectations(self, logits: np.ndarray) -> np.ndarray:
        return np.hstack([part.task.expectations(logits[:, part.logits]) for part in self.parts])

    @property
    def why_no_ranking(self) -> str:
        why = self.parts[0].task.why_no_ranking
        return why and f"{why} Or put another of data.targets first."

    def ranking_scores(self, logits: np.ndarray) -> np.ndarray:
        """The first target's, as its labels make the histories."""
        return self.parts[0].task.ranking_scores(logits[:, self.parts[0].logits])

    def losses(self, labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """The weighted sum of the targets'. One with a unit counts as a share of a constant's, which has none."""
        total = np.zeros(len(labels))
        for part, rows, own in self._labelled(labels):
            losses = part.task.losses(own, logits[rows, part.logits])
            if part.task.has_unit:
                constant = np.tile(part.task.constant_logits(own, np.ones(len(own))), (len(own), 1))
                losses = losses / (part.task.losses(own, constant).mean() or 1.0)
            total[rows] += part.weight * losses
        return total

    def constant_logits(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        logits = np.zeros(len(self.outputs))
        for part, rows, own in self._labelled(labels):
            if weights[rows].any():
                logits[part.logits] = part.task.constant_logits(own, weights[rows])
        return logits

    def residuals(self, labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
        residuals = np.zeros_like(logits)
        for part, rows, own in self._labelled(labels):
            residuals[rows, part.logits] = part.task.residuals(own, logits[rows, part.logits])
        return residuals

    def curvatures(self, logits: np.ndarray) -> np.ndarray:
        return np.hstack([part.task.curvatures(logits[:, part.logits]) for part in self.parts])

    def pointwise(
        self, labels: np.ndarray, logits: np.ndarray
    ) -> list[tuple[Task, np.ndarray, np.ndarray, np.ndarray]]:
        return [
            (p.task, rows, own[:, : p.task.label_width], logits[rows, p.logits])
            for p, rows, own in self._labelled(labels)
        ]

    def curves(self, scored: Scored, weights: np.ndarray) -> dict[str, Table]:
        curves: dict[str, Table] = {}
        for part, rows, _ in self._labelled(scored.labels):
            curves |= {part.prefix + k: v for k, v in part.task.curves(part.scored(scored)[1], weights[rows]).items()}
        return curves

    @property
    def prediction_columns(self) -> list[str]:
        return [f"{part.name}_{name}" for part in self.parts for name in part.task.prediction_columns]

    @property
    def class_columns(self) -> list[str]:
        return [f"{part.name}_{name}" for part in self.parts for name in part.task.class_columns]

    def predicted(self, outputs: Mapping[str, np.ndarray]) -> list[np.ndarray | list[str]]:
        columns: list[np.ndarray | list[str]] = []
        for part in self.parts:
            numbers, task = outputs["predictions"][:, part.logits], part.task
            if task.class_columns:
                ids = numbers[:, 0] > 0.5 if task.has_positive_class else numbers.argmax(axis=1)
                columns.append([task.classes[place] for place in ids.tolist()])
            columns += list(numbers.T)
        return columns

    def _labelled(self, labels: np.ndarray) -> Iterator[tuple[TargetPart, np.ndarray, np.ndarray]]:
        """Each target that some rows have a label of, with those rows and labels."""
        for part in self.parts:
            if len(rows := part.known(labels)):
                yield part, rows, labels[rows, part.labels]
