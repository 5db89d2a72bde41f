"""Choosing the logit above which a row is acted on: its class is then the positive one.

    costs           where the chance of a positive is cost(false positive) / (the sum of both costs)
    min_precision   the lowest threshold whose precision is at the floor or above with 95% confidence
    min_recall      the highest one whose recall is
    top_share       the one that acts on the nearest share of the rows

Costs beside one of the others give the cheapest threshold that keeps to it, and a share is then the most to act on.
Known groups get more extreme scores than new ones, so where both are held out, the stricter threshold serves both.
Labels, logits and weights are all [rows].
"""

from typing import NamedTuple

import numpy as np

from widedeep.core.config.decision import DecisionConfig
from widedeep.core.tasks.curves import Cuts
from widedeep.core.tasks.decision import Decision
from widedeep.core.tasks.logistic import sigmoid

_ERRORS = 1.645  # standard errors, for 95% confidence on one side
_FAR = 1e4  # beyond any logit
_SHARE_TOLERANCE = 0.1  # of top_share. Held-out scores come from members, whose mean is spread a little less.
_BANDWIDTH = 1.5  # in logits
_PRIOR_DEVIATIONS = np.array([3.0, 0.5])  # of the shift and the slope, which matter only with very few rows
_STEPS = 12


class _Limit(NamedTuple):
    cut: float
    promise: tuple[float, float]  # the least and the most that new rows should give
    problem: str = ""


def choose_threshold(
    wanted: DecisionConfig, labels: np.ndarray, logits: np.ndarray, weights: np.ndarray, known: int = 0
) -> Decision:
    """From held-out rows, of which the last `known` are of groups that training saw."""
    is_known = (np.arange(len(weights)) >= len(weights) - known)[weights > 0]
    labels, logits, weights = (np.asarray(own, np.float64)[weights > 0] for own in (labels, logits, weights))
    parts = [rows for rows in (~is_known, is_known) if rows.any()]
    cut = _cheapest(wanted.costs.pair, labels, logits, weights) if wanted.costs else 0.0
    promises, warnings = {}, []
    for key, (metric, find, stricter) in _LIMITS.items():
        if (value := getattr(wanted, key)) and parts:
            limits = (find(Cuts.of(labels[rows], logits[rows], weights[rows]), value) for rows in parts)
            limit = stricter(limits, key=lambda own: own.cut)
            cut = stricter(cut, limit.cut) if wanted.costs else limit.cut
            is_cap = key == "top_share" and (wanted.costs or len(parts) > 1)
            promises[metric] = (0.0, limit.promise[1]) if is_cap else limit.promise
            warnings += [f"decision.{key} is {value:g}, but {limit.problem}"] if limit.problem else []
    mean = float(np.average(sigmoid(logits[parts[-1]]), weights=weights[parts[-1]])) if parts else None
    return Decision(cut=_as_in_a_graph(cut), mean_probability=mean, promises=promises, warnings=warnings)


def moved_threshold(decision: Decision, logits: np.ndarray, weights: np.ndarray) -> Decision:
    """The same decision for a refit, given its logits of the rows that `mean_probability` is of.

    It has learned their labels, so they can't choose again. But it has also learned their level, as when the newest
    rows have more positives. The cut moves by the shift that would give both models the same mean probability there.
    """
    if decision.mean_probability is None or not weights.any():
        return decision
    low, high, logits = -20.0, 20.0, logits.astype(np.float64)
    while high - low > 1e-4:
        shift = (low + high) / 2
        is_above = np.average(sigmoid(logits - shift), weights=weights) > decision.mean_probability
        low, high = (shift, high) if is_above else (low, shift)
    return decision.model_copy(update={"cut": _as_in_a_graph(decision.cut + low)})


def _as_in_a_graph(cut: float) -> float:
    return float(np.float32(np.clip(cut, -_FAR, _FAR)))


def _cheapest(costs: tuple[float, float], labels: np.ndarray, logits: np.ndarray, weights: np.ndarray) -> float:
    """A calibrated model's cut is log(costs[0] / costs[1]). The rows move it as far as they show that it is off there.

    The cut that is cheapest on the rows themselves would follow the few that lie next to it. So all those around the
    calibrated cut fit a logistic regression, true logit = logit + shift + slope × (logit - cut). Its shift then shrinks
    by the factor 1 - variance / shift², and so is dropped if it is within one standard error.
    """
    cut = float(np.log(costs[0] / costs[1]))
    terms = np.stack([np.ones_like(logits), logits - cut])
    weights = weights * weights.sum() / (weights @ weights or 1) * np.exp(-((terms[1] / _BANDWIDTH) ** 2) / 2)
    found, prior = np.zeros(2), np.diag(_PRIOR_DEVIATIONS**-2.0)
    for _ in range(_STEPS):  # of Newton's method
        chances = sigmoid(logits + found @ terms)
        variances = chances * (1 - chances)
        inverse = np.linalg.inv((terms * weights * variances) @ terms.T + prior)
        step = inverse @ (terms @ (weights * (labels - chances)) - prior @ found)
        found += step / max(1, np.abs(step).max())
    (shift, slope), variance = found, (inverse[0] @ terms) ** 2 @ (weights**2 * variances)
    if shift**2 <= variance:
        return cut
    return cut - (shift - variance / shift) / max(1 + slope, 0.2)


def _lower_bound(hits: np.ndarray, total: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Wilson's for the share hits / total, where weighted rows count as total² / squares. It is 0 without rows."""
    with np.errstate(divide="ignore", invalid="ignore"):
        share, slack = hits / total, _ERRORS**2 * squares / total**2
        return np.nan_to_num((share + slack / 2 - np.sqrt(slack * share * (1 - share) + slack**2 / 4)) / (1 + slack))


def _for_precision(cuts: Cuts, floor: float) -> _Limit:
    bounds = _lower_bound(cuts.true, cuts.acted, cuts.true_squares + cuts.false_squares)
    if len(kept := np.flatnonzero(bounds >= floor)):
        return _Limit(cuts.thresholds[kept[-1]], (floor, 1.0))
    best = 1 + bounds[1:].argmax()
    problem = (
        "no threshold is sure to reach it on the held-out rows. The model takes the surest, which had a precision of "
        f"{cuts.true[best] / cuts.acted[best]:.3g} and is sure of {bounds[best]:.3g}. Ask for less than that."
    )
    return _Limit(cuts.thresholds[best], (floor, 1.0), problem)


def _for_recall(cuts: Cuts, floor: float) -> _Limit:
    if len(kept := np.flatnonzero(_lower_bound(cuts.true, cuts.true[-1], cuts.true_squares[-1]) >= floor)):
        return _Limit(cuts.thresholds[kept[0]], (floor, 1.0))
    problem = "the held-out rows have too few positives to be sure of it, so the model acts on all rows. Ask for less."
    return _Limit(-np.inf, (floor, 1.0), problem)


def _for_share(cuts: Cuts, share: float) -> _Limit:
    shares, rows = cuts.acted / cuts.acted[-1], cuts.acted[-1] ** 2 / (cuts.true_squares + cuts.false_squares)[-1]
    best = 1 + np.abs(shares[1:] - share).argmin()
    slack = _SHARE_TOLERANCE * share + _ERRORS * np.sqrt(share * (1 - share) / rows)
    problem = f"many rows have the same score, and the nearest share is {shares[best]:.3g}. Ask for that."
    promise = max(share - slack, 0.0), min(share + slack, 1.0)
    return _Limit(cuts.thresholds[best], promise, problem if abs(shares[best] - share) > slack else "")


# For each setting: the metric that it is about, its cut, and which of that and the cheapest one keeps to it.
_LIMITS = {
    "min_precision": ("precision", _for_precision, max),
    "min_recall": ("recall", _for_recall, min),
    "top_share": ("acted_share", _for_share, max),
}
