"""What the tasks that predict a number share: the interval around it that `decision.coverage` asks for.

An interval's width depends on the row's inputs, so it can't be told from the logits. Where rows are scored for metrics,
the model's `lower` and `upper` therefore follow the logits as two more columns, which only these metrics read.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import numpy as np

from widedeep.core.tasks.base import BOUNDS, Metric, OfWeights, Scored, Table, Task
from widedeep.core.tasks.curves import means_by_tenth
from widedeep.core.tasks.metrics import mean_of


def _bounds(scored: Scored) -> np.ndarray:
    """[2, rows]. They are NaN for logits that came without any, as a baseline's do."""
    bounds = scored.logits[:, len(scored.task.outputs) :].T
    return bounds if len(bounds) else np.full((2, len(scored.logits)), np.nan)


def _covered(scored: Scored) -> np.ndarray:
    (lower, upper), labels = _bounds(scored), scored.labels[:, 0]
    return np.where(np.isnan(lower), np.nan, (lower <= labels) & (labels <= upper))


class IntervalCoverage(Metric):
    """The share of labels from `lower` to `upper`."""

    name, weak_side = "interval_coverage", "low"

    def of_weights(self, scored: Scored) -> OfWeights:
        return mean_of(_covered(scored))


class IntervalWidth(Metric):
    """The mean of `upper` - `lower`."""

    name = "interval_width"

    def of_weights(self, scored: Scored) -> OfWeights:
        return mean_of(np.diff(_bounds(scored), axis=0)[0])


class Number(Task):
    decisions: ClassVar[Mapping[str, tuple[Metric, ...]]] = {"coverage": (IntervalCoverage(), IntervalWidth())}

    @property
    def centre_weights(self) -> np.ndarray:
        """[outputs]: the weighted sum of a row's predictions that its interval lies around."""
        return np.ones(1)

    def own(self, logits: np.ndarray) -> np.ndarray:
        """The logits without any bounds after them."""
        return logits[:, : len(self.outputs)]

    def decided(self, labels: np.ndarray, logits: np.ndarray, weights: np.ndarray) -> Self:
        """Only a finished model has an interval."""
        return self

    def decision_notes(self, metrics: Mapping[str, float], rows: str) -> list[str]:
        if not (self.decision and self.bounds):
            return []
        notes = [
            f"lower and upper are set to cover {100 * (self.wanted.coverage or 0):g}% of the labels, "
            f"by the errors of {self.decision.interval_rows:,} held-out rows."
        ]
        if (name := IntervalCoverage.name) in metrics:
            low, high = metrics.get(f"{name}_low"), metrics.get(f"{name}_high")
            sure = "" if low is None else f" (95% interval: {low:.1%} to {high:.1%})"
            width = metrics[IntervalWidth.name]
            wide = np.format_float_positional(width, 4, fractional=False, trim="-")
            notes.append(f"They cover {metrics[name]:.1%} of the {rows} rows{sure}, with a mean width of {wide}.")
        return notes

    def evaluate(
        self, labels: np.ndarray, logits: np.ndarray, weights: np.ndarray, also: Sequence[str] = ()
    ) -> dict[str, float]:
        absent = () if logits.shape[1] > len(self.outputs) else (IntervalCoverage.name, IntervalWidth.name)
        return {name: v for name, v in super().evaluate(labels, logits, weights, also).items() if name not in absent}

    def interval_curves(self, scored: Scored, weights: np.ndarray) -> dict[str, Table]:
        """The coverage of each tenth of the rows by their width. It is level if the width follows the row."""
        if scored.logits.shape[1] != len(self.outputs) + len(BOUNDS):
            return {}
        table = means_by_tenth({"width": np.diff(_bounds(scored), axis=0)[0], "coverage": _covered(scored)}, weights)
        return {"intervals": table | {"asked": np.full(len(table["width"]), self.wanted.coverage)}}
