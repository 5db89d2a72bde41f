"""What is learned from the training split, as opposed to what is configured."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from widedeep.column_kinds.base import ColumnStatistics
from widedeep.columns.distributions import Histogram
from widedeep.support.files import write_text


class LabelStatistics(BaseModel, frozen=True):
    classes: list[str] = []
    class_shares: list[float] = []
    # Taken off a label whose size would leave float32 no digits for its spread. `mean` and encoded labels are the rest.
    origin: list[float] = []
    mean: list[float] = []
    deviation: list[float] = []
    confidence: float = 1.0  # what `training.calibrate` found to multiply the logits of classes by


class Statistics(BaseModel, frozen=True):
    rows: int
    columns: dict[str, ColumnStatistics]
    label: LabelStatistics
    missing_shares: dict[str, float] = {}  # by raw input
    typical_values: dict[str, list[Any]] = {}  # by raw input, equally many: what explanations compare a row with
    hashed_values: dict[str, list[Any]] = {}  # of the raw inputs that are hashed, if they have few
    input_histograms: dict[str, Histogram] = {}  # by raw input
    # Added once the model is trained:
    prediction_histograms: dict[str, Histogram] = {}  # by output
    validation_rows: int = 0

    def save(self, path: Path) -> None:
        write_text(path, self.model_dump_json(exclude_defaults=True) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Statistics":
        return cls.model_validate_json(path.read_bytes())
