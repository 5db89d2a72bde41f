"""Fitting a trained model's fallbacks for unseen and missing values, which `model.id_dropout` describes.

Each set of columns is hidden in a sample of the training rows. Its correction is the slope and the shift with which the
logits best reproduce what the model predicts from whole rows (Platt scaling, with the model as the teacher). So a row
gets the average prediction over the values that it might have had, given its other columns. No weight changes.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import tensorflow as tf

from widedeep.core.columns.base import Categorical, Weighted
from widedeep.core.config.features import Embedding, Indicator
from widedeep.features.encoded import EncodedData
from widedeep.features.fallbacks import Correction, Fallbacks, hidden_columns, pack_flags, unpack_flags
from widedeep.features.inheritance import same_label, same_meaning
from widedeep.features.layout import Layout, build_layout
from widedeep.model.assembly import Assembly
from widedeep.model.head import Head
from widedeep.model.id_dropout import MAX_SLOPE, hide, membership
from widedeep.model.training.input_fn import WINDOW_BLOCKS, Chunk, InputFn
from widedeep.model.training.warm_start import TrainedModel
from widedeep.model.training.xla import repeatable_arithmetic

_MISSING_ROWS = 3  # from which the network is left to say what a missing value means
_OTHER_ROWS, _OTHER_SHARE = (30, 100), 0.02  # and an unseen one: this share of the rows, within those bounds
_RARE_COUNT, _RARE_ROWS = 2, 100  # given that many sampled rows with ids this rare, new ids are taken to be like those
_SAMPLE_ROWS = (256, 4096)  # for each set. All sets together score about an epoch's rows, within these bounds:
_LEAST_ROWS, _MOST_LOGITS = 1 << 14, 1 << 20
_MIN_SLOPE, _STEPS = 0.01, 50


def fit_fallbacks(
    assembly: Assembly, data: EncodedData, parent: TrainedModel | None, *, has_learned: bool
) -> Fallbacks | None:
    """`data` has the rows that were trained on. A warm start that has learned nothing keeps its parent's numbers."""
    config, head = assembly.config, assembly.head
    if head.task.implied_labels:  # there is no label to calibrate by
        return None
    if parent and parent.config.members != config.members:  # nothing was carried over
        parent = None
    layout = build_layout(config, data.statistics, config.features.columns)
    counts = _id_counts(assembly, data, layout)
    missing, untrained = list(_never_missing(assembly, parent)), dict(_untrained(assembly, counts, data, parent))
    hidden = hidden_columns(config, missing, untrained)
    if not hidden:
        return None
    found = {"missing": missing, "untrained": {name: pack_flags(flags) for name, flags in untrained.items()}}
    indicators = [name for name in config.deep_columns if isinstance(config.features.deep[name], Indicator)]
    shares = {name: (counts[name] / data.rows["train"]).tolist() for name in indicators if layout[name].form == "id"}
    if not has_learned:
        is_same = parent and same_label(config, assembly.statistics, parent.config, parent.statistics)
        inherited = parent.statistics.fallbacks if parent and is_same else None
        kept = [own for own in inherited.corrections if set(own.columns) <= assembly.layout.keys()] if inherited else []
        if not (inherited and kept):
            return None
        shares |= {name: own for name, own in inherited.shares.items() if len(own) == len(shares.get(name, ()))}
        return inherited.model_copy(update=found | {"corrections": kept, "shares": shares})

    # Corrections only roughly add up, so the usual ways to lack many columns at once get their own.
    by_column = dict(zip(untrained, hidden[len(missing) :], strict=True))
    categories = [names for name, names in by_column.items() if config.features.columns[name].category_sources]
    unions = [sorted(set(chain(*group))) for group in (categories, hidden[: len(missing)]) if group]
    sets = [list(names) for names in dict.fromkeys(map(tuple, hidden + unions))]
    scored = min(max(data.rows["train"], _LEAST_ROWS), _MOST_LOGITS // head.logit_dimension)
    scored //= 4 if assembly.statistics.member_weights else 1  # TensorFlow walks through trees slowly
    size = int(np.clip(scored // len(sets), *_SAMPLE_ROWS))
    rows = InputFn(data, layout, size, config.seed).training_batches(0, 1).rows
    rows = assembly.level.of_chunk(rows, layout)
    weights = rows.row_weights.astype(np.float64)
    if config.data.keep_negatives < 1:
        weights = weights / np.where(rows.labels[:, 0], 1, config.data.keep_negatives)
    by_set = np.tile(weights, (len(sets), 1))
    for name, names in by_column.items():
        if layout[name].form == "id":
            ids = rows.ids[:, layout[name].position]
            if (is_rare := (ids >= 0) & (counts[name][ids.clip(0)] <= _RARE_COUNT)).sum() >= _RARE_ROWS:
                by_set[sets.index(names)] = weights * is_rare

    whole, *partial = _raw_logits(assembly, rows, layout, [[], *sets], shares)
    # Trees that keep single rows know these by heart, and would teach too much confidence.
    trees = config.model.trees
    by_heart = bool(trees and trees.min_count == 1 and "trees" in assembly.statistics.member_weights)
    # Logits that say nothing come last, and their shift is the centre.
    logits, weights = np.stack([*partial, 0 * whole]), np.vstack([by_set, weights])
    slopes, terms = _platt(head, rows.labels, whole, logits, weights, 1.0 if by_heart else MAX_SLOPE)
    centre = terms[-1]
    for place, names in enumerate(sets):  # and where many ids have one row, they have learned what a new one means
        if by_heart and any((counts[name] == 1).sum() >= _RARE_ROWS for name in names if name in counts):
            slopes[place], terms[place] = 1.0, 0.0
    corrections = [
        Correction(columns=names, slope=slope.tolist(), shift=((term - centre) / slope + centre).tolist())
        for names, slope, term in zip(sets, slopes, terms, strict=False)
    ]
    return Fallbacks.model_validate(found | {"shares": shares, "centre": centre.tolist(), "corrections": corrections})


def _never_missing(assembly: Assembly, parent: TrainedModel | None) -> Iterator[str]:
    """The inputs whose missing values neither training, nor a parent, nor a setting has given a meaning."""
    config, statistics, columns = assembly.config, assembly.statistics, assembly.config.features.columns
    settled = {
        source
        for column in columns.values()
        for source in column.sources(columns)
        if getattr(column, "missing", None) == "drop" or (column.bands and getattr(column, "default", None) is not None)
    }
    if parent:
        inherited = parent.statistics.fallbacks
        settled |= parent.config.inputs().keys() - set(inherited.missing if inherited else ())
    for source in config.inputs():
        if source not in settled and statistics.missing_shares.get(source, 0) * statistics.rows < _MISSING_ROWS - 0.5:
            yield source


def _id_counts(assembly: Assembly, data: EncodedData, layout: Layout) -> dict[str, np.ndarray]:
    """How often training met each id of the used columns and of their parts. Terms of a text are all trained."""
    config, columns = assembly.config, assembly.config.features.columns
    parts = [part for name in config.used_columns for part in columns[name].parts(columns) if isinstance(part, str)]
    names = [n for n in sorted({*config.used_columns, *parts}) if not isinstance(columns[n], Weighted)]
    counts = {name: np.zeros(layout[name].size, np.int64) for name in names if layout[name].form != "values"}
    blocks = range(data.blocks("train") if counts else 0)
    for first in blocks[::WINDOW_BLOCKS]:
        rows = Chunk.of(data.read("train", blocks[first : first + WINDOW_BLOCKS]), layout)
        for name, count in counts.items():
            ids = rows.bags[name].ids if name in rows.bags else rows.ids[:, layout[name].position]
            np.add.at(count, ids[ids >= 0], 1)
    return counts


def _untrained(
    assembly: Assembly, counts: dict[str, np.ndarray], data: EncodedData, parent: TrainedModel | None
) -> Iterator[tuple[str, np.ndarray]]:
    """The columns that have ids which nothing has given a meaning, each with a flag for every id."""
    config, columns = assembly.config, assembly.config.features.columns
    embeddings = {
        n: u for n, u in config.features.deep.items() if n in config.deep_columns and isinstance(u, Embedding)
    }
    for name, count in counts.items():
        column, learned, use = columns[name], assembly.statistics.columns[name], embeddings.get(name)
        inner = [columns[part] for part in column.parts(columns) if isinstance(part, str)]
        if any(isinstance(own, Categorical) and own.drops_values for own in (column, *inner)):  # Estimator's rules
            continue
        known, listed = column.known_ids(learned), column.known_values(learned)
        sharing = [other for other, own in embeddings.items() if use and use.shared and own.shared == use.shared]
        flags = np.zeros(len(count), bool)
        if not any(embeddings[other].pretrained for other in (sharing or [name]) if other in embeddings):
            flags[:known] = sum(counts.get(other, count)[:known] for other in sharing or [name]) == 0
        if listed is not None:  # ids that stand for any other value need more rows
            needed = np.clip(_OTHER_SHARE * data.rows["train"], *_OTHER_ROWS)
            # Members also learn from the validation split, whose new values may be just one or two large groups.
            flags[len(listed) : known] = (
                np.minimum(count[len(listed) : known], learned.unseen_share * count.sum()) < needed
            )
            flags[known:] = count[known:] < _MISSING_ROWS
        if parent and name in parent.config.features.columns and same_meaning(name, config, parent.config):
            flags &= _untrained_in_parent(assembly, name, parent)
        if flags.any():
            yield name, flags


def _untrained_in_parent(assembly: Assembly, name: str, parent: TrainedModel) -> np.ndarray:
    was, inherited = parent.config.features.columns[name], parent.statistics.columns[name]
    packed = parent.statistics.fallbacks.untrained.get(name) if parent.statistics.fallbacks else None
    flags = unpack_flags(packed, was.width(inherited)) if packed else np.zeros(was.width(inherited), bool)
    ids = assembly.config.features.columns[name].parent_ids(assembly.statistics.columns[name], was, inherited)
    return (ids < 0) | flags[ids]


def _raw_logits(
    assembly: Assembly, rows: Chunk, layout: Layout, sets: list[list[str]], shares: dict[str, list[float]]
) -> list[np.ndarray]:
    """For each set of columns, the rows' raw logits with those hidden, as the mean of all members."""
    features = rows._replace(folds=rows.folds[:, :0]).features(layout)

    @tf.function(autograph=False)
    def scaled(hidden: tf.Tensor) -> tf.Tensor:
        partial = hide(features, tf.tile(hidden[None], [features.size, 1]), shares)
        parts = assembly.relative(partial).parts
        return tf.add_n([part for name, part in parts.items() if name not in ("offset", "floor")])

    with repeatable_arithmetic():
        return [scaled(hidden).numpy().astype(np.float64) / assembly.head.scale for hidden in membership(sets, layout)]


def _platt(
    head: Head, labels: np.ndarray, whole: np.ndarray, partial: np.ndarray, weights: np.ndarray, max_slope: float
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and terms, [sets, logits], with which slope · partial + term leaves the same residuals as `whole` does.

    `partial` is [sets, rows, logits] and `weights` [sets, rows]. Rprop finds them from the gradient's signs alone, so
    it needs no step size for each task, and no curvature, which a quantile's loss lacks.
    """
    weights = (weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300))[:, :, None]
    means = (weights * partial).sum(axis=1, keepdims=True)
    centred, repeated = partial - means, np.tile(labels.astype(np.float64), (len(partial), 1))
    centred *= np.ptp(partial, axis=1, keepdims=True) > 0  # or rounding would steer a slope that has no effect
    wanted = head.task.residuals(labels.astype(np.float64), head.offset + head.scale * whole)
    found = np.stack([np.ones_like(means), (weights * whole).sum(axis=1, keepdims=True)])
    steps, last = np.full_like(found, 0.05), np.zeros_like(found)
    for _ in range(_STEPS):
        logits = head.offset + head.scale * (found[0] * centred + found[1])
        gaps = weights * (
            head.task.residuals(repeated, logits.reshape(len(repeated), -1)).reshape(logits.shape) - wanted
        )
        signs = np.sign([(gaps * centred).sum(axis=1, keepdims=True), gaps.sum(axis=1, keepdims=True)])
        steps *= np.select([signs * last > 0, signs * last < 0], [1.2, 0.5], 1.0)
        last = np.where(signs * last < 0, 0, signs)
        found += steps * last
        found[0] = found[0].clip(_MIN_SLOPE, max_slope)
    return found[0, :, 0], (found[1] - found[0] * means)[:, 0]
