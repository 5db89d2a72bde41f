"""From a request's body to a model's rows."""

import polars as pl

from widedeep.inference.inputs import canonical_inputs, refuse_ambiguous_numbers
from widedeep.inference.predictor import Predictor
from widedeep.server.bodies import read_body
from widedeep.server.limits import TooLargeError, check_texts
from widedeep.sources.problems import row_number
from widedeep.sources.totals import checked_table

_MAX_ANSWERED_VALUES = 5_000_000


def request_rows(scorer: Predictor, body: bytes, content_type: str) -> pl.DataFrame:
    """In canonical form, which is what is scored and what is logged."""
    rows = read_body(body, content_type, scorer.inputs)
    check_texts(rows, scorer.inputs)
    if rows.height > (most := _MAX_ANSWERED_VALUES // max(len(scorer.classes), 1)):
        raise TooLargeError(f"With {len(scorer.classes):,} classes, the limit is {most:,} rows. Send them in parts.")
    checked_table(rows, row_number, "score")
    refuse_ambiguous_numbers(rows, scorer.inputs, scorer.config.data)
    return canonical_inputs(rows, scorer.inputs, scorer.config.data.missing)
