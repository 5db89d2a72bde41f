"""What `monitor` found, as `--json` prints it and MLflow keeps it. A figure that is unknown or undefined is null."""

from datetime import date
from typing import Any, Literal

from pydantic import BaseModel, Field

from widedeep.evaluation.segments.report import SegmentReport

Rule = Literal["distance", "missing", "unseen", "prediction_distance", "metric", "promise", "calibration"]


class Alarm(BaseModel):
    """A broken rule."""

    rule: Rule
    column: str
    detail: str
    day: date | None = None  # if only the latest day breaks it
    quote: str = Field("", exclude=True)  # the part of `detail` that quotes a cell


class Drift(BaseModel):
    """Of one input, or of the predictions for one output. A distance is Jensen-Shannon's, in base 2.

    Numbers fall into about ten ranges, and a very common one has its own. Categories are the 100 commonest and the
    rest. A list counts its items and its length, a vector each of up to 128 places, and free text its 256 commonest
    words and its length; the one that has moved most is shown. Times always move on, so only those count that lie long
    before the training rows, or 30 years after.

    Inputs are compared with about 20,000 training rows, and predictions with those for up to 4,096 held-out rows. An
    ensemble or a refit also keeps its predictions for rows that it learned from, and the nearer of the two counts.
    """

    column: str
    counted: str = "values"  # or its words, its lengths, or a vector's items at one place
    distance: float | None = None
    distance_by_chance: float | None = None  # the most that unchanged rows would show
    seasonal_distance: float = 0.0  # the most that a period of the training rows showed
    proven_distance: float = 0.0  # what the limit applies to: the part that neither chance nor a season explains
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
    segments: SegmentReport = SegmentReport()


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
    trained_share: float | None = None  # of these rows, that the model has trained on
    alarms: list[Alarm]  # the inputs' by their impact, then the predictions', then the label's
    inputs: list[InputDrift]  # those with an alarm first, and otherwise by their impact
    predictions: list[Drift]
    realised: Realised | None
    days: list[Day]
    notes: list[str]
    quotes: list[str] = Field([], exclude=True)  # the notes that quote a cell
    rules: dict[str, Any]
    run_id: str | None = None

    @property
    def subject(self) -> str:
        return f"{self.name} version {self.version}" if self.version else f"{self.name} ({self.digest[:8]})"

    def without_cells(self) -> "Report":
        """For MLflow's store, which more people can read than the data."""
        alarms = [alarm.model_copy(update={"detail": alarm.detail.replace(alarm.quote, "")}) for alarm in self.alarms]
        return self.model_copy(update={"alarms": alarms, "notes": [n for n in self.notes if n not in self.quotes]})

    def conclusion(self) -> str:
        columns = ", ".join(dict.fromkeys(alarm.column for alarm in self.alarms))
        return f"Rules are broken for: {columns}." if self.alarms else "No rule is broken."
