"""Giving classes, which a model holds as text, the type that the label had."""

import re
from collections.abc import Sequence

import polars as pl

_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}")
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")


def typed_classes(classes: Sequence[str]) -> pl.Series:
    """Flags if all are true or false, numbers if all are plain numbers, and else text. So `007` stays text."""
    texts = pl.Series(classes, dtype=pl.String)
    if {name.lower() for name in classes} <= {"true", "false"}:
        return texts.str.to_lowercase() == "true"
    if all(map(_WHOLE.fullmatch, classes)):
        return texts.cast(pl.Int64)
    return texts.cast(pl.Float64) if all(map(_DECIMAL.fullmatch, classes)) else texts
