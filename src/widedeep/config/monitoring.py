"""The `monitoring` section: the rules by which `widedeep monitor` raises an alarm."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat

from widedeep.support.settings import Section, Text, later

Limit = Annotated[float, Field(ge=0, le=1)]


class MonitoringConfig(Section):
    """A rule that is null is off, except where null stands for a default."""

    distance: Limit | None = later(0.1)  # Jensen-Shannon, of an input
    prediction_distance: Limit | None = later(0.1)
    missing: Limit | None = later(0.05)  # the change in a share
    unseen: Limit | None = later(0.01)
    ignore: list[Text] = later([])  # inputs that are listed, but break no rule
    metric: str | None = later(None)  # null is the task's usual one
    margin: NonNegativeFloat | None = later(None)  # for an error, a share of that at promotion; null suits the metric
    calibration: PositiveFloat | None = later(0.15)
    false_alarms: float = later(0.01, ge=1e-6, le=0.5)  # the chance that rows like the training rows break any rule
