"""The words and n-grams of free text. They are those that `column_kinds.terms` finds in TensorFlow."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

_SPACES = re.compile("  +")


def distinct_terms(
    texts: pl.Series, unit: str, sizes: Sequence[int], max_length: int, *, word: str, folding: Mapping[str, str]
) -> tuple[pl.Series, np.ndarray]:
    """Each text's different runs of `sizes` words or characters, end to end, and how many each text has.

    `folding` holds the characters that change, and `word` is the regular expression of a word.
    """
    cells = [(text or "")[:max_length] for text in texts.to_list()]
    table = {ord(character): folding.get(character, character) for character in set("".join(cells))}
    cells = [_SPACES.sub(" ", text.translate(table)[:max_length]).strip(" ") for text in cells]
    if unit == "word":  # by Polars, as Python's regular expressions don't know Unicode's scripts
        rows, join = pl.Series(cells, dtype=pl.String).str.extract_all(word).to_list(), " ".join
    else:  # with a space at each end, the first and last words look like any other
        rows, join = [text and f" {text} " for text in cells], "".join
    terms: list[str] = []
    counts = []
    for units in rows:
        own = {join(units[start : start + size]): None for size in sizes for start in range(len(units) - size + 1)}
        terms += own
        counts.append(len(own))
    return pl.Series(terms, dtype=pl.String), np.array(counts, np.int64)
