"""From a request's body to a model's rows."""

import polars as pl

from widedeep.inference.predictor import Predictor
from widedeep.server.bodies import read_body
from widedeep.server.limits import TooLargeError, check_texts

_MAX_ANSWERED_VALUES = 5_000_000


def request_rows(scorer: Predictor, body: bytes, content_type: str) -> pl.DataFrame:
    """In canonical form, which is what is scored and what is logged."""
    rows = read_body(body, content_type, scorer.request_types, scorer.optional)
    check_texts(rows, scorer.request_types)
    if rows.height > (most := _MAX_ANSWERED_VALUES // max(len(scorer.classes), 1)):
        raise TooLargeError(f"With {len(scorer.classes):,} classes, the limit is {most:,} rows. Send them in parts.")
    return scorer.parse(rows)
