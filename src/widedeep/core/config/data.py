"""The `data` section: where the examples are, what their columns hold, and how they are split."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol, Self

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from widedeep.core.config.aggregates import Aggregates
from widedeep.core.config.file_format import FileFormat, Files
from widedeep.core.config.input_type import InputType
from widedeep.core.config.join import Join
from widedeep.core.config.periods import period_seconds
from widedeep.core.config.question import Question
from widedeep.core.config.section import Section, Text, as_list
from widedeep.core.config.split import Split
from widedeep.core.errors import suggest
from widedeep.core.tasks import TASKS, Task, make_task
from widedeep.core.tasks.settings import TaskSettings

if TYPE_CHECKING:
    TaskName = str
    ModelTaskName = str
else:
    TaskName, ModelTaskName = Literal[*TASKS], Literal[*TASKS, "ranking", "several"]


class LookupSettings(Protocol):
    """What the schema asks of a section that describes a `Lookup`, which adds inputs to each row from other data."""

    @property
    def key(self) -> list[str]:
        """The row's columns that say what to look up."""

    @property
    def time(self) -> str | None:
        """The row's column that says as of when."""

    @property
    def entity(self) -> str | None:
        """The row's column whose own past is looked up, so that rows which share it depend on each other."""

    @property
    def inputs(self) -> Collection[str]:
        """The names of the inputs that it can add."""

    @property
    def computed(self) -> list[str]:
        """Those of them that a caller can't give."""

    def required(self, needed: set[str]) -> set[str]:
        """The columns that a caller must give, where `needed` are those without this lookup."""


class TargetConfig(Section):
    """One of several labels. Its other keys mean what they do in `data`."""

    task: TaskName = "binary"
    loss_weight: float = Field(1.0, gt=0)
    classes: list[Text] | None = None
    positive: Text | None = None
    label_aliases: dict[Text, Text] = Field(default_factory=dict)
    quantiles: list[float] | None = None


class DataConfig(TaskSettings):
    files: Files = Field(default_factory=list)
    validation_files: Files = Field(default_factory=list)
    test_files: Files = Field(default_factory=list)
    format: FileFormat = FileFormat()
    missing: list[Text] = Field(default_factory=list)  # further spellings of a missing value
    bad_rows: Literal["error", "skip"] = "error"
    total_row: Literal["auto", "keep", "drop"] = "auto"  # a last row of sums is left out, unless this is `keep`
    types: dict[Text, InputType]
    # A renamed column's earlier names, from the one that the project began with. Tables and settings may use any.
    earlier_names: dict[Text, Annotated[list[Text], BeforeValidator(as_list)]] = Field(default_factory=dict)
    suspects: dict[Text, Text] = Field(default_factory=dict)  # how each column gives the label away, used or not
    task: ModelTaskName = "binary"
    split: Split = Split()
    joins: list[Join] = Field(default_factory=list)
    aggregates: list[Aggregates] = Field(default_factory=list)
    question: Question | None = None  # with it, `files` hold a log, from which the examples and their labels are made
    targets: dict[Text, TargetConfig] = Field(default_factory=dict)  # of `task: several`. `label` is the first.
    _further: dict[str, InputType] = PrivateAttr(default_factory=dict)

    def with_further(self, types: Mapping[str, InputType]) -> Self:
        """The same settings, with which ingest also stores these columns. They are no inputs, and aren't hashed."""
        wide = self.model_copy()
        wide._further = dict(types)
        return wide

    @property
    def further_types(self) -> dict[str, InputType]:
        return self._further

    def make_task(self, classes: Sequence[str] = ()) -> Task:
        return make_task(self, classes)

    def of_target(self, name: str) -> "DataConfig":
        """The settings of a model that had only this one of the `targets`."""
        own = self.targets[name].model_dump(exclude={"loss_weight"}, exclude_none=True)
        return DataConfig.model_validate(self.plain() | own | {"label": name, "targets": {}})

    def target_tasks(self) -> dict[str, tuple[Task, float]]:
        tasks = {}
        for name, target in self.targets.items():
            classes = sorted(target.classes or (), key=lambda option: option == target.positive)
            tasks[name] = self.of_target(name).make_task(classes), target.loss_weight
        return tasks

    @property
    def _names_of_columns(self) -> list[list[str]]:
        """All names of each renamed column, from its first. Entries that share a name are of one column."""
        columns: list[list[str]] = []
        for name, earlier in self.earlier_names.items():
            names = [*earlier, name]
            for known in [known for known in columns if set(known) & set(names)]:
                columns.remove(known)
                names = known + names if names[0] in known else names + known
            columns.append(list(dict.fromkeys(names)))
        return columns

    @property
    def other_names(self) -> dict[str, list[str]]:
        """For each name of a renamed column, its others."""
        return {name: [n for n in names if n != name] for names in self._names_of_columns for name in names}

    def knowing(self, earlier_names: Mapping[Any, Any]) -> Self:
        """The same settings with these earlier names besides their own."""
        names = dict(self.earlier_names)
        for name, earlier in earlier_names.items():
            names[str(name)] = [*names.get(str(name), ()), *map(str, as_list(earlier))]
        return self.model_copy(update={"earlier_names": names})

    def first_name(self, name: str) -> str:
        """What hashes and layers put columns in order by, so that a rename moves no row and no weight."""
        return next((names[0] for names in self._names_of_columns if name in names), name)

    @property
    def labels(self) -> list[str]:
        return list(self.targets) or [self.label]

    @property
    def event_class(self) -> str | None:
        """The class of `label` whose rows go into histories. Without one, all do."""
        return self.targets[self.label].positive if self.targets else self.positive

    @property
    def lookups(self) -> list[LookupSettings]:
        """In the order in which a split stores their keys."""
        return [
            *filter(None, [self.events, self.forecast]),
            *filter(None, [self.question]),
            *self.joins,
            *self.aggregates,
        ]

    @property
    def unit_column(self) -> str | None:
        return next(filter(None, [self.split.group_column, *(lookup.entity for lookup in self.lookups)]), None)

    @property
    def added(self) -> list[str]:
        """The inputs that come from lookups."""
        added = {name for lookup in self.lookups for name in lookup.inputs}
        return [name for name in self.types if name in added]

    @property
    def is_split_late(self) -> bool:
        """Whether a row's split is unknown when it is read, as it depends on other rows or on a side table."""
        return self.split.by in ("time", "last") or bool({self.split.column, *self.split.group_with} & set(self.added))

    @property
    def key_types(self) -> dict[str, InputType]:
        """The rows' own columns by which those are looked up, and those that give a day its hour."""
        keys = [name for lookup in self.lookups for name in lookup.key]
        times = [lookup.time for lookup in self.lookups]
        usual = dict.fromkeys(keys, InputType(type="text"))
        usual |= dict.fromkeys(filter(None, times), InputType(type="datetime", format=self.split.format))
        usual |= {name: self.types[name] for name in self.hours}
        return {name: self.types.get(name, kind) for name, kind in usual.items() if name not in self.added}

    @property
    def hours(self) -> list[str]:
        return [kind.hour for kind in self.types.values() if kind.hour]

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
    def _check_earlier_names(self) -> Self:
        used = {*self.types, *self.key_types, *self.labels, self.weight, self.split.column, self.split.group}
        for names in self._names_of_columns:
            if len(both := [name for name in names if name in used]) > 1:
                raise ValueError(
                    f"`earlier_names` makes {both[0]!r} and {both[1]!r} one column, but the settings use both. "
                    "Use one of its names throughout."
                )
        return self

    @model_validator(mode="after")
    def _check_hours(self) -> Self:
        for name in self.hours:
            if name not in self.types or self.types[name].type not in ("number", "integer", "datetime"):
                raise ValueError(f"the `hour` {name!r} must be in data.types too, as a number or a datetime.")
        return self

    @model_validator(mode="after")
    def _check_forecast(self) -> Self:
        if not (own := self.forecast):
            return self
        task = TASKS.get(self.task)
        if not task or task.has_classes or self.label_dimension > 1:
            raise ValueError("`forecast` is for one number. Set `task` to quantile, regression or poisson.")
        if (self.split.by, self.split.column) != ("time", own.time):
            raise ValueError(f"`forecast` needs `split.by: time` with `column: {own.time}`, or it would see ahead.")
        for name in (name for name in own.inputs if name not in self.types or self.types[name].type != "number"):
            raise ValueError(f"`forecast` adds {name!r}. List it in data.types, as number.")
        return self

    @model_validator(mode="before")
    @classmethod
    def _split_by_cutoffs(cls, given: Any) -> Any:
        """A question's split follows its time and its horizon, unless it says otherwise."""
        if not (isinstance(given, dict) and isinstance(asked := given.get("question"), dict)):
            return given
        if not isinstance(own := given.get("split") or {}, dict):
            return given
        usual = {"by": "time", "column": asked.get("time"), "gap": asked.get("horizon")}
        return given | {"split": usual | {key: value for key, value in own.items() if value is not None}}

    @model_validator(mode="after")
    def _check_question(self) -> Self:
        if not (asked := self.question):
            return self
        if self.validation_files or self.test_files or self.weight or self.targets or self.make_task().label_is_list:
            raise ValueError("`question` makes one label from one log. Remove test files, a weight or other labels.")
        if (self.split.by, self.split.column) != ("time", asked.time):
            raise ValueError(f"with `question`, the split is by time, and its column is {asked.time!r}. Change it.")
        if period_seconds(self.split.gap or asked.horizon) < asked.seconds:
            raise ValueError("with a `split.gap` below the horizon, labels reach into the next split. Remove it.")
        if lacking := [name for name in (*asked.inputs, *asked.ages.values()) if name not in self.types]:
            raise ValueError(f"`question` names {lacking[0]!r}, which data.types doesn't list. Add it there.")
        return self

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
        for place, table in enumerate(self.aggregates):
            if table.sees_own_row and not self.question:
                raise ValueError(
                    "`aggregates` of the data's own rows with `delay: 0` would show a row itself. Remove it."
                )
            table.check_against(self.types, [*joined, *(n for other in self.aggregates[:place] for n in other.inputs)])
        if self.split.by != "group" and self.split.column in self.added:
            raise ValueError(f"`split`: {self.split.column!r} comes from another table. Split by its key.")
        if unknown := [name for name in self.split.group_with if name not in self.types]:
            raise ValueError(f"`split.group_with`: {unknown[0]!r} is no input. {suggest(unknown[0], self.types)}")
        if lists := [name for name, kind in self.key_types.items() if kind.is_list]:
            raise ValueError(f"{lists[0]!r} holds lists, so it can't be a key. Change its type in data.types.")
        if not (events := self.events):
            if self.task == "ranking" or self.split.by == "last":
                raise ValueError("the ranking task and a split by `last` need `events`: {user: A, item: B, time: C}.")
            return self
        if self.aggregates:
            raise ValueError("`events` and `aggregates` can't be combined. Remove one.")
        if self.task == "ranking" and self.split.by not in ("last", "time", "group"):
            raise ValueError("the ranking task needs `split.by: last`, `time` or `group`.")
        if self.task == "binary" and self.positive is None:
            raise ValueError("with `events`, histories hold the positive rows. Name their class in `positive`.")
        if events.kind and self.task != "ranking":
            raise ValueError(
                "with a label, a row's kind is an input like any other. Remove `events.kind`, or the label."
            )
        made = dict.fromkeys(events.key, "text") | events.inputs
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
        if {self.weight, self.split.column, self.split.group, *self.key_types} & set(self.labels):
            raise ValueError(
                f"the label {self.label!r} can't be the weight, a key or the split's column too. Name another."
            )
        if self.weight in self.types and self.types[self.weight].type not in ("number", "integer"):
            raise ValueError(f"the weight {self.weight!r} must be a number. Change its type in data.types.")
        kind = self.types.get(self.split.column or "")
        if self.split.by == "time" and kind and kind.type not in ("datetime", "number", "integer"):
            raise ValueError(f"the time column {self.split.column!r} is {kind.type} in data.types. Make it a datetime.")
        return self
