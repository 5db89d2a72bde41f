"""What a run has done so far."""

import math
from collections.abc import Mapping

from pydantic import BaseModel

from widedeep.tasks import higher_is_better
from widedeep.tasks.metrics import format_metric


class Validation(BaseModel, ser_json_inf_nan="constants"):
    step: int
    epoch: float
    training_loss: float | None  # of an average batch since the last validation
    metrics: dict[str, float]  # empty without a validation split


class History(BaseModel, ser_json_inf_nan="constants"):
    metric: str
    validations: list[Validation] = []
    best_index: int | None = None
    rate_factor: float = 1.0

    @property
    def step(self) -> int:
        return self.validations[-1].step if self.validations else 0

    @property
    def best(self) -> Validation:
        """The validation whose weights the model has."""
        assert self.best_index is not None
        return self.validations[self.best_index]

    @property
    def since_best(self) -> int:
        return 0 if self.best_index is None else len(self.validations) - 1 - self.best_index

    def describe_best(self) -> str:
        if not self.validations or not self.best.metrics:
            return ""
        score = format_metric(self.best.metrics[self.metric])
        return f"Kept: epoch {self.best.epoch:.3g}, validation {self.metric} {score}."

    def learning_curve(self) -> dict[str, list[float | None]]:
        return {
            "epoch": [item.epoch for item in self.validations],
            "training_loss": [item.training_loss for item in self.validations],
            "validation_loss": [item.metrics.get("loss") for item in self.validations],
            "validation_metric": [item.metrics.get(self.metric) for item in self.validations],
        }

    def add(self, validation: Validation, *, keep_last: bool) -> None:
        self.validations.append(validation)
        if keep_last or self.best_index is None or is_better(validation.metrics, self.best.metrics, self.metric):
            self.best_index = len(self.validations) - 1


def is_better(metrics: Mapping[str, float], earlier: Mapping[str, float], metric: str) -> bool:
    score, best = metrics[metric], earlier[metric]
    # As when both rank every row right, and only one has learned the probabilities.
    if score == best or math.isnan(score):
        loss = metrics["average_loss"]  # where even that is undefined, nothing speaks against more training
        return math.isnan(loss) or loss < earlier["average_loss"]
    return score > best if higher_is_better(metric) else score < best
