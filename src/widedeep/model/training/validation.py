"""Scoring the validation rows and, in cross-validation, keeping each member at its own best."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from widedeep.features.encoded import EncodedData
from widedeep.features.layout import Layout
from widedeep.model.head import Head
from widedeep.model.training.history import is_better
from widedeep.model.training.input_fn import InputFn, chunks_of
from widedeep.model.training.learner import Learner, State
from widedeep.model.training.snapshot import Snapshot

_FACTORS = np.arange(12, 27) / 20


class Validated(NamedTuple):
    """The validation rows and their logits. Given `folds`, a row's are those of the member that never saw it."""

    logits: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    folds: np.ndarray | None

    @classmethod
    def of(cls, learner: Learner, input_fn: InputFn, split: str = "validation") -> "Validated":
        scored = [(learner.logits(c), c.labels, c.row_weights, c.folds) for c in input_fn.validation_chunks(split)]
        logits, labels, weights, folds = (np.concatenate(arrays) for arrays in zip(*scored, strict=True))
        gather = learner.workers.gather
        labels = learner.assembly.head.true_labels(gather(labels))
        return cls(gather(logits), labels, gather(weights), gather(folds[:, 0]) if folds.shape[1] else None)

    @classmethod
    def unscored(cls, data: EncodedData, split: str, head: Head) -> "Validated":
        """The labels and weights of a whole split, in its order."""
        chunks = [(chunk.labels, chunk.row_weights) for chunk in chunks_of(data, split, Layout())]
        labels, weights = map(np.concatenate, zip(*chunks, strict=True))
        return cls(np.zeros((len(labels), 0)), head.true_labels(labels), weights, None)

    @classmethod
    def joined(cls, splits: Iterable["Validated"]) -> "Validated":
        """One after the other, without their folds."""
        logits, labels, weights = map(np.concatenate, zip(*(rows[:3] for rows in splits), strict=True))
        return cls(logits, labels, weights, None)

    def metrics(self, head: Head, rows: np.ndarray | slice = slice(None)) -> dict[str, float]:
        return head.metrics(self.logits[rows], self.labels[rows], self.weights[rows])

    def best_factor(self, head: Head) -> float:
        """By which to multiply the network's logits for the lowest loss on these rows (temperature scaling)."""
        raw = self.logits.astype(np.float64) - head.offset
        losses = [self.weights @ head.task.losses(self.labels, head.offset + factor * raw) for factor in _FACTORS]
        return float(_FACTORS[np.argmin(losses)])


def with_best_members(learner: Learner, now: Validated, kept: Validated, best: State) -> tuple[Validated, State]:
    """The learner's state, but with each member that hasn't improved on its own fold as it is in `best`."""
    assert now.folds is not None
    config, head = learner.assembly.config, learner.assembly.head
    improved = np.ones(config.members, bool)
    for member in np.unique(now.folds):
        rows = now.folds == member
        improved[member] = is_better(now.metrics(head, rows), kept.metrics(head, rows), config.metric)

    def merged(name: str, array: np.ndarray) -> np.ndarray:
        if not array.ndim:
            return array
        return np.where(np.repeat(improved, array.shape[-1] // len(improved)), array, best[name])

    state = Snapshot((name, merged(name, array)) for name, array in learner.arrays())
    return now._replace(logits=np.where(improved[now.folds, None], now.logits, kept.logits)), state
