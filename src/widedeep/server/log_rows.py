"""From answered requests to rows of the log, with the shadow's predictions. None of this is on a request's path."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from widedeep.config.data import InputType
from widedeep.inference.inputs import blank_row
from widedeep.inference.predictor import PREDICTION_KEYS, Predictor
from widedeep.server import log_format as columns
from widedeep.server.bodies import read_body
from widedeep.server.following import Served
from widedeep.server.log_format import Header, LoggedModel
from widedeep.server.scoring import request_rows
from widedeep.sources.values import canonical_frame
from widedeep.support.errors import InputError

Warn = Callable[[str, Exception], None]


@dataclass(frozen=True)
class Answered:
    """One request, with the models that were in use when it came."""

    id: str
    time: datetime
    body: bytes
    content_type: str
    served: Served
    shadow: Served | None
    inputs: pl.DataFrame  # canonical
    predictions: pl.DataFrame


def header_of(request: Answered) -> Header:
    def logged(served: Served) -> LoggedModel:
        task = served.scorer.task
        return LoggedModel.model_validate({**served.identity, "task": task.describe(), "outputs": task.outputs})

    return Header(model=logged(request.served), shadow=logged(request.shadow) if request.shadow else None)


def log_rows(requests: Sequence[Answered], keep: Sequence[str], warn: Warn) -> pl.DataFrame:
    """The requests must have the same models. `warn` is told why a request's cells are left null."""
    first, heights = requests[0], [request.inputs.height for request in requests]
    of_request = np.repeat(np.arange(len(requests)), heights)
    inputs = pl.concat([request.inputs for request in requests], rechunk=True)
    predictions = pl.concat([request.predictions for request in requests], rechunk=True)
    found = [
        pl.Series(columns.TIME, [request.time for request in requests]).gather(of_request),
        pl.Series(columns.REQUEST_ID, [request.id for request in requests]).gather(of_request),
        pl.Series(columns.ROW, np.concatenate([np.arange(height) for height in heights])),
        *_identity(first.served, columns.MODEL, inputs.height),
        *(pl.concat([_kept(request, name, warn) for request in requests]) for name in keep if name not in inputs),
        *inputs,
        *(column.alias(columns.PREDICTED + column.name) for column in predictions),
    ]
    if first.shadow:
        shadowed = _shadowed(first.shadow.scorer, requests, inputs, warn)
        taken = {column.name for column in found}
        found += _identity(first.shadow, columns.SHADOW_MODEL, inputs.height)
        found += [column for column in shadowed if column.name not in taken]
    return pl.DataFrame(found).rechunk()


def _identity(served: Served, prefix: str, rows: int) -> list[pl.Series]:
    return [
        pl.repeat(value, rows, dtype=pl.String, eager=True).alias(prefix + key)
        for key, value in served.identity.items()
    ]


def _kept(request: Answered, name: str, warn: Warn) -> pl.Series:
    """A field that the model doesn't read, as text. It is null if the request lacks it."""
    types = {name: InputType(type="text")}
    try:
        values = canonical_frame(read_body(request.body, request.content_type, types), types)[name]
        if len(values) == request.inputs.height:
            return values
    except InputError as error:
        warn(f"A request is logged without {name!r}", error)
    return pl.Series(name, dtype=pl.String).clear(request.inputs.height)


def _shadowed(shadow: Predictor, requests: Sequence[Answered], inputs: pl.DataFrame, warn: Warn) -> pl.DataFrame:
    """The shadow's inputs and predictions, which are null for a request that it can't score."""
    if _reads_alike(shadow, requests[0].served.scorer):
        with suppress(Exception):  # one by one, below, a bad request spoils only its own rows
            return _scored(shadow, pl.DataFrame([inputs[name] for name in shadow.inputs]))
    nothing, parts = _scored(shadow, shadow.complete(blank_row(shadow.request_types))).clear(), []
    for request in requests:
        try:
            part = _scored(shadow, request_rows(shadow, request.body, request.content_type))
            if part.height != request.inputs.height:
                raise InputError(f"It finds {part.height:,} rows in a request of {request.inputs.height:,}.")
        except Exception as error:
            warn("The shadow can't score a request", error)
            part = nothing.clear(request.inputs.height)
        parts.append(part)
    return pl.concat(parts)


def _reads_alike(shadow: Predictor, served: Predictor) -> bool:
    """Whether the rows that were parsed for the one serve the other, which can then score many requests at once."""
    ours, theirs = shadow.config.data, served.config.data
    has_same_types = all(served.inputs.get(name) == kind for name, kind in shadow.inputs.items())
    has_own_tables = bool(shadow.optional)  # whose values may be newer
    return (
        has_same_types
        and not has_own_tables
        and (ours.missing, ours.format.decimal) == (theirs.missing, theirs.format.decimal)
    )


def _scored(shadow: Predictor, rows: pl.DataFrame) -> pl.DataFrame:
    outputs = shadow.outputs(rows, [*PREDICTION_KEYS, "logits"])
    predictions = [column.alias(columns.SHADOW_PREDICTED + column.name) for column in shadow.prediction_frame(outputs)]
    logits = pl.Series(columns.SHADOW_LOGITS, outputs["logits"].astype(np.float64)).arr.to_list()
    return rows.hstack([*predictions, logits])
