"""Training both baselines on the rows that the model had, held out in the same way."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from widedeep.core.config.schema import Config
from widedeep.core.environment import usable_cores
from widedeep.core.errors import InputError
from widedeep.core.tasks import Task
from widedeep.core.terminal import progress
from widedeep.data.splits.folder import Splits
from widedeep.evaluation.baseline.features import TreeFeatures
from widedeep.evaluation.baseline.trees import SETTINGS, BaselineTrees, LabelledMatrix
from widedeep.features.folds.base import NO_FOLD, Folds, draws_of
from widedeep.features.targets import labels_and_weights
from widedeep.serving.sample import sample_rows

MAX_ROWS, MAX_CELLS = 1_000_000, 50_000_000  # cells of the matrix and the logits; the trees make a few copies
_PROBED_ROWS = 5000
_SCORED_ROWS = 16_384
_MAX_NAMES_LISTED = 5


@dataclass(frozen=True)
class Setup:
    """All that decides what the baselines learn."""

    config: Config
    task: Task
    splits: Splits
    folds: Folds
    max_rows: int | None = None

    @property
    def compared_split(self) -> str | None:
        """The rows that no contender has trained on."""
        return next(reversed(self.unseen_splits), None)

    @property
    def unseen_splits(self) -> list[str]:
        unseen = (split for split in ("validation", "test") if split not in self.folds.learned_splits)
        return list(filter(self.splits.rows, unseen))


@dataclass
class Outcome:
    """What a baseline's run records."""

    metrics: dict[str, dict[str, float]] = field(default_factory=dict)  # by split
    logits: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))  # of the compared split
    parameters: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0
    decision: dict[str, Any] | None = None  # its own, chosen on its held-out rows as the model's was


def fit_baselines(setup: Setup) -> dict[str, Outcome]:
    """`boosting` and `constant`."""
    task, splits, started = setup.task, setup.splits, time.perf_counter()
    count, (rows, folds, draws) = setup.folds.count, _draw_rows(setup)
    labels, weights = labels_and_weights(rows, task)
    learned = np.any([folds != fold for fold in range(count)], axis=0)
    if not weights[learned].any():
        raise InputError("No training row has a weight above zero. Check data.weight and data.split.")
    weights = weights / weights[learned].mean()  # the trees' penalty suits weights around 1
    constant = task.constant_logits(labels[learned], weights[learned])
    levels = _levels(rows, task)
    labels = labels / levels
    if (forecast := task.data.forecast) and not task.is_robust:
        weights = weights * forecast.level.weights(levels[:, 0], np)

    members, held_out = [], np.tile(constant, (len(folds), 1))
    with progress("Boosting", count) as show:
        for fold in range(count):
            watched, trained = folds == fold, (folds != fold) & (weights > 0)
            if not trained.any():
                raise InputError("All the training rows are in one fold.", setting="model.members=1")
            features = TreeFeatures(setup.config)
            matrix = features.fit(rows.filter(trained), task.truths(labels[trained]), weights[trained], draws[trained])
            train = LabelledMatrix(matrix, labels[trained], weights[trained])
            matrix = features(rows.filter(watched)) if watched.any() else matrix[:0]
            stop = LabelledMatrix(matrix, labels[watched], weights[watched])
            cores = setup.config.training.threads or usable_cores()
            trees = BaselineTrees(task, train, stop, features.is_category, setup.config.seed, cores)
            if watched.any():
                held_out[watched] = trees.logits(stop.matrix)
            members.append((features, trees))
            del matrix, train, stop  # before the next fold's are made
            show(fold + 1)

    used, total = int(learned.sum()), sum(map(splits.rows, setup.folds.learned_splits))
    rounds = round(np.mean([trees.rounds for _, trees in members]))
    parameters = {**SETTINGS, "rounds": rounds, "folds": count, "rows": used}
    boosting = Outcome(parameters=parameters, notes=list(_notes(members[0][0], rounds, used, total)))
    boosting.seconds = time.perf_counter() - started
    outcomes = {"boosting": boosting, "constant": Outcome(parameters={"rows": used})}

    def both(logits: np.ndarray) -> dict[str, np.ndarray]:
        return {"boosting": logits, "constant": np.tile(constant, (len(logits), 1))}

    tasks, is_judged = dict.fromkeys(outcomes, task), folds != NO_FOLD
    for name, scores in both(held_out[is_judged]).items() if task.wanted.given else ():
        decision = task.fit_decision(labels[is_judged], scores, weights[is_judged])
        tasks[name], outcomes[name].decision = task.deciding(task.wanted, decision), decision.model_dump()

    def record(split: str, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        for name, scores in both(logits).items():
            outcomes[name].metrics[split] = tasks[name].evaluate(labels, scores, weights)
            if split == setup.compared_split:
                outcomes[name].logits = scores

    def scored(batch: pl.DataFrame) -> tuple[np.ndarray, ...]:
        logits = np.mean([trees.logits(features(batch)) for features, trees in members], axis=0)
        levels = _levels(batch, task)
        return logits * levels if task.has_unit else logits + np.log(levels), *labels_and_weights(batch, task)

    if setup.folds.is_cross_validation:
        record("validation", held_out, labels, weights)
    for split in setup.unseen_splits:
        record(split, *map(np.concatenate, zip(*map(scored, splits.batches(split, rows=_SCORED_ROWS)), strict=True)))
    return outcomes


def _levels(rows: pl.DataFrame, task: Task) -> np.ndarray:
    """[rows, 1]: boosting learns a forecast relative to its level, as the model does."""
    return rows[task.data.level].to_numpy()[:, None] if task.data.level else np.ones((rows.height, 1))


def _draw_rows(setup: Setup) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
    """The training and validation rows, or a sample; the fold that holds each out, or -1; and each one's draw."""
    data, splits = setup.config.data, setup.splits
    needed = list(dict.fromkeys([*setup.config.inputs(), *setup.task.columns, *filter(None, [data.weight])]))
    fold, draw = (max(needed, key=len) + suffix for suffix in (" fold", " draw"))  # names that no column has

    def batches() -> Iterator[pl.DataFrame]:
        for split in ("train", "validation"):
            for batch in splits.batches(split):  # in the batches of `prepare`, on which draws depend
                draws = draws_of(batch, data)
                added = [pl.Series(fold, setup.folds.of_rows(split, draws)), pl.Series(draw, draws)]
                yield pl.DataFrame([*(batch[name] for name in needed), *added])

    rows = sample_rows(batches(), setup.max_rows or _rows_that_fit(setup))
    return rows, rows[fold].to_numpy(), rows[draw].to_numpy()


def _rows_that_fit(setup: Setup) -> int:
    """The matrix's width is known only once the features are fitted, so they are tried on a few rows."""
    if (total := setup.splits.rows("train") + setup.splits.rows("validation")) <= _PROBED_ROWS:
        return total
    rows = next(setup.splits.batches("train", rows=_PROBED_ROWS))
    truths, ones = setup.task.truths(labels_and_weights(rows, setup.task)[0]), np.ones(rows.height)
    width = TreeFeatures(setup.config).fit(rows, truths, ones, ones).shape[1] + 3 * len(setup.task.outputs)
    return int(np.clip(MAX_CELLS // width, _PROBED_ROWS, MAX_ROWS))


def _notes(features: TreeFeatures, rounds: int, used: int, total: int) -> Iterator[str]:
    if used < total:
        yield f"Boosting trained on a sample, {used:,} of {total:,} rows, which favours the model. Raise --max-rows."
    if rounds > 0.95 * SETTINGS["num_iterations"]:
        yield f"Boosting was still improving at its limit of {SETTINGS['num_iterations']:,} rounds."
    for remark, names in features.notes.items():
        more = f" and {len(names) - _MAX_NAMES_LISTED} more" * (len(names) > _MAX_NAMES_LISTED)
        yield remark.format(", ".join(map(repr, names[:_MAX_NAMES_LISTED])) + more)
