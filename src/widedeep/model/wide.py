"""The wide side: bias + Σ table[id] + values · weights. Everything starts at zero."""

import tensorflow as tf

from widedeep.columns.batch import Features
from widedeep.columns.layout import Layout
from widedeep.config.schema import Config
from widedeep.model.tables import Table, TableColumn


class Wide:
    def __init__(self, config: Config, layout: Layout, logit_dimension: int) -> None:
        self.variables = {"wide/bias": tf.Variable(tf.zeros([logit_dimension]))}
        self.rows: dict[str, dict[str, range]] = {}

        self._numeric = [name for name in config.wide_columns if layout[name].form == "values"]
        if self._numeric:
            self.rows["wide/values"] = consecutive_rows({name: layout[name].size for name in self._numeric})
            count = sum(layout[name].size for name in self._numeric)
            self.variables["wide/values"] = tf.Variable(tf.zeros([count, logit_dimension]))

        sparse = [TableColumn(n, config.model.wide_combiner) for n in config.wide_columns if n not in self._numeric]
        self._table = Table(sparse, layout, logit_dimension, tf.zeros) if sparse else None
        if self._table:
            self.rows["wide/table"] = self._table.rows
            self.variables["wide/table"] = self._table.variable

    def __call__(self, features: Features) -> tf.Tensor:
        """Logits, [rows, logit_dimension]."""
        terms = [tf.reduce_sum(block.vectors, axis=1) for block in self._table.look_up(features)] if self._table else []
        if self._numeric:
            terms.append(tf.matmul(features.values_of(self._numeric), self.variables["wide/values"]))
        return tf.nn.bias_add(tf.add_n(terms), self.variables["wide/bias"])


def consecutive_rows(sizes: dict[str, int]) -> dict[str, range]:
    rows, start = {}, 0
    for name, size in sizes.items():
        rows[name] = range(start, start + size)
        start += size
    return rows
