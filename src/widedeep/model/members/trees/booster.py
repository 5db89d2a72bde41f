"""One model of boosted trees, grown by LightGBM a few rounds at a time.

    logits = constant + unit × Σ trees

`constant` is the best prediction without any input. A label that has a unit is learned in standard deviations, so that
the settings mean the same for every label. A task with several objectives, such as quantiles, has trees for each.

With `signs`, LightGBM keeps every tree monotone in those inputs, and no difference is taken of them.
"""

from collections.abc import Callable, Mapping
from functools import partial
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from widedeep.core.config.model import TreesConfig
from widedeep.core.tasks import Task
from widedeep.model.members.trees.differences import Differences
from widedeep.model.members.trees.forest import Forest
from widedeep.model.members.trees.inputs import LearnedInputs
from widedeep.model.members.trees.statistics import KeyStatistics

_OBJECTIVES = {"logistic": "binary", "softmax": "multiclass", "squared_error": "regression"}  # others keep their name
_MAX_DEPTH = 10  # the graph takes that many steps in every tree
_LEAST_DRAWN = 20
_FEW_LEAVES, _FREE_LEVELS = 8, 2
_LEAST_DEVIATION = 1e-6  # of the label's own
_THREADED_ROWS = 50_000  # with fewer, threads mostly wait for each other


class TreeRows(NamedTuple):
    plain: np.ndarray  # float32 [rows, inputs]
    keys: np.ndarray  # int64 [rows, crosses]
    labels: np.ndarray  # float64 [rows, label width]
    weights: np.ndarray  # float64 [rows]
    draws: np.ndarray  # float32 [rows]
    folds: np.ndarray  # int32 [rows]

    def where(self, kept: np.ndarray) -> "TreeRows":
        return TreeRows(*(array[kept] for array in self))


class Booster:
    def __init__(
        self,
        task: Task,
        rows: TreeRows,
        are_pairs: np.ndarray,
        settings: TreesConfig,
        seed: int,
        threads: int,
        signs: Mapping[int, int],
    ) -> None:
        import lightgbm  # here, so that a model can be loaded and exported without it

        weights = rows.weights / rows.weights.mean()
        truths, differences = task.truths(rows.labels), Differences.fit(rows.plain, without=list(signs))
        table, statistics = KeyStatistics.fit(rows.keys, are_pairs, truths, weights, rows.draws, settings.min_count)
        self.inputs = LearnedInputs(differences, table)
        matrix = np.hstack([rows.plain, differences(rows.plain), statistics])
        self.constant = task.constant_logits(rows.labels, weights)
        self.units = np.ones(len(self.constant))
        self._threads = threads if len(weights) >= _THREADED_ROWS else 1
        self._models: list[tuple[range, lightgbm.Booster, Callable[..., Any] | None]] = []
        for place, objective in enumerate(task.objectives(rows.labels)):
            outputs = range(len(self.constant)) if objective.loss == "softmax" else range(place, place + 1)
            targets, start = objective.targets, np.tile(self.constant[outputs], (len(weights), 1))
            if not np.ptp(targets):  # as for a rare class of several a row
                continue
            if task.has_unit:
                self.units[place] = targets.std()
                targets, start = (targets - self.constant[place]) / self.units[place], 0 * start
            options = _options(settings, seed, self._threads) | {"num_class": len(outputs)}
            options |= {"objective": _OBJECTIVES.get(objective.loss, objective.loss), "alpha": objective.level or 0.5}
            if len(weights) * settings.row_share < _LEAST_DRAWN:  # LightGBM fails on an empty draw
                options["bagging_fraction"] = 1.0
            own_loss = None
            if signs:
                options["monotone_constraints"] = [signs.get(input_, 0) for input_ in range(matrix.shape[1])]
                # A split on such an input bounds all leaves below it, so trees with levels to spare make it later.
                options["monotone_penalty"] = float(np.clip(np.log2(settings.leaves / _FEW_LEAVES), 0, _FREE_LEVELS))
            if signs and objective.level:
                options["objective"], own_loss = "none", partial(_pinball_step, objective.level, targets, weights)
            start = start[:, 0] if len(outputs) == 1 else start
            dataset = lightgbm.Dataset(matrix, targets, weight=weights, init_score=start, params=options)
            self._models.append((outputs, lightgbm.Booster(options, dataset), own_loss))

    def grow(self, rounds: int) -> None:
        for _, model, own_loss in self._models:
            for _ in range(rounds):
                model.update(fobj=own_loss)

    def matrix(self, rows: TreeRows) -> np.ndarray:
        return self.inputs.beside(rows.plain, rows.keys).numpy()

    def added(self, matrix: np.ndarray, first: int, rounds: int) -> np.ndarray:
        """What those rounds add to the logits, [rows, logits]."""
        sums = np.zeros((len(matrix), len(self.constant)))
        for outputs, model, _ in self._models if len(matrix) else ():
            found = model.predict(matrix, first, rounds, raw_score=True, num_threads=self._threads)
            sums[:, outputs] = np.reshape(found, (len(matrix), -1))
        return sums * self.units

    def forest(self, rounds: int, offset: np.ndarray, scale: np.ndarray) -> Forest:
        """The first rounds, as trees whose sum is (logits - offset) / scale. A lone leaf holds each constant."""
        trees = [(place, {"leaf_value": value}) for place, value in enumerate((self.constant - offset) / self.units)]
        for outputs, model, _ in self._models:
            dumped = model.dump_model(rounds)["tree_info"]
            trees += [(outputs[tree["tree_index"] % len(outputs)], tree["tree_structure"]) for tree in dumped]
        return Forest.of(trees, self.units / scale)


def silence_thread() -> None:
    """LightGBM keeps its verbosity for each thread, and sets it only when it is given settings."""
    import lightgbm

    lightgbm.Dataset(np.zeros((1, 1)), params={"verbosity": -1, "num_threads": 1}).construct()


def _pinball_step(
    level: float, targets: np.ndarray, weights: np.ndarray, scores: np.ndarray, _: object
) -> tuple[np.ndarray, np.ndarray]:
    """A quantile's gradients and curvatures. LightGBM's own loss resets each leaf afterwards, which breaks the order.

    The loss is straight, so each row gets the curvature with which a step would end at its label (Hunter and Lange,
    2000), or one deviation away if that is further. Normal errors have a mean loss of deviation × their density.
    """
    errors, normal = scores - targets, NormalDist()
    gradients = weights * ((errors > 0) - level)
    deviation = np.mean(gradients * errors) / normal.pdf(normal.inv_cdf(level))
    return gradients, np.abs(gradients) / np.maximum(np.abs(errors), max(deviation, _LEAST_DEVIATION))


def _options(settings: TreesConfig, seed: int, threads: int) -> dict[str, Any]:
    return {
        "learning_rate": settings.learning_rate,
        "num_leaves": settings.leaves,
        "max_depth": _MAX_DEPTH,
        "min_data_in_leaf": settings.leaf_rows,
        "lambda_l2": settings.l2,
        "feature_fraction_bynode": settings.column_share,
        "bagging_fraction": settings.row_share,
        "bagging_freq": 1,
        "use_missing": False,  # the encoder has marked and filled them
        "feature_pre_filter": False,
        "boost_from_average": False,
        "metric": "None",
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": threads,
        "verbosity": -1,
    }
