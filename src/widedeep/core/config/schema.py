"""The whole config, and the rules that span its sections."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

from pydantic import Field, model_validator

from widedeep.core.columns.identity import Identity
from widedeep.core.columns.numeric import Numeric
from widedeep.core.columns.vocabulary import Vocabulary
from widedeep.core.config.data import DataConfig
from widedeep.core.config.decision import DecisionConfig
from widedeep.core.config.features import FeaturesConfig
from widedeep.core.config.input_type import InputType
from widedeep.core.config.mix import check_mix, varied
from widedeep.core.config.model import MONOTONE, SIDE_OF_TOWER, ModelConfig
from widedeep.core.config.monitoring import MonitoringConfig
from widedeep.core.config.monotone import Constraint, constraints_of
from widedeep.core.config.promotion import PromotionConfig
from widedeep.core.config.report import ReportConfig
from widedeep.core.config.section import Section, Text
from widedeep.core.config.training import TrainingConfig
from widedeep.core.errors import suggest
from widedeep.core.tasks import Task, watched_metric
from widedeep.core.tasks.decision import Decision


class Config(Section):
    name: Text = Field("model", pattern=r"^[^/:@\\]+$")  # of the registered model and the MLflow experiment
    seed: int = Field(0, ge=0, lt=2**31)
    data: DataConfig
    features: FeaturesConfig
    model: ModelConfig = ModelConfig()
    training: TrainingConfig = TrainingConfig()
    decision: DecisionConfig = DecisionConfig()
    promotion: PromotionConfig = PromotionConfig()
    monitoring: MonitoringConfig = MonitoringConfig()
    report: ReportConfig = ReportConfig()

    def make_task(self, classes: Sequence[str] = (), decision: Decision | None = None) -> Task:
        """The task with the `decision` settings and, for a trained model, with what it found for them."""
        return self.data.make_task(classes).deciding(self.decision, decision)

    @property
    def metric(self) -> str:
        """The metric that training watches."""
        return watched_metric(self.make_task(), self.training.metric)

    @property
    def wide_columns(self) -> list[str]:
        return (
            self.unconstrained(sorted(self.features.wide, key=self.data.first_name))
            if "wide" in self.model.used_sides
            else []
        )

    @property
    def deep_columns(self) -> list[str]:
        return (
            self.unconstrained(sorted(self.features.deep, key=self.data.first_name))
            if "deep" in self.model.used_sides
            else []
        )

    @property
    def constraints(self) -> dict[str, Constraint]:
        """Those of `model.monotone`, by input."""
        return constraints_of(self.model.monotone, self.data, self.features)

    @property
    def monotone_columns(self) -> dict[str, int]:
        """The one column of each constrained input: 1 if the logits rise with it, and -1 if they fall."""
        return {constraint.column: constraint.sign for constraint in self.constraints.values()}

    def unconstrained(self, columns: Iterable[str]) -> list[str]:
        """Those of the columns that read no input of `model.monotone`, and that a side may therefore use."""
        constrained, defined = self.constraints.keys(), self.features.columns
        return [name for name in columns if not constrained or constrained.isdisjoint(defined[name].sources(defined))]

    @property
    def members(self) -> int:
        """A user's model_fn is written for one network."""
        return 1 if self.model.model_fn else self.model.members

    @property
    def towers(self) -> list[str]:
        """Those of `model.sides` that have columns, in a fixed order, and then that of `model.monotone`."""
        columns = {"wide": self.wide_columns, "deep": self.deep_columns}
        free = [tower for tower, side in SIDE_OF_TOWER.items() if tower in self.model.sides and columns[side]]
        return free + [MONOTONE] * bool(self.model.monotone)

    @property
    def known_share(self) -> float:
        """How much known groups count beside new ones when training chooses its epoch and its members' weights.

        Where the model reads the group as a category, a new one is scored by fallbacks that are calibrated afterwards.
        Its loss during training then says little, and would only stop the model before it has learned the known ones.
        """
        defined = self.features.columns
        ids = [column for name in self.used_columns if isinstance(column := defined[name], Vocabulary | Identity)]
        return 1.0 if any(self.data.split.group_column in column.sources(defined) for column in ids) else 0.5

    @property
    def used_columns(self) -> list[str]:
        return sorted(
            {*self.wide_columns, *self.deep_columns, *self.monotone_columns, *filter(None, [self.level_column])}
        )

    @property
    def level_column(self) -> str | None:
        """The column that gives the model `data.level` as it is."""
        numeric = ((name, column) for name, column in self.features.columns.items() if isinstance(column, Numeric))
        wanted = self.data.level, "raw", 1.0
        return next((name for name, own in numeric if (own.source, own.normalize, own.default) == wanted), None)

    def inputs(self, columns: list[str] | None = None) -> dict[str, InputType]:
        """The raw inputs that the given columns read; by default, those that the model needs."""
        names = self.used_columns if columns is None else columns
        defined = self.features.columns
        needed = {source for name in names for source in defined[name].sources(defined)}
        return {source: self.data.types[source] for source in sorted(needed)}

    def request_types(self) -> dict[str, InputType]:
        """The columns that are read of a row to score: the inputs but those that lookups compute, and the keys."""
        made = {name for lookup in self.data.lookups for name in lookup.computed}
        given = {name: kind for name, kind in self.inputs().items() if name not in made}
        return dict(sorted((given | self.data.key_types).items()))

    def watched_inputs(self) -> dict[str, InputType]:
        """Those whose drift means something. Counts and ages that are computed from a log grow by their nature."""
        watched = {*self.request_types(), *(name for table in self.data.aggregates for name in table.steady)}
        return {name: kind for name, kind in self.inputs().items() if name in watched}

    @property
    def optional_inputs(self) -> list[str]:
        """Those of `request_types` that a caller may leave out."""
        needed = {*self.inputs(), *self.data.hours}
        for lookup in reversed(self.data.lookups):
            needed = lookup.required(needed)
        needed -= set(self.data.added)
        return [name for name in self.request_types() if name not in needed]

    @property
    def required_types(self) -> dict[str, InputType]:
        optional = self.optional_inputs
        return {name: kind for name, kind in self.request_types().items() if name not in optional}

    @property
    def leak_warnings(self) -> list[str]:
        """A sentence for each of `data.suspects`."""
        inputs, risk = self.inputs(), "If it isn't known when you predict, the scores are too good: drop it."
        return [
            f"{name!r} {how}. {risk}" if name in inputs else f"{name!r} is left out, as it {how}."
            for name, how in self.data.suspects.items()
        ]

    def of_member(self, name: str) -> Self:
        """The config with the settings of one member, and no mix. `name` is a kind, or an entry of `model.mix`."""
        if name not in self.model.mix:
            return self.model_copy(update={"model": self.model.model_copy(update={"mix": {}})})
        (model, training), seed = varied(self.model, self.training, name), self.model.mix[name].seed
        return self.model_copy(
            update={"model": model, "training": training, "seed": self.seed if seed is None else seed}
        )

    def model_settings(self) -> dict[str, Any]:
        """The settings that decide what model comes out, unlike its name or the rules for promoting it."""
        return self.model_dump(mode="json", include={"seed", "data", "features", "model", "training", "decision"})

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key in self.decision.given:
            if key not in self.data.make_task().decisions:
                subject = "a model with several targets" if self.data.targets else f"the {self.data.task} task"
                raise ValueError(f"decision.{key} doesn't apply to {subject}. Set it to null.")
        if self.decision.coverage and self.data.label_dimension > 1:
            raise ValueError("decision.coverage is for a label of one number, and not a list. Set it to null.")
        watched_metric(self.make_task(), self.training.metric)
        for name, column in self.features.columns.items():
            for source, types, setting in column.needs(self.data.types):
                self._check_type(f"features.columns.{name}.{setting}".removesuffix("."), source, types)
        if self.data.level and not self.level_column:
            wanted = f"{{kind: numeric, source: {self.data.level}, normalize: raw, default: 1}}"
            raise ValueError(f"a forecast is multiplied by its level. Add to features.columns: {wanted}")
        if self.data.level and self.model.floor:
            raise ValueError("a forecast is learned relative to its level, so model.floor must be 0 or null.")
        if self.constraints:
            self._check_order()
        if not self.towers:
            sides = " or ".join(f"features.{side}" for side in self.model.used_sides)
            raise ValueError(f"the model has no columns. List some under {sides}.")
        if self.training.class_weights is not None and "class_weights" not in self.data.make_task().settings:
            raise ValueError(f"training.class_weights doesn't apply to the {self.data.task} task. Remove it.")
        for side in self.model.used_sides if self.training.warm_start else ():
            optimizer = self.model.optimizer(side)
            if optimizer.name == "ftrl" and optimizer.warmup_steps:
                raise ValueError(
                    f"model.{side}_optimizer.warmup_steps: FTRL's weights grow with its rate, which would undo "
                    "training.warm_start. Set it to 0."
                )
        self.report.check_against(self.data)
        check_mix(self.model, self.training)
        for name in self.model.mix:
            watched_metric(self.make_task(), self.of_member(name).training.metric, f"model.mix.{name}")
        return self

    def _check_order(self) -> None:
        if self.model.model_fn:
            raise ValueError("model.monotone: a model_fn may do anything with an input. Remove one of the two.")
        for task, _ in self.data.make_task().targets:
            if not task.has_order:
                raise ValueError(
                    f"model.monotone: the classes of {task.data.label!r} can't all rise or fall together. "
                    "Predict a number or two classes, or remove it."
                )

    def _check_type(self, place: str, source: str, readable: tuple[str, ...]) -> None:
        if source in self.data.labels:
            raise ValueError(f"{place} reads {source!r}, which is the label. Remove the column.")
        if source == "*":
            raise ValueError(f"{place} reads '*', which would be taken for every column. Rename it in the data.")
        if source not in self.data.types:
            hint = suggest(source, self.data.types)
            raise ValueError(f"{place} reads {source!r}, which data.types doesn't list. {hint}")
        if (found := self.data.types[source].type) not in readable:
            raise ValueError(
                f"{place} needs {' or '.join(readable)}, but data.types.{source} is {found}. Change one of the two."
            )
