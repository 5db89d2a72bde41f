"""Raw rows to labelled examples: inputs, label, weight and the split's column, each by its own rule."""

from collections.abc import Mapping, Sequence

import polars as pl

from widedeep.config.data import DataConfig, InputType
from widedeep.sources.labels import label_type, parse_labels, weight_problems
from widedeep.sources.problems import Problem
from widedeep.sources.values import parse_frame


def example_types(config: DataConfig, inputs: Mapping[str, InputType]) -> dict[str, InputType]:
    """The inputs, and the label and weight after them."""
    types = {**inputs, **{name: label_type(_of_label(config, name)) for name in config.labels}}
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
    others = {name: kind for name, kind in types.items() if name not in config.labels}
    canonical, problems = parse_frame(frame, others, config.missing, decimal)
    for name in config.labels:
        column = pl.Series(name, [1.0] * frame.height, pl.Float64) if implied_labels(config) else frame[name]
        labels, found = parse_labels(column, _of_label(config, name), classes, decimal, optional=bool(config.targets))
        canonical.insert_column(list(types).index(name), labels)
        problems += found
    if config.weight:
        problems += weight_problems(canonical[config.weight])
    return canonical, problems


def implied_labels(config: DataConfig) -> list[str]:
    """The label that no file holds, as every row of the ranking task is a positive."""
    return [config.label] if config.make_task().is_listwise else []


def _of_label(config: DataConfig, name: str) -> DataConfig:
    return config.of_target(name) if config.targets else config
