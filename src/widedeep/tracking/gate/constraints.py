"""The gate's rules for `model.monotone`: the candidate keeps the champion's constraints, and obeys its own."""

import polars as pl

from widedeep.evaluation.monotone import out_of_order, swept_values
from widedeep.features.inheritance import current_names
from widedeep.serving.folder import ModelFolder
from widedeep.serving.predictor import Predictor
from widedeep.serving.sample import typical_rows
from widedeep.tracking.gate.verdict import Check


def check_constraints(candidate: ModelFolder, champion: ModelFolder) -> list[Check]:
    """An input that the candidate doesn't read can't move it either way."""
    if not (promised := champion.config.constraints):
        return []
    kept, inputs = candidate.config.constraints, candidate.config.inputs()
    current = current_names(inputs, candidate.config)
    promised = {current.get(name, name): was for name, was in promised.items()}
    lost = [
        f"{was.direction} in {name!r}"
        for name, was in promised.items()
        if name in inputs and not (name in kept and kept[name].direction == was.direction)
    ]
    detail = f"the champion is {' and '.join(lost)}, and it is not. Put that back in model.monotone"
    return [Check.of("same constraints", not lost, detail if lost else "it keeps the champion's monotone inputs")]


def check_monotone(predictor: Predictor, rows: pl.DataFrame | None) -> list[Check]:
    """On the model's typical rows, and on any canonical `rows`."""
    if not (constraints := predictor.config.constraints):
        return []
    rows = pl.concat([*([] if rows is None else [rows]), typical_rows(predictor.inputs, predictor.folder.statistics)])
    broken = []
    for name, constraint in constraints.items():
        if count := out_of_order(predictor, rows, swept_values(predictor, rows, name), constraint.sign).sum():
            broken.append(f"it is not {constraint.direction} in {name!r} for {count} of {rows.height} rows")
    held = " and ".join(f"{constraint.direction} in {name!r}" for name, constraint in constraints.items())
    detail = "; ".join(broken) or f"it is {held} for all of {rows.height} rows, far beyond the usual values too"
    return [Check.of("monotone", not broken, detail)]
