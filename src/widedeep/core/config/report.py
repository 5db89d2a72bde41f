"""The `report` section: how a model's results are broken down. It changes no weight."""

from typing import Annotated

from pydantic import BeforeValidator

from widedeep.core.config.data import DataConfig
from widedeep.core.config.section import Section, Text, as_list


class ReportConfig(Section):
    segments: Annotated[list[Text], BeforeValidator(as_list)] | None = None  # null is the inputs that suit; [] is off

    def check_against(self, data: DataConfig) -> None:
        if problem := segments_problem(self.segments or [], data):
            raise ValueError(f"report.segments: {problem}")


def segments_problem(columns: list[str], data: DataConfig) -> str:
    """Why rows can't be divided by these columns, or an empty text."""
    if columns and data.task == "ranking":
        return "the ranking task scores lists, which have no segments. Set it to null."
    for name in columns:
        if data.first_name(name) in map(data.first_name, data.labels):
            return f"{name!r} is the label. Name another column."
        if name in data.types and data.types[name].is_list:
            return f"{name!r} holds lists. Name a column with one value a row."
    return ""
