"""The `data` section: where the examples are, what their columns hold, and how they are split."""

import codecs
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from widedeep.config.events import Events
from widedeep.support.errors import suggest
from widedeep.support.settings import Section, Share, Text, as_list, later
from widedeep.tasks import TASKS, Task, make_task

if TYPE_CHECKING:
    TaskName = str
    ModelTaskName = str
else:
    TaskName, ModelTaskName = Literal[*TASKS], Literal[*TASKS, "ranking", "several"]
# Each is a module of widedeep.sources.formats. A file is offered to them in this order.
FileKind = Literal["csv", "parquet", "xlsx", "tfrecord", "jsonl"]
Files = Annotated[list[str], BeforeValidator(as_list)]

_UNIT_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}


def period_seconds(period: str) -> float:
    """The length of a period such as `7d` or `12 hours`. A bare number is in the time column's own unit."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]*)", period.strip().replace("D", "d"))
    if match and float(match[1]) > 0:
        for unit, seconds in _UNIT_SECONDS.items():
            # A lone m is left out, as it is minutes to some and months to others.
            if f"{unit}s".startswith(match[2]) and match[2] != "m":
                return float(match[1]) * seconds
    raise ValueError(f"{period!r} is not a period. Give a number and s, min, h, d or w, such as 7d.")


class InputType(Section):
    """What a raw column holds. `age: number` is short for `age: {type: number}`."""

    type: Literal["number", "integer", "text", "datetime", "number_list", "integer_list", "text_list"]
    delimiter: str = Field("|", min_length=1)  # between the items of a list that is saved as text
    format: str | None = None  # of a datetime, as for strptime
    verbatim: bool = False  # text keeps its spaces and its spelling of numbers, as Estimator's did
    unit: str | None = later(None, min_length=1)  # that may follow a number, as in `74 bhp`

    @model_validator(mode="before")
    @classmethod
    def _expand_short_form(cls, given: Any) -> Any:
        return {"type": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check_unit(self) -> Self:
        if self.unit and self.item not in ("number", "integer"):
            raise ValueError(f"`unit` is for numbers, not for {self.type}. Remove it.")
        return self

    @property
    def is_list(self) -> bool:
        return self.type.endswith("_list")

    @property
    def item(self) -> str:
        return self.type.removesuffix("_list")


class FileFormat(Section):
    """How files are saved. What is left out is detected."""

    kind: FileKind | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    skip_rows: NonNegativeInt | None = None
    names: list[Text] | None = None  # of the columns, for files without a header
    comment: str | None = None
    sheet: Text | None = None

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            "".encode(codecs.lookup(encoding or "utf-8").name)
        except LookupError:
            raise ValueError(f"{encoding!r} is not an encoding. Try utf-8, utf-16, cp1252 or gbk.") from None
        return encoding

    @field_validator("delimiter")
    @classmethod
    def _check_delimiter(cls, delimiter: str | None) -> str | None:
        if delimiter in ("tab", r"\t"):
            return "\t"
        if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0'):
            raise ValueError(f"{delimiter!r} can't separate cells. Give one ASCII character, or `tab`.")
        return delimiter


class Split(Section):
    """How the rows of `files` are divided, for each split that has no files of its own."""

    by: Literal["random", "row", "group", "time", "last"] = "random"  # `last` holds out each user's last events
    column: Text | None = None  # the row's key (optional), its group or its time
    max_together: PositiveInt | None = later(None)  # rows with equal inputs and no key; further ones are spread
    validation: Share = 0.1
    test: Share = 0.1
    validation_from: Text | None = None
    test_from: Text | None = None
    validation_period: Text | None = None
    test_period: Text | None = None
    format: str | None = None  # of a time column that isn't in data.types, as for strptime

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.by in ("group", "time") and self.column is None:
            raise ValueError(f"a split by {self.by} needs `column`, the name of the {self.by} column.")
        if self.validation + self.test >= 1:
            raise ValueError(f"validation {self.validation} and test {self.test} leave no training rows. Lower them.")
        for name in ("validation", "test"):
            start, period = getattr(self, f"{name}_from"), getattr(self, f"{name}_period")
            if self.by != "time" and (start or period):
                raise ValueError(f"`{name}_from` and `{name}_period` are for a split by time. Set `by: time`.")
            if start and period:
                raise ValueError(f"`{name}_from` and `{name}_period` both say where {name} begins. Remove one.")
            if period:
                period_seconds(period)
        return self


class Join(Section):
    """A side table, whose columns are added to each row by its key."""

    files: Files = Field(min_length=1)
    key: Annotated[list[Text], BeforeValidator(as_list)] = Field(min_length=1)  # the rows' columns
    table_key: Annotated[list[Text], BeforeValidator(as_list)] = Field(default_factory=list)  # if named otherwise
    columns: list[Text] = Field(min_length=1)
    prefix: str = ""  # before each column's name as an input
    time: Text | None = None  # the rows' column. Each gets the values that held at its own time.
    valid_from: Text | None = None  # the table's time column, if it is named otherwise
    time_format: str | None = None  # of that column, as for strptime
    format: FileFormat = FileFormat()

    @property
    def inputs(self) -> list[str]:
        return [self.prefix + name for name in self.columns]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.table_key and len(self.table_key) != len(self.key):
            raise ValueError("`table_key` needs a column for each of `key`.")
        if self.valid_from and not self.time:
            raise ValueError("`valid_from` needs `time`, the column that holds each row's own time.")
        return self


class Target(Section):
    """One of several labels. Its other keys mean what they do in `data`."""

    task: TaskName = "binary"
    loss_weight: float = Field(1.0, gt=0)
    classes: list[Text] | None = None
    positive: Text | None = None
    label_aliases: dict[Text, Text] = Field(default_factory=dict)
    quantiles: list[float] | None = None


class DataConfig(Section):
    files: Files = Field(default_factory=list)
    validation_files: Files = Field(default_factory=list)
    test_files: Files = Field(default_factory=list)
    format: FileFormat = FileFormat()
    missing: list[Text] = Field(default_factory=list)  # further spellings of a missing value
    bad_rows: Literal["error", "skip"] = "error"
    total_row: Literal["keep", "drop"] = later("keep")  # a last row that holds the sums of the others
    types: dict[Text, InputType]
    label: Text
    task: ModelTaskName = "binary"
    classes: list[Text] | None = None
    positive: Text | None = None
    label_aliases: dict[Text, Text] = Field(default_factory=dict)
    label_dimension: PositiveInt = 1
    quantiles: list[Annotated[float, Field(gt=0, lt=1)]] = later([0.1, 0.5, 0.9], min_length=1, max_length=99)
    label_delimiter: str = Field("|", min_length=1)  # between a row's several labels, where they are saved as text
    label_is_text: bool = later(False)  # classes such as 0 and 1 were given as text, so `predict_labels` keeps that
    weight: Text | None = None
    keep_negatives: float = Field(1.0, gt=0, le=1)
    split: Split = Split()
    joins: list[Join] = later([])
    events: Events | None = later(None)
    targets: dict[Text, Target] = later({})  # of the task `several`. `label` is the first of them.

    def make_task(self, classes: Sequence[str] = ()) -> Task:
        return make_task(self, classes)

    def of_target(self, name: str) -> "DataConfig":
        """The settings of a model that had only this one of the `targets`."""
        own = self.targets[name].model_dump(exclude={"loss_weight"}, exclude_none=True)
        return DataConfig.model_validate(self.plain() | own | {"label": name, "targets": {}})

    @property
    def labels(self) -> list[str]:
        return list(self.targets) or [self.label]

    @property
    def event_class(self) -> str | None:
        """The class of `label` whose rows go into histories. Without one, all do."""
        return self.targets[self.label].positive if self.targets else self.positive

    @property
    def unit_column(self) -> str | None:
        """Rows that share its value aren't independent, so intervals resample them together."""
        return self.split.column if self.split.by == "group" else self.events.user if self.events else None

    @property
    def added(self) -> list[str]:
        """The inputs that come from side tables and from the event log."""
        made = self.events.inputs if self.events else {}
        return [name for name in self.types if name in made or any(name in join.inputs for join in self.joins)]

    @property
    def key_types(self) -> dict[str, InputType]:
        """The rows' own columns by which those are looked up."""
        keys, times = [name for join in self.joins for name in join.key], [join.time for join in self.joins]
        if self.events:
            keys, times = [self.events.user, self.events.item, *keys], [self.events.time, *times]
        usual = dict.fromkeys(keys, InputType(type="text"))
        usual |= dict.fromkeys(filter(None, times), InputType(type="datetime", format=self.split.format))
        return {name: self.types.get(name, kind) for name, kind in usual.items() if name not in self.added}

    @property
    def of_item(self) -> set[str]:
        """The item's column in `events`, and the inputs that are joined by it."""
        names = {self.events.item} if self.events else set()
        for join in self.joins:
            names |= set(join.inputs) if names & set(join.key) else set()
        return names

    @property
    def own_types(self) -> dict[str, InputType]:
        """The inputs and keys that the files themselves hold."""
        added = self.added
        return {name: kind for name, kind in self.types.items() if name not in added} | self.key_types

    @model_validator(mode="before")
    @classmethod
    def _name_the_label(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(given.get("targets"), dict) and given["targets"]:
            return {"task": "several"} | given | {"label": next(iter(given["targets"]))}
        is_ranking = isinstance(given, dict) and given.get("task") == "ranking"
        return {"label": "relevant"} | given if is_ranking else given

    @model_validator(mode="after")
    def _check_targets(self) -> Self:
        if (self.task == "several") != bool(self.targets) or len(self.targets) == 1:
            raise ValueError("`task: several` and two or more `targets` go together. Set both, or neither.")
        for name, target in self.targets.items():
            if TASKS[target.task].has_classes and not target.classes:
                raise ValueError(f"`targets.{name}` needs its `classes`, as in [no, yes].")
            if target.positive not in [None, *(target.classes or ())]:
                raise ValueError(f"`targets.{name}.positive` is not one of its classes. Spell it as they are.")
            self.of_target(name)
        return self

    @model_validator(mode="after")
    def _check_tables(self) -> Self:
        joined = [name for join in self.joins for name in join.inputs]
        for name in joined:
            if name not in self.types:
                raise ValueError(f"`joins` adds {name!r}, which data.types doesn't list. {suggest(name, self.types)}")
            if joined.count(name) > 1:
                raise ValueError(f"`joins` adds {name!r} twice. Give one table a `prefix`.")
        if self.split.column in self.added:
            raise ValueError(f"`split.column`: {self.split.column!r} comes from another table. Split by its key.")
        if lists := [name for name, kind in self.key_types.items() if kind.is_list]:
            raise ValueError(f"{lists[0]!r} holds lists, so it can't be a key. Change its type in data.types.")
        if not (events := self.events):
            if self.task == "ranking" or self.split.by == "last":
                raise ValueError("the ranking task and a split by `last` need `events`: {user: A, item: B, time: C}.")
            return self
        if self.task == "ranking" and self.split.by not in ("last", "time", "group"):
            raise ValueError("the ranking task needs `split.by: last`, `time` or `group`.")
        if self.task == "binary" and self.positive is None:
            raise ValueError("with `events`, histories hold the positive rows. Name their class in `positive`.")
        made = dict.fromkeys([events.user, events.item], "text") | events.inputs
        if wrong := [name for name, kind in made.items() if name in self.types and self.types[name].type != kind]:
            raise ValueError(f"with `events`, data.types.{wrong[0]} must be {made[wrong[0]]}. Change it.")
        fixed = [name for join in self.joins if join.key == [events.item] and not join.time for name in join.inputs]
        if odd := [name for name in events.attributes if name not in fixed or self.types[name].item != "text"]:
            raise ValueError(f"`events.attributes`: {odd[0]!r} must be text, from a table of items without times.")
        return self

    @model_validator(mode="after")
    def _check(self) -> Self:
        if label := next((name for name in self.labels if name in self.types), None):
            raise ValueError(f"the label {label!r} can't be an input too. Remove it from data.types.")
        for name, field in DataConfig.model_fields.items():
            tasks = [key for key, task in TASKS.items() if name in task.settings]
            if tasks and self.task not in tasks and getattr(self, name) not in (field.default, [], {}):
                raise ValueError(f"`{name}` is for the {' or '.join(tasks)} task, not {self.task}. Remove it.")
        return self

    @model_validator(mode="after")
    def _check_classes(self) -> Self:
        if self.classes is None:
            return self
        if len(set(self.classes)) < max(len(self.classes), 2):
            raise ValueError(f"`classes` needs two or more names, each once, not {self.classes}.")
        if self.make_task().has_positive_class and len(self.classes) > 2:
            raise ValueError(f"the {self.task} task has two classes, not {len(self.classes)}. Set `task: multiclass`.")
        return self

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        if {self.weight, self.split.column, *self.key_types} & set(self.labels):
            raise ValueError(
                f"the label {self.label!r} can't be the weight, a key or the split's column too. Name another."
            )
        if self.weight in self.types and self.types[self.weight].type not in ("number", "integer"):
            raise ValueError(f"the weight {self.weight!r} must be a number. Change its type in data.types.")
        kind = self.types.get(self.split.column or "")
        if self.split.by == "time" and kind and kind.type not in ("datetime", "number", "integer"):
            raise ValueError(f"the time column {self.split.column!r} is {kind.type} in data.types. Make it a datetime.")
        return self
