"""Raw rows to labelled examples: inputs, label, weight and the split's column, each by its own rule."""

from collections.abc import Mapping, Sequence

import polars as pl

from widedeep.config.data import DataConfig, InputType
from widedeep.sources.labels import label_type, parse_labels, weight_problems
from widedeep.sources.problems import Problem
from widedeep.sources.values import parse_frame


def example_types(config: DataConfig, inputs: Mapping[str, InputType]) -> dict[str, InputType]:
    """The inputs, and the label and weight after them."""
    types = {**inputs, config.label: label_type(config)}
    if config.weight:
        types.setdefault(config.weight, InputType(type="number"))
    return types


def parse_examples(
    frame: pl.DataFrame,
    config: DataConfig,
    types: Mapping[str, InputType],
    classes: Sequence[str] | None,
    decimal: str,
) -> tuple[pl.DataFrame, list[Problem]]:
    """The canonical columns of `types`, which holds those of `example_types`, and what is wrong with their rows."""
    others = {name: kind for name, kind in types.items() if name != config.label}
    canonical, problems = parse_frame(frame, others, config.missing, decimal)
    labels, label_problems = parse_labels(frame[config.label], config, classes, decimal)
    canonical.insert_column(list(types).index(config.label), labels)
    problems += label_problems
    if config.weight:
        problems += weight_problems(canonical[config.weight])
    return canonical, problems
