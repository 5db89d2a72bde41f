"""Canonical rows as the arrays that a graph takes."""

import farmhash
import numpy as np
import polars as pl

from widedeep.onnx_graph.interface import Input, Interface, spelling
from widedeep.support.terms import distinct_terms

_MISSING = {"string": "", "int64": -(2**63), "float64": np.nan}
_MANY = 256


def feeds(rows: pl.DataFrame, interface: Interface) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    items: dict[str, pl.Series] = {}
    counts = np.zeros(0, np.int64)
    for wanted in interface.inputs:  # in which a column's values come before all else of it, and terms before counts
        cells = rows.get_column(wanted.column)
        match wanted.holds:
            case "values":
                items[wanted.column] = _items(cells, wanted)
                arrays[wanted.name] = items[wanted.column].to_numpy()
            case "lengths":
                arrays[wanted.name] = cells.list.len().fill_null(0).cast(pl.Int64).to_numpy()
            case "fingerprints":
                arrays[wanted.name] = _fingerprints(items[wanted.column])
            case "terms":
                settings, rules = wanted.terms, interface.text_rules
                assert settings and rules
                terms, counts = distinct_terms(
                    cells, settings.unit, settings.ngrams, settings.max_length, word=rules.word, folding=rules.folding
                )
                arrays[wanted.name] = terms.to_numpy()
            case "term_counts":
                arrays[wanted.name] = counts
    return arrays


def _items(cells: pl.Series, wanted: Input) -> pl.Series:
    if wanted.type.endswith("_list"):
        cells = cells.filter(cells.list.len().fill_null(0) > 0).explode()
    # Asking first saves most of the time that a single row takes.
    return cells.fill_null(_MISSING[wanted.dtype]) if cells.has_nulls() else cells


def _fingerprints(values: pl.Series) -> np.ndarray:
    if len(values) > _MANY and len(distinct := values.unique()) <= len(values) // 2:
        return values.replace_strict(distinct, pl.Series(_fingerprints(distinct)), return_dtype=pl.UInt64).to_numpy()
    texts = values.to_list() if values.dtype == pl.String else map(spelling, values.to_list())
    return np.fromiter(map(farmhash.fingerprint64, map(str.encode, texts)), np.uint64, len(values))
