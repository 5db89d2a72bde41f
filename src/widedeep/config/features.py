"""The `features` section: the columns, and their use by each side."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from widedeep.config.base import Section, Text
from widedeep.config.columns import Categorical, Column, Crossed, Numeric, RawKey
from widedeep.support.errors import suggest

Combiner = Literal["sum", "mean", "sqrtn"]


class Value(Section):
    as_: Literal["value"] = Field(alias="as")


class Indicator(Section):
    as_: Literal["indicator"] = Field(alias="as")


class Embedding(Section):
    as_: Literal["embedding"] = Field(alias="as")
    dimension: int = Field(ge=1, le=65_536)
    combiner: Combiner = "mean"
    shared: Text | None = None  # columns that give the same name use the same rows
    max_norm: PositiveFloat | None = None
    pretrained: str | None = None  # a .npy matrix with a row for each id, or a .npz of `tokens` and `vectors`
    trainable: bool = True


DeepUse = Annotated[Value | Indicator | Embedding, Field(discriminator="as_")]


class FeaturesConfig(Section):
    columns: dict[Text, Column] = Field(min_length=1)
    wide: list[Text] = Field(default_factory=list)
    deep: dict[Text, DeepUse] = Field(default_factory=dict)

    @field_validator("columns", mode="before")
    @classmethod
    def _default_sources(cls, columns: Any) -> Any:
        if not isinstance(columns, dict):
            return columns
        return {
            name: {"source": name, **column} if isinstance(column, dict) and column.get("kind") != "crossed" else column
            for name, column in columns.items()
        }

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, column in self.columns.items():
            if isinstance(column, Crossed):
                self._check_cross(name, column, within=())
        for name in self.wide:
            self._defined(name, "wide")
            if self.wide.count(name) > 1:
                raise ValueError(f"`wide` lists {name!r} twice. Remove one.")
        for name, use in self.deep.items():
            is_numeric = isinstance(self._defined(name, "deep"), Numeric)
            if is_numeric != isinstance(use, Value):
                fitting = "value" if is_numeric else "embedding or indicator"
                raise ValueError(f"`deep.{name}` can't be used as {use.as_}. Use it as {fitting}.")
        return self

    def _defined(self, name: str, place: str) -> Column:
        if name not in self.columns:
            raise ValueError(f"`{place}` names {name!r}, which `columns` doesn't define. {suggest(name, self.columns)}")
        return self.columns[name]

    def _check_cross(self, name: str, cross: Crossed, within: tuple[str, ...]) -> None:
        if name in within:
            raise ValueError(f"the cross {name!r} is a part of itself. Remove it from `of`.")
        for part in cross.of:
            if isinstance(part, RawKey):
                continue
            column = self._defined(part, f"columns.{name}.of")
            if isinstance(column, Crossed):
                self._check_cross(part, column, (*within, name))
            elif isinstance(column, Numeric):
                raise ValueError(f"`columns.{name}` crosses the number {part!r}. Cross a bucketized column of it.")
            elif column.weights:
                raise ValueError(f"`columns.{name}` crosses the weighted {part!r}. Cross a copy without weights.")


def cross_parts(cross: Crossed, columns: Mapping[str, Column]) -> list[str | RawKey]:
    """The parts of a cross, with those of any cross among them in its place."""
    parts: list[str | RawKey] = []
    for part in cross.of:
        column = columns[part] if isinstance(part, str) else None
        parts += cross_parts(column, columns) if isinstance(column, Crossed) else [part]
    return parts


def sources_of(name: str, columns: Mapping[str, Column]) -> list[str]:
    """The raw inputs that a column reads."""
    column = columns[name]
    if isinstance(column, Crossed):
        nested = ([part.source] if isinstance(part, RawKey) else sources_of(part, columns) for part in column.of)
        return list(dict.fromkeys(source for sources in nested for source in sources))
    if isinstance(column, Categorical) and column.weights:
        return [column.source, column.weights]
    return [column.source]
