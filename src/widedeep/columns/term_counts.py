"""The vocabulary of a text column, counted with the same ops that will encode it."""

import numpy as np
import polars as pl
import tensorflow as tf

from widedeep.column_kinds.base import ColumnStatistics
from widedeep.column_kinds.text import FreeText
from widedeep.columns.pieces import cut

# Nearly every n-gram of some texts is new, so counting needs memory in proportion to what it reads.
MAX_COUNTED_ENTRIES = 20_000_000


def fit_terms(column: FreeText, rows: pl.LazyFrame) -> ColumnStatistics:
    """The terms that most rows have. A lot of text is represented by a random sample of its rows."""
    texts = _sample(column, rows)
    pieces = [_count(column, texts[piece]) for piece in cut(column.most_entries(texts))]
    counts = pl.concat(pieces).group_by("term").agg(pl.col("rows").sum()).sort("rows", "term", descending=[True, False])
    kept = counts.filter(pl.col("rows") >= column.min_count).head(column.max_size)
    return ColumnStatistics(vocabulary=kept["term"].to_list(), unseen_share=_unseen_share(column, counts, kept.height))


def _sample(column: FreeText, rows: pl.LazyFrame) -> pl.Series:
    texts = rows.select(pl.col(column.source).str.head(column.max_length).alias("text")).drop_nulls()
    characters = texts.select(pl.col("text").str.len_chars().cast(pl.Int64).sum()).collect(engine="streaming").item()
    share, random = MAX_COUNTED_ENTRIES / max(characters * len(column.ngrams), 1), np.random.default_rng(0)
    kept = [batch["text"].filter(random.random(batch.height) < share) for batch in texts.collect_batches()]
    return pl.concat([pl.Series("text", dtype=pl.String), *kept])


def _count(column: FreeText, texts: pl.Series) -> pl.DataFrame:
    with tf.device("CPU"):
        terms, _, rows = tf.unique_with_counts(column.terms(tf.constant(texts.to_list(), tf.string))[0])
    spelt = pl.Series(terms.numpy().tolist(), dtype=pl.Binary).cast(pl.String)
    return pl.DataFrame({"term": spelt, "rows": rows.numpy()})


def _unseen_share(column: FreeText, counts: pl.DataFrame, kept: int) -> float:
    """The share of unknown words to expect in new rows: those that would be unknown had their own row been left out."""
    if not column.has_words:
        return 0.0
    words = counts.with_row_index("rank").filter(~pl.col("term").str.contains(" ", literal=True))
    unseen = words.filter((pl.col("rank") >= kept) | (pl.col("rows") <= column.min_count))
    return int(unseen["rows"].sum()) / max(int(words["rows"].sum()), 1)
