"""The request log's files: Parquet, with a model's inputs under their own names, and these columns beside them."""

import json
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel, ValidationError

from widedeep.core.errors import InputError
from widedeep.core.tasks.decision import Decision

FORMAT_VERSION = 1
METADATA_KEY = "widedeep.request_log"

TIME = "widedeep_time"
REQUEST_ID = "widedeep_request_id"
ROW = "widedeep_row"  # within its request, from 0
MODEL = "widedeep_model_"  # before name, version and digest
PREDICTED = "widedeep_predicted_"  # before each column of the answer
SHADOW_MODEL = "widedeep_shadow_model_"
SHADOW_PREDICTED = "widedeep_shadow_predicted_"
SHADOW_LOGITS = "widedeep_shadow_logits"  # from which any metric can be computed


class LoggedModel(BaseModel):
    name: str
    version: str | None
    digest: str
    task: dict[str, Any]  # as Task.describe gives it
    outputs: list[str]  # what each logit is of
    decision: Decision | None = None

    @property
    def logged_width(self) -> int:
        """Of SHADOW_LOGITS, in which an interval's bounds follow the logits."""
        return len(self.outputs) + 2 * bool(self.decision and self.decision.interval_rows)


class Header(BaseModel):
    """In a file's metadata. All its rows are from the same models."""

    format_version: int = FORMAT_VERSION
    model: LoggedModel
    shadow: LoggedModel | None = None


def read_header(path: Path) -> Header | None:
    """None for a file that is no request log."""
    try:
        with path.open("rb") as file:
            text = pl.read_parquet_metadata(file).get(METADATA_KEY) if file.read(4) == b"PAR1" else None
        if text is None:
            return None
        if (version := json.loads(text).get("format_version", 1)) > FORMAT_VERSION:
            cause = f"{path} has log format {version}, and this widedeep reads up to {FORMAT_VERSION}."
            raise InputError(cause, fix="Upgrade widedeep")
        return Header.model_validate_json(text)
    except (
        pl.exceptions.PolarsError,
        ValidationError,
        json.JSONDecodeError,
    ):  # the file's reader says what is wrong with it
        return None
