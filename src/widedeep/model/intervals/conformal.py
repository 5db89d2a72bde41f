"""Fitting an interval to the errors of held-out rows, by conformal prediction.

1. Small trees learn the size of a row's error, and then the two quantiles of error / size that the interval should have
   as its ends. That is conformalized quantile regression (Romano, Patterson and Candès, 2019) on normalized errors.
2. Each row's score is the factor by which its interval would have to grow to hold its label. The trees are
   cross-validated, so a row's score comes from trees that never saw its error.
3. Of n scores, the ⌈(n + 1) × coverage⌉-th smallest becomes the factor for all rows.

The trees that ship are those of one fold. Trees of all rows would be a little better than the scores tell.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from widedeep.core.tasks.base import TINY
from widedeep.model.intervals.bounds import LEAST_REACH, Scale
from widedeep.model.members.trees.forest import Forest
from widedeep.model.members.trees.statistics import KeyStatistics

_FOLDS, _BLOCKS, _LEAST_FOLDS = 5, 15, 3
_KNOTS = 33
_ROUNDS, _PATIENCE = 200, 15
_LEAF_ROWS, _LEAF_MISSES = 30, 4  # a quantile's leaf needs some rows beyond it
_FINE, _HIT = 0.1, 0.01  # of a usual error: the least gap between knots, and an error that counts as none
_MOST_MISSES = 1.5  # times the share asked for
_ERRORS = 2  # standard errors
_OPTIONS = {
    "learning_rate": 0.15,
    "num_leaves": 8,
    "feature_fraction": 0.6,
    "max_bin": 63,
    "use_missing": False,
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


class Errors(NamedTuple):
    """Held-out rows that have a weight."""

    plain: np.ndarray  # float32 [rows, inputs]
    keys: np.ndarray  # int64 [rows, categories]
    predictions: np.ndarray  # float64 [rows]
    errors: np.ndarray  # float64 [rows]: the label less the prediction
    weights: np.ndarray  # float64 [rows]
    draws: np.ndarray  # float32 [rows]: close for rows of one group or of one period


class Fitted(NamedTuple):
    statistics: KeyStatistics
    forest: Forest
    scale: Scale
    least: float  # the coverage below which new rows are unlike these, and not just unlucky


def rows_needed(coverage: float) -> int:
    """So many that one label can lie beyond each bound.

    >>> rows_needed(0.8), rows_needed(0.99)
    (10, 200)
    """
    return math.ceil(round(2 / (1 - coverage), 6))


def effective_rows(weights: np.ndarray) -> float:
    """How many rows of equal weight would tell as much."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def conformal_quantile(scores: np.ndarray, weights: np.ndarray, coverage: float) -> float:
    """The least score that a new row's is at most, with that chance. With too few rows for it, the largest.

    >>> conformal_quantile(np.arange(1.0, 20), np.ones(19), 0.8)
    16.0
    """
    level = min(coverage * (1 + 1 / effective_rows(weights)) - 1e-9, 1.0)
    return float(np.quantile(scores, level, weights=weights, method="inverted_cdf"))


def fit_interval(rows: Errors, coverage: float, min_count: int, seed: int, is_new: np.ndarray | None = None) -> Fitted:
    """`min_count` rows are needed for a category's statistics. Those that `is_new` marks get their own factor."""
    weights, sizes = rows.weights / rows.weights.mean(), np.abs(rows.errors)
    usual = max(float(np.quantile(sizes[sizes > 0], coverage)) if sizes.any() else 0.0, TINY)
    logs, softness = np.log(sizes + _HIT * usual), _FINE * usual
    parts = [np.ones(len(weights), bool)] if is_new is None else [~is_new, is_new]
    usual_logs = [np.average(logs[own], weights=weights[own]) for own in parts]
    gap = usual_logs[-1] - usual_logs[0]  # which would otherwise drown what the trees are to learn
    logs -= gap * parts[-1]

    # Errors often grow with the prediction, and a power carries that on beyond the rows that trees have seen.
    spread = np.log(np.abs(rows.predictions) + softness)
    moments = np.cov(spread, logs, aweights=weights, ddof=0)
    power = float(np.clip(moments[0, 1] / (moments[0, 0] + TINY), 0, 1))
    logs -= power * spread

    knots, blocks = _knots(rows.predictions, softness), _blocks(rows.draws, seed)
    places = np.interp(rows.predictions, knots, np.arange(len(knots)))
    held_out = sorted((blocks % _FOLDS == fold for fold in np.unique(blocks % _FOLDS)), key=np.count_nonzero)
    folds = [_Fold(rows._replace(weights=weights), logs, places, own, min_count) for own in held_out]

    # The mean of the errors' roots, as that of the errors themselves would follow a few outliers.
    middle = np.average(logs, weights=weights)
    loss = {"objective": "gamma", "max_delta_step": 3, "min_data_in_leaf": _LEAF_ROWS, "seed": seed}
    roots = _grow(folds, [np.exp((logs - middle) / 2)] * len(folds), loss)
    ratios = rows.errors / np.exp(gap * parts[-1] + power * spread + middle + 2 * roots)  # [folds, rows]
    tail = (1 - coverage) / 2
    loss = {"objective": "quantile", "alpha": 1 - tail, "min_data_in_leaf": round(_LEAF_MISSES / tail), "seed": seed}
    needed = np.maximum(*(side / np.maximum(_grow(folds, side, loss), LEAST_REACH) for side in (-ratios, ratios)))
    scores = (needed * held_out).sum(axis=0)

    is_miss = sizes > _HIT * usual
    factors = [_factor(scores[own], weights[own], is_miss[own], coverage) for own in parts]
    error = max(
        _standard_error(scores[own] <= factor, weights[own], blocks[own], coverage)
        for own, factor in zip(parts, factors, strict=True)
    )
    forest = Forest.of([(0, {"leaf_value": middle / 2}), *folds[0].trees], np.array([2.0, 1.0, 1.0]))
    numbers = softness, power, factors[0], factors[-1] * np.exp(gap)
    scale = Scale(knots, *(np.array(number, np.float32) for number in numbers))
    return Fitted(folds[0].statistics, forest, scale, max(coverage - _ERRORS * error, 0.0))


def _factor(scores: np.ndarray, weights: np.ndarray, is_miss: np.ndarray, coverage: float) -> float:
    factor = conformal_quantile(scores, weights, coverage)
    # Any interval covers a row that is predicted exactly, as a sure zero is. Many such must not shrink the others'.
    if is_miss.any() and (wanted := 1 - _MOST_MISSES * (1 - coverage)) > 0:
        return max(factor, conformal_quantile(scores[is_miss], weights[is_miss], wanted))
    return factor


class _Fold:
    """The inputs and the trees of all rows but the `held_out` ones. `places` are the predictions' among the knots."""

    def __init__(
        self, rows: Errors, logs: np.ndarray, places: np.ndarray, held_out: np.ndarray, min_count: int
    ) -> None:
        self._weights, self._places, self._held_out = rows.weights, places, held_out
        learned, singles = ~held_out, np.zeros(rows.keys.shape[1], bool)
        self.statistics, own = KeyStatistics.fit(
            rows.keys[learned], singles, logs[learned, None], rows.weights[learned], rows.draws[learned], min_count
        )
        categories = np.zeros((len(places), own.shape[1]), np.float32)
        if own.size:
            categories[learned], categories[held_out] = own, self.statistics(rows.keys[held_out])
        self._inputs = np.hstack([rows.plain, categories])
        self.trees: list[tuple[int, dict[str, Any]]] = []  # as `Forest.of` takes them
        self._outputs = 0

    def start(self, targets: np.ndarray, loss: dict[str, Any]) -> Any:
        """A booster for one more output, which is judged on the held-out rows."""
        import lightgbm  # here, so that a model can be loaded and exported without it

        matrix, own, options = self._at(self._places.round()), self._held_out, _OPTIONS | loss
        learned = lightgbm.Dataset(matrix[~own], targets[~own], weight=self._weights[~own], params=options)
        judged = learned.create_valid(matrix[own], targets[own], self._weights[own], params=options)
        return lightgbm.Booster(options, learned).add_valid(judged, "held out")

    def finish(self, booster: Any, rounds: int) -> np.ndarray:
        """Keep its first rounds. Returns their output for every row, interpolated as the graph will."""
        self.trees += [(self._outputs, tree["tree_structure"]) for tree in booster.dump_model(rounds)["tree_info"]]
        self._outputs += 1
        left = np.floor(self._places)
        low, high = (booster.predict(self._at(at), 0, rounds, raw_score=True, num_threads=1) for at in (left, left + 1))
        return low + (self._places - left) * (high - low)

    def _at(self, places: np.ndarray) -> np.ndarray:
        return np.column_stack([self._inputs, places.astype(np.float32)])


def _grow(folds: list[_Fold], targets: Iterable[np.ndarray], loss: dict[str, Any]) -> np.ndarray:
    """Grow each fold's trees on its targets, all in step until their held-out loss stops falling. [folds, rows]."""
    boosters = [fold.start(own, loss) for fold, own in zip(folds, targets, strict=True)]
    losses: list[float] = []
    while len(losses) < _ROUNDS and len(losses) - np.argmin(losses or [0]) <= _PATIENCE:
        for booster in boosters:
            booster.update()
        losses.append(sum(booster.eval_valid()[0][2] for booster in boosters))
    return np.array([fold.finish(own, int(np.argmin(losses)) + 1) for fold, own in zip(folds, boosters, strict=True)])


def _knots(predictions: np.ndarray, gap: float) -> np.ndarray:
    """At least two quantiles of the predictions, at least `gap` apart."""
    steps = np.round(np.quantile(predictions, np.linspace(0, 1, _KNOTS)) / gap)
    knots = np.unique((steps * gap).astype(np.float32))
    return knots if len(knots) > 1 else np.append(knots, knots + np.abs(knots) + 1)


def _blocks(draws: np.ndarray, seed: int) -> np.ndarray:
    """Rows that belong together stay in one block, unless that leaves too few folds, as one cut-off of a log does."""
    blocks = (draws.astype(np.float64) * _BLOCKS).astype(np.int64)
    counts = np.bincount(blocks % _FOLDS)
    if np.count_nonzero(counts) >= _LEAST_FOLDS and counts.max() <= len(draws) / 2:
        return blocks
    return np.random.default_rng(seed).permutation(len(draws)) % _BLOCKS


def _standard_error(is_covered: np.ndarray, weights: np.ndarray, blocks: np.ndarray, coverage: float) -> float:
    """Of the coverage that the factor gives: a binomial share's, or more where whole groups or periods are missed."""
    shares = weights / weights.sum()
    deviations = np.bincount(blocks, shares * (is_covered - shares @ is_covered))
    return math.sqrt(max(float(deviations @ deviations), coverage * (1 - coverage) / effective_rows(weights)))
