"""What is learned from the training split, as opposed to what is configured."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from widedeep.support.files import write_text


class _Learned(BaseModel):
    model_config = ConfigDict(frozen=True)


class ColumnStatistics(_Learned):
    """Each kind of column fills in the fields that it needs."""

    mean: float = 0.0
    deviation: float = 1.0
    knots: list[float] = []  # quantile scaling maps knots to levels, and interpolates between them
    levels: list[float] = []
    marks_missing: bool = False  # a numeric column has one more value, which says "missing"
    boundaries: list[float] = []
    vocabulary: list[str] = []
    unseen_share: float = 0.0  # of training values that are outside the vocabulary
    cross_codes: list[int] = []  # what a cross hashes for each id, where that isn't the id itself


class LabelStatistics(_Learned):
    classes: list[str] = []
    class_shares: list[float] = []
    mean: list[float] = []
    deviation: list[float] = []


class Statistics(_Learned):
    rows: int
    columns: dict[str, ColumnStatistics]
    label: LabelStatistics
    missing_shares: dict[str, float] = {}  # by raw input
    typical_values: dict[str, list[Any]] = {}  # by raw input, equally many: what explanations compare a row with
    hashed_values: dict[str, list[Any]] = {}  # of the raw inputs that are hashed, if they have few

    def save(self, path: Path) -> None:
        write_text(path, self.model_dump_json(exclude_defaults=True) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Statistics":
        return cls.model_validate_json(path.read_bytes())
