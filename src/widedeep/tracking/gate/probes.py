"""Trying a model as its callers will: with missing values, with unseen values, and on one row at a time."""

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from widedeep.core.config.schema import Config
from widedeep.data.values.parse import canonical_frame, dtype_of
from widedeep.serving.folder import ModelFolder
from widedeep.serving.predictor import Predictor
from widedeep.tracking.gate.constraints import check_monotone
from widedeep.tracking.gate.verdict import Check

_UNSEEN = {"text": "never seen ∅", "integer": 987_654_321, "number": -987_654.5, "datetime": 4_102_444_800.0}
PROBED_ROWS = 50
_WARM_UP_CALLS, _TIMED_CALLS = 3, 31


class ModelError(Exception):
    """A model doesn't load or can't score, through no fault of the rows or of the machine."""


@contextmanager
def model_errors(*others: type[Exception]) -> Iterator[None]:
    """Raise a ModelError for whatever the block raises, but for the machine's faults and for `others`."""
    passed: tuple[type[Exception], ...] = (MemoryError, OSError, *others)
    try:
        yield
    except passed:
        raise
    except Exception as error:
        raise ModelError(_first_line(error)) from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__


def probe(model: ModelFolder, rows: pl.DataFrame | None, dry_run: bool, budget_ms: float | None) -> list[Check]:
    """The results of the sweeps, the dry run and the timing, where they are asked for. `rows` are canonical."""
    with model_errors():
        predictor = Predictor(model)
        rows = None if rows is None else pl.DataFrame([rows[name] for name in predictor.inputs])
        checks = check_monotone(predictor, rows) + ([check_dry_run(predictor, rows)] if dry_run else [])
        return checks + ([check_latency(predictor, rows, budget_ms)] if budget_ms and rows is not None else [])


def check_dry_run(predictor: Predictor, rows: pl.DataFrame | None) -> Check:
    """Each input in turn is left out of a real row, and then made up; and so are all of them at once."""
    example = rows.row(0, named=True) if rows is not None else None
    cases = dict(_awkward_rows(predictor.config, example))
    schema = {name: dtype_of(kind) for name, kind in predictor.inputs.items()}
    for case, row in cases.items():
        try:
            outputs = predictor.outputs(canonical_frame(pl.DataFrame([row], schema=schema), predictor.inputs))
        except Exception as error:  # whatever it is, a caller would meet it too
            return Check.of("dry run", False, f"with {case}, it raises: {_first_line(error)}")
        numbers = [values for values in outputs.values() if values.dtype.kind == "f"]
        if not all(len(values) == 1 and np.isfinite(values).all() for values in numbers):
            return Check.of("dry run", False, f"with {case}, its prediction is not a finite number")
    return Check.of("dry run", True, f"{len(cases)} rows with missing and unseen values have finite predictions")


def _awkward_rows(config: Config, example: dict[str, Any] | None) -> Iterator[tuple[str, dict[str, Any]]]:
    inputs, columns = config.inputs(), [config.features.columns[name] for name in config.used_columns]
    sizes = {c.sources(config.features.columns)[0]: c.vector_size for c in columns if c.vector_size > 1}
    missing: dict[str, Any] = {name: [] if kind.is_list else None for name, kind in inputs.items()}
    unseen = {
        name: [_UNSEEN[kind.item]] * sizes.get(name, 1) if kind.is_list else _UNSEEN[kind.item]
        for name, kind in inputs.items()
    }
    # A list and its weights must be equally long, so they change together.
    linked = {name: {name} for name in inputs}
    for source, weights in filter(None, (column.weighted_pair for column in columns)):
        unseen[weights] = [1.0] if inputs[weights].is_list else 1.0
        group = linked[source] | linked[weights]
        linked |= dict.fromkeys(group, group)
    for kind, replaced in (("missing", missing), ("unseen", unseen)):
        for name in inputs if example else ():
            yield f"{name!r} {kind}", (example or {}) | {other: replaced[other] for other in linked[name]}
        yield f"every input {kind}", replaced


def check_latency(predictor: Predictor, rows: pl.DataFrame, budget_ms: float) -> Check:
    seconds = []
    for call in range(_WARM_UP_CALLS + _TIMED_CALLS):
        row, started = rows.slice(call % rows.height, 1), time.perf_counter()
        predictor.predict(row)
        seconds.append(time.perf_counter() - started)
    median = 1000 * statistics.median(seconds[_WARM_UP_CALLS:])
    detail = f"{median:.1f} ms for one row; the budget is {budget_ms:g} ms"
    return Check.of("latency", median <= budget_ms, detail, candidate=median, limit=budget_ms)
