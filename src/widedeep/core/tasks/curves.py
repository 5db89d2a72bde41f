"""The tables behind a report's plots. With several outputs, a curve pools them all."""

from typing import NamedTuple

import numpy as np

from widedeep.core.tasks.base import Scored, Table

_CURVE_POINTS = 200
_RESIDUAL_POINTS = 2000


class Cuts(NamedTuple):
    """Every way to cut some rows by their scores, from acting on none to all. Each array is [distinct scores + 1].

    A threshold lies halfway between two scores, so tied rows stay together and rounding moves no row across it.
    """

    thresholds: np.ndarray
    true: np.ndarray  # the weight of the positives above it
    false: np.ndarray  # and that of the negatives
    true_squares: np.ndarray  # the same sums of squared weights
    false_squares: np.ndarray

    @classmethod
    def of(cls, truths: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> "Cuts":
        """All three are [rows]."""
        negated, ranks = np.unique(-scores, return_inverse=True)
        terms = (own * weights**power for power in (1, 2) for own in (truths, 1 - truths))
        sums = (np.append(0.0, np.cumsum(np.bincount(ranks, term))) for term in terms)
        return cls(np.concatenate([[np.inf], -(negated[1:] + negated[:-1]) / 2, [-np.inf]]), *sums)

    @property
    def acted(self) -> np.ndarray:
        return self.true + self.false

    def shown(self) -> np.ndarray:
        """The positions of as many as a plot needs."""
        return np.unique(np.linspace(0, len(self.true) - 1, _CURVE_POINTS).round().astype(np.int64))


def means_by_tenth(columns: Table, weights: np.ndarray) -> Table:
    """Each column's weighted mean in each tenth of the rows, in order of the first column. All are [rows]."""
    bins = [rows for rows in np.array_split(np.argsort(next(iter(columns.values()))), 10) if weights[rows].sum() > 0]
    return {
        name: np.array([np.average(values[rows], weights=weights[rows]) for rows in bins])
        for name, values in columns.items()
    }


def probability_curves(scored: Scored, weights: np.ndarray) -> dict[str, Table]:
    """ROC, precision and recall, and calibration."""
    truths, scores = scored.task.truths(scored.labels), scored.expectations.ravel()
    weights = np.repeat(weights, truths.shape[1])
    cuts = Cuts.of(truths.ravel(), scores, weights)
    thresholds, true, false = (own[cuts.shown()] for own in (cuts.thresholds.clip(0, 1), cuts.true, cuts.false))
    recall, defined = true / (true[-1] or 1), true + false > 0
    return {
        "roc": {"false_positive_rate": false / (false[-1] or 1), "true_positive_rate": recall, "threshold": thresholds},
        "precision_recall": {
            "recall": recall[defined],
            "precision": true[defined] / (true + false)[defined],
            "threshold": thresholds[defined],
        },
        "calibration": means_by_tenth({"predicted": scores, "observed": truths.ravel()}, weights),
    }


def action_curves(scored: Scored, weights: np.ndarray) -> dict[str, Table]:
    """What acting on the highest scores of one output gives: by decile and, under a decision, by threshold."""
    cuts = Cuts.of(scored.labels[:, 0], scored.expectations[:, 0], weights)
    total, positives, wanted = cuts.acted[-1], cuts.true[-1], scored.task.wanted
    if not positives:
        return {}
    ends = np.arange(1, 11) / 10
    recall = np.interp(ends * total, cuts.acted, cuts.true) / positives  # which shares tied rows among their deciles
    curves = {
        "lift": {
            "decile": np.arange(1, 11),
            "lift": 10 * np.diff(recall, prepend=0),
            "cumulative_lift": recall / ends,
            "recall": recall,
            "threshold": np.interp(ends * total, cuts.acted, cuts.thresholds.clip(0, 1)),
        }
    }
    if not wanted.given:
        return curves

    own = scored.task.expectations(np.array([scored.task.cut]))[0]
    place = len(np.unique(scored.expectations[scored.predicted_ids > 0]))
    shown = np.union1d(cuts.shown(), place)
    true, false, chosen = cuts.true[shown], cuts.false[shown], shown == place
    thresholds = {"threshold": np.where(chosen, own, cuts.thresholds[shown].clip(0, 1)), "chosen": chosen}
    precision = true / np.where(true + false, true + false, 1)
    curves["thresholds"] = thresholds | {
        "precision": precision,
        "recall": true / positives,
        "acted_share": (true + false) / total,
    }
    if wanted.costs:
        costs = np.dot(wanted.costs.pair, [false, positives - true]) / total
        curves["cost"] = thresholds | {
            "cost": costs,
            "act_on_all": np.full_like(costs, costs[-1]),
            "act_on_none": np.full_like(costs, costs[0]),
        }
    return curves


def confusion(scored: Scored) -> Table:
    names, places = np.unique(scored.task.classes, return_inverse=True)
    pairs = places[scored.labels[:, 0].astype(np.int64)] * len(names) + places[scored.predicted_ids]
    pairs, rows = np.unique(pairs, return_counts=True)
    return {"actual": names[pairs // len(names)], "predicted": names[pairs % len(names)], "rows": rows}


def residuals(scored: Scored) -> Table:
    every = -(-scored.expectations.size // _RESIDUAL_POINTS)
    predicted = scored.expectations.ravel()[::every]
    return {"predicted": predicted, "residual": scored.labels.ravel()[::every] - predicted}
