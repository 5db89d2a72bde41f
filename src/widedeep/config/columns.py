"""Feature columns: how raw values become ids and floats."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from widedeep.config.base import Section, Text

MAX_BUCKETS = 2**31 - 2  # ids are 32-bit
MAX_CROSS_PARTS = 16
Buckets = Annotated[int, Field(ge=1, le=MAX_BUCKETS)]


class SourceColumn(Section):
    """A column that reads one raw input, by default the one of its own name."""

    source: Text = ""


class Numeric(SourceColumn):
    kind: Literal["numeric"]
    normalize: Literal["raw", "standard", "log", "quantile"] = "standard"
    size: PositiveInt = 1  # above 1, a vector read from a number_list
    default: float | None = None  # stands in for a missing value


class Categorical(SourceColumn):
    """A column of ids. A missing value has an id of its own, or is dropped as Estimator did."""

    missing: Literal["own", "drop"] = "own"
    weights: Text | None = None  # the input that gives each value a weight


class Bucketized(Categorical):
    kind: Literal["bucketized"]
    boundaries: list[float] | None = Field(None, min_length=1)
    quantiles: int | None = Field(None, ge=2, le=100_000)
    size: PositiveInt = 1
    default: float | None = None

    @field_validator("boundaries")
    @classmethod
    def _check_order(cls, boundaries: list[float] | None) -> list[float] | None:
        for low, high in pairwise(boundaries or []):
            if low >= high:
                raise ValueError(f"boundaries must rise, but {high:g} follows {low:g}. Sort them and remove repeats.")
        return boundaries

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.boundaries is None) == (self.quantiles is None):
            raise ValueError("give either `boundaries` or a number of `quantiles`.")
        return self


class Vocabulary(Categorical):
    kind: Literal["vocabulary"]
    values: list[Text] | None = Field(None, min_length=1)
    file: str | None = None  # one value a line
    min_count: PositiveInt = 1
    max_size: PositiveInt | None = None
    oov_buckets: NonNegativeInt = 1
    default: NonNegativeInt | None = None  # the id of an unseen value when there are no oov_buckets

    @field_validator("values", mode="before")
    @classmethod
    def _refuse_flags(cls, values: object) -> object:
        if isinstance(values, list) and any(isinstance(value, bool) for value in values):
            raise ValueError("YAML reads a bare yes, no, on, off, true or false as a flag. Put it in quotes.")
        return values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.values is not None and self.file is not None:
            raise ValueError("give `values` or `file`, not both.")
        if self.default is not None and self.oov_buckets:
            raise ValueError("unseen values go to `default` or to `oov_buckets`, not both. Set oov_buckets to 0.")
        return self


class Hashed(Categorical):
    kind: Literal["hashed"]
    buckets: Buckets


class Identity(Categorical):
    kind: Literal["identity"]
    buckets: Buckets
    default: NonNegativeInt | None = None  # the id of a value out of range, which otherwise counts as missing

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.default is not None and self.default >= self.buckets:
            raise ValueError(f"default {self.default} is no id among {self.buckets} buckets. Lower it.")
        return self


class DatePart(Categorical):
    kind: Literal["date_part"]
    part: Literal["hour", "weekday", "day", "month"]


class RawKey(Section):
    """A part of a cross that is an input's own value, not a column's id."""

    source: Text


class Crossed(Section):
    kind: Literal["crossed"]
    of: list[Text | RawKey] = Field(min_length=2, max_length=MAX_CROSS_PARTS)
    buckets: Buckets
    hash_key: int = Field(0xDECAFCAFFE, ge=1, lt=2**63)  # tf.feature_column's default


Column = Annotated[
    Numeric | Bucketized | Vocabulary | Hashed | Identity | DatePart | Crossed, Field(discriminator="kind")
]
