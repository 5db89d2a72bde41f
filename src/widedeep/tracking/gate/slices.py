"""Dividing the gate's rows into segments, which it calls slices, and into the units that are resampled."""

from contextlib import suppress

import numpy as np
import polars as pl

from widedeep.core.config.promotion import PromotionConfig
from widedeep.core.errors import InputError
from widedeep.evaluation.estimates import units_of
from widedeep.evaluation.evaluator import Rows
from widedeep.evaluation.segments.division import SegmentColumns
from widedeep.serving.folder import ModelFolder
from widedeep.tracking.gate.rows import types_of


def find_slices(rows: Rows, model: ModelFolder, rules: PromotionConfig, warnings: list[str]) -> SegmentColumns:
    """Those that the rules name, or else the usual ones and the model's `report.segments`, if the rows have these."""
    if rules.slices is not None:
        try:
            return _gathered(SegmentColumns(model, rules.slices), rows, model)
        except InputError as error:
            raise InputError(f"promotion.slices: {error}") from None
    try:
        return _gathered(SegmentColumns(model, model.config.report.segments, usual=True), rows, model)
    except InputError as error:
        warnings.append(f"The slices of report.segments are left out: {error}")
        return _gathered(SegmentColumns(model, None), rows, model)


def _gathered(columns: SegmentColumns, rows: Rows, model: ModelFolder) -> SegmentColumns:
    for batch in rows.read_completed(model, dict(columns.types)) if columns.types else ():
        columns.add(batch)
    return columns


def find_units(rows: Rows, model: ModelFolder, count: int) -> np.ndarray:
    """Each row's group or user, if the model's data has them and these rows have that column; else the row itself."""
    if column := model.config.data.unit_column:
        with suppress(InputError):
            return units_of(pl.concat([batch[column] for batch in rows.read(model, types_of(model, [column]))]))
    return np.arange(count)
