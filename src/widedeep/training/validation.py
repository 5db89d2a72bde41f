"""Scoring the validation rows and, in cross-validation, keeping each member at its own best."""

from typing import NamedTuple

import numpy as np

from widedeep.artifact.history import is_better
from widedeep.model.head import Head
from widedeep.training.input_fn import InputFn
from widedeep.training.learner import Learner, State

_FACTORS = np.arange(12, 27) / 20


class Validated(NamedTuple):
    """The validation rows and their logits. Given `folds`, a row's are those of the member that never saw it."""

    logits: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    folds: np.ndarray | None

    @classmethod
    def of(cls, learner: Learner, input_fn: InputFn) -> "Validated":
        scored = [(learner.logits(c), c.labels, c.row_weights, c.folds) for c in input_fn.validation_chunks()]
        logits, labels, weights, folds = (np.concatenate(arrays) for arrays in zip(*scored, strict=True))
        gather = learner.workers.gather
        labels = learner.assembly.head.true_labels(gather(labels))
        return cls(gather(logits), labels, gather(weights), gather(folds[:, 0]) if folds.shape[1] else None)

    def metrics(self, learner: Learner, rows: np.ndarray | slice = slice(None)) -> dict[str, float]:
        return learner.assembly.head.metrics(self.logits[rows], self.labels[rows], self.weights[rows])

    def best_factor(self, head: Head) -> float:
        """By which to multiply the network's logits for the lowest loss on these rows (temperature scaling)."""
        raw = self.logits.astype(np.float64) - head.offset
        losses = [self.weights @ head.task.losses(self.labels, head.offset + factor * raw) for factor in _FACTORS]
        return float(_FACTORS[np.argmin(losses)])


def with_best_members(learner: Learner, now: Validated, kept: Validated, best: State) -> tuple[Validated, State]:
    """The learner's state, but with each member that hasn't improved on its own fold as it is in `best`."""
    assert now.folds is not None
    config, improved = learner.assembly.config, np.ones(learner.assembly.config.members, bool)
    for member in np.unique(now.folds):
        rows = now.folds == member
        improved[member] = is_better(now.metrics(learner, rows), kept.metrics(learner, rows), config.metric)
    state = {
        name: np.where(np.repeat(improved, array.shape[-1] // len(improved)), array, best[name])
        if array.ndim
        else array
        for name, array in learner.state().items()
    }
    return now._replace(logits=np.where(improved[now.folds, None], now.logits, kept.logits)), state
