"""Statistics for a warm start: what the parent model learned has to keep its meaning."""

import numpy as np

from widedeep.columns.layout import column_size, known_ids
from widedeep.columns.statistics import ColumnStatistics, Statistics
from widedeep.config.columns import Bucketized, Column, Crossed, Numeric, RawKey, Vocabulary
from widedeep.config.features import cross_parts
from widedeep.config.schema import Config

# Settings that change which tokens a vocabulary has, or where a value is read from, but not what an id means.
_FREE_SETTINGS = {"source", "weights", "missing", "default", "values", "file", "min_count", "max_size", "oov_buckets"}


def inherit(config: Config, fitted: Statistics, parent_config: Config, parent: Statistics) -> Statistics:
    """`fitted`, with the parent's scaling and boundaries, and with its tokens kept in fitted vocabularies."""
    columns = dict(fitted.columns)
    for name, column in config.features.columns.items():
        if not same_meaning(name, config, parent_config):
            continue
        if isinstance(column, Numeric | Bucketized):
            columns[name] = parent.columns[name]
        elif isinstance(column, Vocabulary):
            parent_column = parent_config.features.columns[name]
            columns[name] = _inherit_tokens(column, columns[name], parent_column, parent.columns[name])
    label = parent.label if same_label(config, fitted, parent_config, parent) else fitted.label
    return fitted.model_copy(update={"columns": columns, "label": label})


def same_label(config: Config, statistics: Statistics, parent_config: Config, parent: Statistics) -> bool:
    def meaning(config: Config, statistics: Statistics) -> tuple[object, ...]:
        task = config.data.make_task(statistics.label.classes)
        return task.describe(), task.classes

    return meaning(config, statistics) == meaning(parent_config, parent)


def same_meaning(name: str, config: Config, parent_config: Config) -> bool:
    """Whether the parent has this column, defined so that its weights still apply."""
    return name in parent_config.features.columns and _meaning(name, config) == _meaning(name, parent_config)


def _meaning(part: str | RawKey, config: Config) -> object:
    if isinstance(part, RawKey):
        return part.source, config.data.types[part.source].item == "integer"
    column = config.features.columns[part]
    if isinstance(column, Crossed):
        parts = cross_parts(column, config.features.columns)
        return column.buckets, column.hash_key, [(inner, _meaning(inner, config)) for inner in parts]
    return column.model_dump(exclude=_FREE_SETTINGS)


def parent_ids(
    column: Column, learned: ColumnStatistics, parent_column: Column, parent_learned: ColumnStatistics
) -> np.ndarray:
    """For each id or float of a column, the parent's one that means the same, or -1."""
    ids = np.full(column_size(column, learned), -1)
    parent_size = column_size(parent_column, parent_learned)
    known, parent_known = known_ids(column, learned), known_ids(parent_column, parent_learned)
    if isinstance(column, Numeric):
        shared = min(len(ids), parent_size)
        ids[:shared] = np.arange(shared)
        return ids
    if isinstance(column, Vocabulary) and isinstance(parent_column, Vocabulary):
        position = {token: index for index, token in enumerate(parent_learned.vocabulary)}
        ids[: len(learned.vocabulary)] = [position.get(token, -1) for token in learned.vocabulary]
        if column.oov_buckets == parent_column.oov_buckets:
            ids[len(learned.vocabulary) : known] = np.arange(len(position), parent_known)
    else:
        ids[:known] = np.arange(known)
    if len(ids) > known and parent_size > parent_known:
        ids[known] = parent_known
    return ids


def _inherit_tokens(
    column: Vocabulary, fitted: ColumnStatistics, parent_column: Column, parent: ColumnStatistics
) -> ColumnStatistics:
    if column.values is None and column.file is None:
        # A token that today's data happens to lack keeps its row, as long as there is room.
        tokens = list(dict.fromkeys([*fitted.vocabulary, *parent.vocabulary]))[: column.max_size]
        fitted = fitted.model_copy(update={"vocabulary": tokens})

    # A cross hashes its parts' ids. So that its buckets keep their meaning, it goes on hashing the parent's.
    parent_codes = np.array(parent.cross_codes or range(column_size(parent_column, parent)), dtype=np.int64)
    ids = parent_ids(column, fitted, parent_column, parent)
    codes = np.empty_like(ids)
    codes[ids >= 0] = parent_codes[ids[ids >= 0]]
    codes[ids < 0] = parent_codes.max(initial=-1) + 1 + np.arange((ids < 0).sum())
    return fitted.model_copy(update={"cross_codes": codes.tolist()})
