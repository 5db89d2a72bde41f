"""The validation rows of a finished model as an interval learns from them, and the interval that they give."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import tensorflow as tf

from widedeep.core.config.model import TreesConfig
from widedeep.core.config.schema import Config
from widedeep.core.errors import InputError
from widedeep.core.tasks.decision import Decision
from widedeep.core.tasks.number import IntervalCoverage
from widedeep.features.batch import Features
from widedeep.features.encoded import RELEARNED, EncodedData
from widedeep.features.folds.base import stored_draws
from widedeep.features.layout import build_layout
from widedeep.model.assembly import Assembly
from widedeep.model.intervals.bounds import Interval, centre_of, in_new_group, relative
from widedeep.model.intervals.conformal import Errors, effective_rows, fit_interval, rows_needed
from widedeep.model.members.trees.inputs import InputPlan
from widedeep.model.training.input_fn import chunks_of
from widedeep.model.training.validation import Validated

_MAX_ROWS, _MAX_CELLS = 30_000, 5_000_000  # that many rows pin a coverage of 80% to a quarter of a point


def check_rows(config: Config, rows: Validated) -> None:
    """Refuse validation rows that are too few for `decision.coverage`, before anything is trained."""
    coverage, count = config.decision.coverage or 0.0, round(effective_rows(rows.weights.astype(np.float64)))
    if count < (needed := rows_needed(coverage)):
        found = (
            f"{count:,}" if count == len(rows.weights) else f"{len(rows.weights):,}, which weigh as much as {count:,}"
        )
        cause = f"an interval that covers {100 * coverage:g}% needs {needed:,} held-out rows, and there are {found}."
        raise InputError(cause, place="decision.coverage", fix="Lower it, or hold out more with data.split.validation")


def interval_of(
    model: Assembly,
    data: EncodedData,
    splits: Mapping[str, Validated],
    refit: tuple[Assembly, EncodedData] | None = None,
) -> tuple[Interval, Decision]:
    """`splits` are the validation splits of `data`, with the logits that `model` gives rows that are new to it.

    A `refit` of the model has learned from them, and has other ids and scales. Its interval goes by the first model's
    errors, and by the same rows in its own encoding.
    """
    owner, config = refit[0] if refit else model, model.config
    coverage = config.decision.coverage or 0.0
    is_new = _new_groups(model, data, splits)
    splits = {"validation": splits["validation"]} if is_new is None else splits
    rows, plan = Validated.joined(splits.values()), InputPlan.of(config, owner.layout, 1)
    plan = plan._replace(crosses=plan.crosses[~plan.are_pairs])
    most = max(min(_MAX_ROWS, _MAX_CELLS // (plan.width(owner.layout, 1) + 1)), 10 * rows_needed(coverage))
    counted = np.flatnonzero(rows.weights > 0)
    picked = np.sort(np.random.default_rng(config.seed).permutation(counted)[:most])

    shown = (model.shown(None, features) for features in _features(config, data, splits))
    if refit:  # with those values hidden that were new to the first model, as the refit's own new ones will be
        pairs = zip(shown, _features(config, refit[1], (RELEARNED[split] for split in splits)), strict=True)
        shown = (replace(own, shown=first.shown) for first, own in pairs)
    parts, done = [], 0
    for features in shown:
        own = picked[(done <= picked) & (picked < done + int(features.size))] - done
        parts.append([tensor.numpy()[own] for tensor in (*plan(features, owner.layout), owner.level.of(features))])
        done += int(features.size)
    plain, keys, level = map(np.concatenate, zip(*parts, strict=True))

    centre = centre_of(model, tf.constant(model.head.task.expectations(rows.logits[picked].astype(np.float64))))
    predictions = relative(owner, centre, level).numpy()[:, 0].astype(np.float64)
    errors = ((rows.labels[picked] - centre.numpy()) / level)[:, 0]
    draws = np.concatenate([stored_draws(data.read(split, [b])) for split in splits for b in range(data.blocks(split))])
    held_out = Errors(plain, keys, predictions, errors, rows.weights[picked].astype(np.float64), draws[picked])

    min_count = (config.model.trees or TreesConfig()).min_count
    fitted = fit_interval(held_out, coverage, min_count, config.seed, None if is_new is None else is_new[picked])
    decision = Decision(interval_rows=len(picked), promises={IntervalCoverage.name: (fitted.least, 1.0)})
    return Interval(plan, fitted.statistics, fitted.forest, fitted.scale), decision


def _new_groups(model: Assembly, data: EncodedData, splits: Mapping[str, Validated]) -> np.ndarray | None:
    """[rows of all splits]: which are of a group that the model doesn't know.

    None if it can't tell them, or if the others are too few. New groups, which err more, then stand for all.
    """
    if "validation_known" not in splits:
        return None
    new, known = (
        np.concatenate([in_new_group(model, own).numpy()[:, 0] > 0 for own in _features(model.config, data, [split])])
        for split in ("validation", "validation_known")
    )
    count = effective_rows(splits["validation_known"].weights[~known].astype(np.float64))
    return np.append(new, known) if new.all() and count >= rows_needed(model.config.decision.coverage or 0.0) else None


def _features(config: Config, data: EncodedData, splits: Iterable[str]) -> Iterator[Features]:
    layout = build_layout(config, data.statistics, config.features.columns)
    return (chunk.features(layout) for split in splits for chunk in chunks_of(data, split, layout))
