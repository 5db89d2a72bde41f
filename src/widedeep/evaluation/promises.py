"""Whether labelled rows bear out what a model's decision promised, such as a least precision."""

from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from widedeep.core.tasks.base import Scored
from widedeep.core.tasks.metrics import WeightedMean
from widedeep.evaluation.estimates import LabelledSample

_RESAMPLES = 200


class Promise(NamedTuple):
    """A metric that is a share of some rows, beside the bounds that were promised for it."""

    metric: str
    value: float
    margin: float  # by which chance may take the value past a bound
    least: float
    most: float

    @property
    def holds(self) -> bool:
        return self.least - self.margin <= self.value <= self.most + self.margin

    def __str__(self) -> str:
        promised = f"at least {self.least:.3g}" if self.most >= 1 else f"{self.least:.3g} to {self.most:.3g}"
        return f"{self.metric} {self.value:.3g}; {promised} is promised, and chance may explain {self.margin:.2g}"


def measure_promises(sample: LabelledSample, logits: np.ndarray, confidence: float) -> Iterator[Promise]:
    """Those that the rows say anything about. One that is kept seems broken with the chance 1 - `confidence`.

    The error is that of a binomial share at the promised bound. Rows in groups count as fewer, by a bootstrap.
    """
    task, scored = sample.task, Scored(sample.task, sample.labels, logits)
    for name, (least, most) in task.decision.promises.items() if task.decision else ():
        metric = task.metric(name)
        measure = metric and metric.of_weights(scored)
        assert isinstance(measure, WeightedMean)
        if not (counted := sample.weights * measure.counted).any():
            continue
        value, rows = measure(sample.weights), float(counted.sum() ** 2 / (counted @ counted))
        bound = least if most >= 1 or value < (least + most) / 2 else most
        if 0 < value < 1 and (spread := sample.standard_error(measure, _RESAMPLES)):
            rows = min(rows, value * (1 - value) / spread**2)
        error = (bound * (1 - bound) / rows) ** 0.5
        yield Promise(name, value, NormalDist().inv_cdf(confidence) * error + 0.5 / rows, least, most)
