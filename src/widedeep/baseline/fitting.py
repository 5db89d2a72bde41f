"""Training both baselines on the rows that the model had, held out in the same way."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from widedeep.baseline.features import Features
from widedeep.baseline.trees import SETTINGS, Examples, Trees
from widedeep.columns.folds import draw_lots
from widedeep.columns.targets import labels_and_weights
from widedeep.config.schema import Config
from widedeep.inference.sampling import sample_rows
from widedeep.sources.splits import Splits
from widedeep.support.errors import InputError
from widedeep.support.terminal import progress
from widedeep.tasks import Task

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
    folds: int  # over the training and validation rows, as for `model.members`; with 1, the splits stay apart
    max_rows: int | None = None

    @property
    def judged_split(self) -> str | None:
        """The rows that no contender has trained on."""
        if self.splits.rows("test"):
            return "test"
        return "validation" if self.folds == 1 and self.splits.rows("validation") else None


@dataclass
class Outcome:
    """What a baseline's run records."""

    metrics: dict[str, dict[str, float]] = field(default_factory=dict)  # by split
    logits: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))  # of the judged split
    parameters: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0


def fit_baselines(setup: Setup) -> dict[str, Outcome]:
    """`boosting` and `constant`."""
    task, splits, started = setup.task, setup.splits, time.perf_counter()
    rows, folds, lots = _draw_rows(setup)
    labels, weights = labels_and_weights(rows, task)
    learned = folds != 0 if setup.folds == 1 else np.ones(len(folds), bool)
    if not weights[learned].any():
        raise InputError("No training row has a weight above zero. Check data.weight and data.split.")
    weights = weights / weights[learned].mean()  # the trees' penalty suits weights around 1
    constant = task.constant_logits(labels[learned], weights[learned])

    members, held_out = [], np.tile(constant, (len(folds), 1))
    with progress("Boosting", setup.folds) as show:
        for fold in range(setup.folds):
            watched, trained = folds == fold, (folds != fold) & (weights > 0)
            if not trained.any():
                raise InputError("All the training rows are in one fold.", setting="model.members=1")
            features = Features(setup.config)
            matrix = features.fit(rows.filter(trained), task.truths(labels[trained]), weights[trained], lots[trained])
            train = Examples(matrix, labels[trained], weights[trained])
            matrix = features(rows.filter(watched)) if watched.any() else matrix[:0]
            stop = Examples(matrix, labels[watched], weights[watched])
            trees = Trees(task, train, stop, features.is_category, setup.config.seed)
            if watched.any():
                held_out[watched] = trees.logits(stop.matrix)
            members.append((features, trees))
            del matrix, train, stop  # before the next fold's are made
            show(fold + 1)

    used, total = int(learned.sum()), splits.rows("train") + splits.rows("validation") * (setup.folds > 1)
    rounds = round(np.mean([trees.rounds for _, trees in members]))
    parameters = {**SETTINGS, "rounds": rounds, "folds": setup.folds, "rows": used}
    boosting = Outcome(parameters=parameters, notes=list(_notes(members[0][0], rounds, used, total)))
    boosting.seconds = time.perf_counter() - started
    outcomes = {"boosting": boosting, "constant": Outcome(parameters={"rows": used})}

    def record(split: str, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        for name, scores in (("boosting", logits), ("constant", np.tile(constant, (len(logits), 1)))):
            outcomes[name].metrics[split] = task.evaluate(labels, scores, weights)
            if split == setup.judged_split:
                outcomes[name].logits = scores

    def scored(batch: pl.DataFrame) -> tuple[np.ndarray, ...]:
        logits = np.mean([trees.logits(features(batch)) for features, trees in members], axis=0)
        return logits, *labels_and_weights(batch, task)

    if setup.folds > 1:
        record("validation", held_out, labels, weights)
    for split in filter(splits.rows, ["test"] if setup.folds > 1 else ["validation", "test"]):
        record(split, *map(np.concatenate, zip(*map(scored, splits.batches(split, rows=_SCORED_ROWS)), strict=True)))
    return outcomes


def _draw_rows(setup: Setup) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
    """The training and validation rows, or a sample; the fold that holds each out, or -1; and each one's lot."""
    data, splits = setup.config.data, setup.splits
    needed = list(dict.fromkeys([*setup.config.inputs(), *setup.task.columns, *filter(None, [data.weight])]))
    fold, lot = (max(needed, key=len) + suffix for suffix in (" fold", " lot"))  # names that no column has

    def batches() -> Iterator[pl.DataFrame]:
        for split, place in (("train", -1), ("validation", 0)):
            for batch in splits.batches(split):  # in the batches of `prepare`, on which lots depend
                lots = draw_lots(batch, data)[:, 0].astype(np.float64)
                folds = lots * setup.folds if setup.folds > 1 else np.full(len(lots), place)
                added = [pl.Series(fold, folds.astype(np.int32)), pl.Series(lot, lots)]
                yield pl.DataFrame([*(batch[name] for name in needed), *added])

    rows = sample_rows(batches(), setup.max_rows or _rows_that_fit(setup))
    return rows, rows[fold].to_numpy(), rows[lot].to_numpy()


def _rows_that_fit(setup: Setup) -> int:
    """The matrix's width is known only once the features are fitted, so they are tried on a few rows."""
    if (total := setup.splits.rows("train") + setup.splits.rows("validation")) <= _PROBED_ROWS:
        return total
    rows = next(setup.splits.batches("train", rows=_PROBED_ROWS))
    truths, ones = setup.task.truths(labels_and_weights(rows, setup.task)[0]), np.ones(rows.height)
    width = Features(setup.config).fit(rows, truths, ones, ones).shape[1] + 3 * len(setup.task.outputs)
    return int(np.clip(MAX_CELLS // width, _PROBED_ROWS, MAX_ROWS))


def _notes(features: Features, rounds: int, used: int, total: int) -> Iterator[str]:
    if used < total:
        yield f"Boosting trained on a sample, {used:,} of {total:,} rows, which favours the model. Raise --max-rows."
    if rounds > 0.95 * SETTINGS["max_iter"]:
        yield f"Boosting was still improving at its limit of {SETTINGS['max_iter']:,} rounds."
    for remark, names in features.notes.items():
        more = f" and {len(names) - _MAX_NAMES_LISTED} more" * (len(names) > _MAX_NAMES_LISTED)
        yield remark.format(", ".join(map(repr, names[:_MAX_NAMES_LISTED])) + more)
