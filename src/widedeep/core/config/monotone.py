"""`model.monotone`: the inputs with which the prediction may only rise, or only fall.

Such an input reaches the model through one numeric column, which only the monotone tower and the trees read. Its other
columns, such as buckets, parts of a date and crosses, are left out of both sides.
"""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator

from widedeep.core.columns.base import NUMBER_TYPES
from widedeep.core.columns.numeric import Numeric
from widedeep.core.config.data import DataConfig
from widedeep.core.config.features import Embedding, FeaturesConfig
from widedeep.core.errors import suggest

Direction = Literal["increasing", "decreasing"]


def _by_whole_names(given: Any) -> Any:
    """An override takes the dots in a name for levels, and can lift a constraint only by making it null."""

    def entries(node: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in node.items():
            if isinstance(value, Mapping):
                yield from entries(value, f"{prefix}{key}.")
            elif value is not None:
                yield f"{prefix}{key}", value

    if not isinstance(given, Mapping | None):
        raise ValueError("give each column a direction, as in {age: increasing}.")
    return dict(entries(given or {}, ""))


Monotone = Annotated[dict[str, Direction], BeforeValidator(_by_whole_names)]


class Constraint(NamedTuple):
    column: str  # the numeric one through which the input reaches the model
    direction: Direction

    @property
    def sign(self) -> int:
        return 1 if self.direction == "increasing" else -1


def constraints_of(given: Mapping[str, Direction], data: DataConfig, features: FeaturesConfig) -> dict[str, Constraint]:
    """By input, in order of name. `given` may name an input by one of its columns, whose names are easier to type."""
    found: dict[str, Constraint] = {}
    for name, direction in given.items():
        try:
            source = _ordered_input(name, data, features)
            constraint = Constraint(_numeric_column(source, features), direction)
        except ValueError as error:
            raise ValueError(f"model.monotone.{name}: {error}") from None
        if found.setdefault(source, constraint) != constraint:
            raise ValueError(f"model.monotone: {source!r} has both directions, one of them as {name!r}. Remove one.")
    return {source: found[source] for source in sorted(found, key=data.first_name)}


def _ordered_input(name: str, data: DataConfig, features: FeaturesConfig) -> str:
    columns = features.columns
    sources = columns[name].sources(columns) if name in columns and name not in data.types else [name]
    if name in data.labels:
        raise ValueError("that is the label. Name the input that it should rise or fall with.")
    if len(sources) > 1 or (source := sources[0]) not in data.types:
        numbers = [other for other, kind in data.types.items() if kind.type in NUMBER_TYPES]
        raise ValueError(f"that is no input of the model. {suggest(name, numbers)}")
    if (kind := data.types[source].type) not in NUMBER_TYPES:
        raise ValueError(f"{source!r} is {kind}, which has no order. Make it a number in data.types, or remove this.")
    feeding = [*data.hours, data.level, *(data.question.ages.values() if data.question else ())]
    if source in (*feeding, *(key for lookup in data.lookups for key in (*lookup.key, lookup.time))):
        raise ValueError(f"other inputs are made from {source!r}, and would change with it. Constrain those instead.")
    return source


def _numeric_column(source: str, features: FeaturesConfig) -> str:
    columns = features.columns
    for name, use in features.deep.items():
        if isinstance(use, Embedding) and use.attend and source in columns[use.attend].sources(columns):
            raise ValueError(f"features.deep.{name} attends by {source!r}, in no order. Remove its `attend`.")
    if names := [name for name, column in columns.items() if isinstance(column, Numeric) and column.source == source]:
        return min(names, key=lambda name: (name not in features.deep, name))
    raise ValueError(f"it needs a numeric column. Add one to features.columns: {{kind: numeric, source: {source}}}")
