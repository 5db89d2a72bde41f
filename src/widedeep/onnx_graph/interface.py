"""What a graph's inputs and outputs are. It is stored as JSON in the file's metadata, under `widedeep`."""

import math
from typing import Literal

from pydantic import BaseModel

from widedeep.column_kinds.base import NUMBER_DIGITS

FORMAT_VERSION = 1
METADATA_KEY = "widedeep"
ENTRIES_KEY = "widedeep.entries"  # in a model folder's graph: the outputs that hold `Encoder.entries`, by column


class Terms(BaseModel, frozen=True):
    """The settings of a text column that decide its terms."""

    unit: Literal["word", "character"]
    ngrams: list[int]
    max_length: int


class Input(BaseModel, frozen=True):
    name: str
    column: str
    type: str  # of the column
    holds: Literal["values", "lengths", "fingerprints", "terms", "term_counts"]
    dtype: Literal["string", "float64", "int64", "uint64"]
    description: str
    terms: Terms | None = None


class TextRules(BaseModel, frozen=True):
    word: str  # a regular expression
    folding: dict[str, str]  # the characters that change, and what each becomes


class Interface(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    inputs: list[Input]
    outputs: dict[str, str]  # each output's tensor
    missing: list[str] = []  # the texts that stood for a missing value in training
    text_rules: TextRules | None = None
    model_digest: str | None = None  # in an exported file


def spelling(number: float) -> str:
    """A number as a category, as `column_kinds.tensors.tokens` spells it."""
    return "" if math.isnan(number) else f"{number + 0.0:.{NUMBER_DIGITS}g}"
