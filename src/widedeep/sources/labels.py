"""The rule for labels and row weights."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from widedeep.config.data import DataConfig, InputType
from widedeep.sources.frames import as_lists, list_items
from widedeep.sources.problems import Problem, problems_where, shown
from widedeep.sources.texts import map_distinct
from widedeep.sources.values import canonical_text, parse_column
from widedeep.support.errors import suggest

_FILL_OR_SKIP = "Fill it in, or set data.bad_rows=skip to leave such rows out."


def label_type(config: DataConfig) -> InputType:
    task = config.make_task()
    name = ("text" if task.has_classes else "number") + ("_list" if task.label_is_list else "")
    return InputType.model_validate({"type": name, "delimiter": config.label_delimiter})


def class_key(name: str) -> str:
    """What the spellings of one class have in common."""
    return (canonical_text(name) or "").casefold()


def parse_labels(
    column: pl.Series, config: DataConfig, classes: Sequence[str] | None, decimal: str, *, optional: bool = False
) -> tuple[pl.Series, list[Problem]]:
    """Canonical labels and what is wrong with them. Where no classes are known, every name passes as it is spelt."""
    kind = label_type(config)
    classes = classes or config.classes
    # A class that is called "none" or "?" is still a class, whatever that word means among the inputs.
    named = {class_key(name) for name in [*(config.classes or ()), *config.label_aliases]}
    missing = [marker for marker in config.missing if class_key(marker) not in named]
    labels, problems = parse_column(column, kind, missing, decimal)
    if not kind.is_list and not optional:
        problems += problems_where(labels.is_null(), labels, lambda _: f"the label is missing. {_FILL_OR_SKIP}")
    items, lengths = list_items(labels) if kind.is_list else (labels, np.ones(len(labels), np.int64))

    if kind.item == "text":
        items, found = _as_classes(items, config, classes)
    else:
        advice = "Correct it, or use the regression task."
        negative = items < config.make_task().lowest_label
        found = problems_where(negative, items, lambda cell: f"{shown(cell)} is negative, so not a count. {advice}")
    rows = np.repeat(np.arange(len(labels)), lengths)
    problems += [Problem(np.unique(rows[problem.rows]), problem.column, problem.complaint) for problem in found]

    if kind.type == "text_list":
        return as_lists(items, lengths).list.unique(maintain_order=True), problems
    if kind.is_list:
        size = config.label_dimension
        problems += problems_where(
            (labels.list.len() != size) | (labels.list.drop_nulls().list.len() != size),
            labels,
            lambda cell: f"{shown(cell)} is not {size} numbers. Correct it, or data.label_dimension.",
        )
    return labels if kind.is_list else items, problems


def weight_problems(weights: pl.Series) -> list[Problem]:
    return [
        *problems_where(weights.is_null(), weights, lambda _: f"the row's weight is missing. {_FILL_OR_SKIP}"),
        *problems_where(weights < 0, weights, lambda cell: f"the weight {shown(cell)} is negative. Give 0 or more."),
    ]


def _as_classes(names: pl.Series, config: DataConfig, classes: Sequence[str] | None) -> tuple[pl.Series, list[Problem]]:
    aliases = {class_key(alias): canonical_text(name) for alias, name in config.label_aliases.items()}
    exact = {canonical_text(name): name for name in classes or ()}
    folded = {class_key(name): name for name in classes or ()}

    def as_class(name: str) -> str | None:
        name = aliases.get(class_key(name)) or name
        return (exact.get(name) or folded.get(class_key(name))) if classes else name

    def complain(name: object) -> str:
        return (
            f"the label {shown(name)} is not one of the classes. {suggest(name, classes or ())} "
            "Correct it, or map it to a class in data.label_aliases."
        )

    spelt = map_distinct(names, as_class, pl.String)
    return spelt, problems_where(spelt.is_null() & names.is_not_null(), names, complain)
