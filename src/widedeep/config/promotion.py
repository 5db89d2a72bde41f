"""The `promotion` section: what a version must show to become the champion."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator

from widedeep.support.errors import InputError, suggest
from widedeep.support.settings import Section, Text
from widedeep.tasks import TASKS, comparable_metrics, higher_is_better

_SCORE_MARGIN = 0.01
_ERROR_MARGIN = 0.02


class PromotionConfig(Section):
    """A rule that is null is off, except where null stands for a default."""

    beat_constant: bool = True
    floors: dict[str, float] = Field(default_factory=dict)  # the worst value that each metric may have
    metric: str | None = None  # null is the task's usual one
    margin: NonNegativeFloat | None = None  # for an error, a share of the champion's; null suits the metric
    require_gain: bool = False
    confidence: float = Field(0.95, gt=0.5, le=0.995)  # more would need more resamples than are drawn
    calibration: PositiveFloat | None = 0.15
    slices: list[Text] | None = None  # null is every input with few values
    slice_rows: int = Field(200, ge=30)
    slice_margin: NonNegativeFloat = 0.05
    latency_ms: PositiveFloat | None = 50.0
    dry_run: bool = True

    @field_validator("floors", "metric")
    @classmethod
    def _check_names(cls, given: dict[str, float] | str | None) -> dict[str, float] | str | None:
        known = dict.fromkeys(metric for task in TASKS for metric in comparable_metrics(task))
        for name in [given] if isinstance(given, str) else given or ():
            if name not in known:
                raise ValueError(f"the gate has no metric {name!r}. {suggest(name, known)}")
        return given

    def check_task(self, task: str) -> None:
        """The task is that of the version being judged, which needn't be the one in conf/."""
        known = comparable_metrics(task)
        for key, name in [("metric", self.metric), *(("floors", name) for name in self.floors)]:
            if name is not None and name not in known:
                raise InputError(f"promotion.{key}: the {task} task has no metric {name!r}. {suggest(name, known)}")

    def metric_for(self, task: str) -> str:
        return self.metric or comparable_metrics(task)[0]

    def allowed_loss(self, metric: str, champion_value: float) -> float:
        """The margin, in the metric's own unit."""
        if higher_is_better(metric):
            return _SCORE_MARGIN if self.margin is None else self.margin
        return (_ERROR_MARGIN if self.margin is None else self.margin) * abs(champion_value)
