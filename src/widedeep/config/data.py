"""The `data` section: where the examples are, what their columns hold, and how they are split."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from widedeep.config.base import Section, Share, Text, as_list

Task = Literal["binary", "multiclass", "regression", "multilabel", "poisson"]
CLASSIFICATION_TASKS = ("binary", "multiclass", "multilabel")
Files = Annotated[list[str], BeforeValidator(as_list)]


class InputType(Section):
    """What a raw column holds. `age: number` is short for `age: {type: number}`."""

    type: Literal["number", "integer", "text", "datetime", "number_list", "integer_list", "text_list"]
    delimiter: str = Field("|", min_length=1)  # between the items of a list that is saved as text
    format: str | None = None  # of a datetime, as for strptime
    verbatim: bool = False  # text keeps its spaces and its spelling of numbers, as Estimator's did

    @model_validator(mode="before")
    @classmethod
    def _expand_short_form(cls, given: Any) -> Any:
        return {"type": given} if isinstance(given, str) else given

    @property
    def is_list(self) -> bool:
        return self.type.endswith("_list")

    @property
    def item(self) -> str:
        return self.type.removesuffix("_list")


class FileFormat(Section):
    """How files are saved. What is left out is detected."""

    kind: Literal["csv", "parquet", "jsonl", "xlsx", "tfrecord"] | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    skip_rows: NonNegativeInt | None = None
    names: list[Text] | None = None  # of the columns, for files without a header
    comment: str | None = None
    sheet: Text | None = None


class Split(Section):
    """How the rows of `files` are divided, for each split that has no files of its own."""

    by: Literal["random", "group", "time"] = "random"
    column: Text | None = None  # the row's key (optional), its group or its time
    validation: Share = 0.1
    test: Share = 0.1
    validation_from: Text | None = None
    test_from: Text | None = None
    validation_period: str | None = None
    test_period: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.by != "random" and self.column is None:
            raise ValueError(f"a split by {self.by} needs `column`, the name of the {self.by} column.")
        if self.validation + self.test >= 1:
            raise ValueError(f"validation {self.validation} and test {self.test} leave no training rows. Lower them.")
        return self


class DataConfig(Section):
    files: Files = Field(default_factory=list)
    validation_files: Files = Field(default_factory=list)
    test_files: Files = Field(default_factory=list)
    format: FileFormat = FileFormat()
    missing: list[Text] = Field(default_factory=list)  # further spellings of a missing value
    bad_rows: Literal["error", "skip"] = "error"
    types: dict[Text, InputType]
    label: Text
    task: Task = "binary"
    classes: list[Text] | None = None
    positive: Text | None = None
    label_aliases: dict[Text, Text] = Field(default_factory=dict)
    label_dimension: PositiveInt = 1
    weight: Text | None = None
    keep_negatives: float = Field(1.0, gt=0, le=1)
    split: Split = Split()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.label in self.types:
            raise ValueError(f"the label {self.label!r} can't be an input too. Remove it from data.types.")
        if self.task != "binary" and (self.positive is not None or self.keep_negatives < 1):
            raise ValueError(f"`positive` and `keep_negatives` are for the binary task, not {self.task}. Remove them.")
        if self.task in CLASSIFICATION_TASKS and self.label_dimension > 1:
            raise ValueError(f"`label_dimension` is for numeric labels, not the {self.task} task. Remove it.")
        return self
