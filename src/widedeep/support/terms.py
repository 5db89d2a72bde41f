"""The words and n-grams of free text, in Polars. They are those that `column_kinds.terms` finds in TensorFlow."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl


def distinct_terms(
    texts: pl.Series, unit: str, sizes: Sequence[int], max_length: int, *, word: str, folding: Mapping[str, str]
) -> tuple[pl.Series, np.ndarray]:
    """Each text's different runs of `sizes` words or characters, end to end, and how many each text has.

    `folding` holds the characters that change, and `word` is the regular expression of a word.
    """
    text = _folded(texts.fill_null("").str.slice(0, max_length), folding).str.slice(0, max_length)
    text = text.str.replace_all("  +", " ").str.strip_chars(" ")
    if unit == "word":
        units, separator = text.str.extract_all(word), " "
    else:  # with a space at each end, the first and last words look like any other
        units, separator = text.str.replace("(?s)^(.+)$", " ${1} ").str.extract_all("(?s)."), ""
    counts = units.list.len().to_numpy()
    found = pl.DataFrame(
        {"row": np.repeat(np.arange(len(texts)), counts), "unit": units.filter(counts > 0).explode().drop_nulls()}
    )
    runs = [
        found.select(
            "row",
            term=pl.concat_str([pl.col("unit").shift(-place) for place in range(size)], separator=separator),
            last_row=pl.col("row").shift(1 - size),
        ).filter(pl.col("row") == pl.col("last_row"))
        for size in sizes
    ]
    terms = pl.concat(runs).unique(["row", "term"], keep="first", maintain_order=True).sort("row", maintain_order=True)
    return terms["term"], np.bincount(terms["row"].to_numpy(), minlength=len(texts))


def _folded(texts: pl.Series, folding: Mapping[str, str]) -> pl.Series:
    # Only by the characters that occur, as preparing to search for all would take longer than a request.
    present = [character for character in set("".join(texts.to_list())) if character in folding]
    return texts.str.replace_many(present, [folding[character] for character in present]) if present else texts
