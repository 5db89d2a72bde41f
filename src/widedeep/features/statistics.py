"""What is learned from the training split, as opposed to what is configured."""

import math
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from widedeep.core.columns.base import ColumnStatistics
from widedeep.core.files import write_text
from widedeep.core.tasks.decision import Decision
from widedeep.core.tasks.labels import LabelStatistics
from widedeep.features.distributions import Histogram
from widedeep.features.fallbacks import Fallbacks
from widedeep.features.row_filter import RowFilter


class Statistics(BaseModel, frozen=True):
    rows: int
    columns: dict[str, ColumnStatistics]
    label: LabelStatistics
    missing_shares: dict[str, float] = {}  # by raw input
    typical_values: dict[str, list[Any]] = {}  # by raw input, equally many: what explanations compare a row with
    hashed_values: dict[str, list[Any]] = {}  # of the raw inputs that are hashed, if they have few
    short_hashes: dict[str, list[int]] = {}  # what a model folder holds in their place
    input_histograms: dict[str, Histogram] = {}  # by raw input
    trained_rows: RowFilter | None = None
    learned_until: float = (
        -math.inf
    )  # where labels tell of a later period: the end of the last one that it learned from
    # Added once the model is trained:
    prediction_histograms: dict[str, Histogram] = {}  # by output
    validation_rows: int = 0
    fallbacks: Fallbacks | None = None
    member_weights: dict[str, float] = {}  # by kind of member; empty for networks alone
    decision: Decision | None = None

    def save(self, path: Path) -> None:
        write_text(path, self.model_dump_json(exclude_defaults=True) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Statistics":
        return cls.model_validate_json(path.read_bytes())
