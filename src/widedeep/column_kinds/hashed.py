"""The bucket that a value's text hashes to, as in tf.feature_column."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from widedeep.column_kinds.base import CATEGORY_TYPES, Buckets, Categorical, ColumnStatistics, Values

if TYPE_CHECKING:
    import tensorflow as tf


class Hashed(Categorical):
    readable = CATEGORY_TYPES
    is_hashed = True

    kind: Literal["hashed"]
    buckets: Buckets

    @property
    def category_sources(self) -> list[str]:
        return [self.source]

    def known_ids(self, learned: ColumnStatistics) -> int:
        return self.buckets

    def ids(self, values: Values) -> tuple[tf.Tensor, tf.Tensor]:
        import tensorflow as tf

        from widedeep.column_kinds.tensors import is_missing, tokens

        ids = tf.strings.to_hash_bucket_fast(tokens(values.items), self.buckets)
        return ids, is_missing(values.items, estimator_rule=self.missing == "drop")
