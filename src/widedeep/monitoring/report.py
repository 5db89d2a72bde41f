"""What `monitor` found, as `--json` prints it and MLflow keeps it. A figure that is unknown or undefined is null."""

from datetime import date
from typing import Any, Literal

from pydantic import BaseModel

Rule = Literal["distance", "missing", "unseen", "prediction_distance", "metric", "calibration"]


class Alarm(BaseModel):
    """A broken rule."""

    rule: Rule
    column: str
    detail: str
    day: date | None = None  # if only the latest day breaks it


class Drift(BaseModel):
    """Of one input, or of the predictions for one output."""

    column: str
    distance: float | None = None
    distance_by_chance: float | None = None  # the most that unchanged rows would show
    proven_distance: float = 0.0  # what the limit applies to: all of it if that is beyond chance, or a part that is
    bins: list[str] = []
    shares: list[float] = []
    trained_shares: list[float] = []


class InputDrift(Drift):
    missing: float
    trained_missing: float | None
    unseen: float | None
    trained_unseen: float | None
    importance: float  # its share of how far all inputs move the logits
    impact: float  # importance times the drift beyond chance


class Shadow(BaseModel):
    """A shadow's logged predictions beside the model's, on the labelled rows that it scored."""

    name: str
    version: str | None
    digest: str
    rows: int
    metrics: dict[str, float]
    model_metrics: dict[str, float]
    gain: float | None = None  # in the compared metric; above 0, the shadow is better
    gain_low: float | None = None  # each bound holds with 95% confidence
    gain_high: float | None = None


class Expected(BaseModel):
    """The figures that the model had before it was served."""

    source: Literal["promotion", "validation"]
    rows: int | None
    metrics: dict[str, float]


class Realised(BaseModel):
    rows: int
    metric: str
    metrics: dict[str, float]
    expected: Expected | None
    calibration: list[tuple[float, float]]  # predicted and observed means, by tenths of the predictions
    shadows: list[Shadow] = []


class Day(BaseModel):
    day: date
    rows: int
    distances: dict[str, float]  # by input
    missing: dict[str, float]
    unseen: dict[str, float]
    prediction_distance: float | None
    prediction_mean: float
    labelled_rows: int = 0
    metrics: dict[str, float] = {}


class Report(BaseModel):
    format_version: int = 1
    outcome: Literal["passed", "broken"]
    name: str
    version: str | None
    digest: str
    rows: int
    alarms: list[Alarm]  # the inputs' by their impact, then the predictions', then the label's
    inputs: list[InputDrift]  # those with an alarm first, and otherwise by their impact
    predictions: list[Drift]
    realised: Realised | None
    days: list[Day]
    notes: list[str]
    rules: dict[str, Any]
    run_id: str | None = None

    @property
    def subject(self) -> str:
        return f"{self.name} version {self.version}" if self.version else f"{self.name} ({self.digest[:8]})"

    def conclusion(self) -> str:
        columns = ", ".join(dict.fromkeys(alarm.column for alarm in self.alarms))
        return f"Rules are broken for: {columns}." if self.alarms else "No rule is broken."
