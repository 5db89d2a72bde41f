"""Choosing the logit above which a row is acted on: its class is then the positive one.

    costs           the threshold of a calibrated model is p = cost(false positive) / (sum of both costs)
    min_precision   the lowest threshold whose precision has a lower confidence bound at the floor or above
    min_recall      the highest one whose recall has
    top_share       the one that acts on the share of the rows that is nearest to it

Costs beside one of the others give the threshold nearest to that of the costs which keeps to the other.
"""

from typing import NamedTuple

import numpy as np

from widedeep.core.config.decision import DecisionConfig
from widedeep.core.tasks.decision import Decision

_ERRORS = 1.645  # standard errors by which a floor is cleared, so that it holds with 95% confidence
_FAR = 1e4  # beyond any logit
_SHARE_TOLERANCE = 0.2  # of top_share, by which tied scores may move it without a warning


class Cuts(NamedTuple):
    """Every way to cut some rows, from acting on none to acting on all. Each array is [distinct scores + 1].

    A cut lies halfway between two scores, so tied rows stay together and rounding moves no row across it.
    """

    logits: np.ndarray
    true: np.ndarray  # the weight of the positives above the cut
    false: np.ndarray  # and that of the negatives
    true_squares: np.ndarray  # the same sums of squared weights
    false_squares: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, logits: np.ndarray, weights: np.ndarray) -> "Cuts":
        """All three are [rows]."""
        negated, ranks = np.unique(-logits, return_inverse=True)
        terms = (own * weights**power for power in (1, 2) for own in (labels, 1 - labels))
        sums = (np.append(0.0, np.cumsum(np.bincount(ranks, term))) for term in terms)
        return cls(np.concatenate([[_FAR], -(negated[1:] + negated[:-1]) / 2, [-_FAR]]), *sums)

    @property
    def acted(self) -> np.ndarray:
        return self.true + self.false


def lower_bound(hits: np.ndarray, total: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Wilson's for the share hits / total, where weighted rows count as total² / squares. It is 0 without rows."""
    with np.errstate(divide="ignore", invalid="ignore"):
        share, slack = hits / total, _ERRORS**2 * squares / total**2
        return np.nan_to_num((share + slack / 2 - np.sqrt(slack * share * (1 - share) + slack**2 / 4)) / (1 + slack))


def choose_threshold(wanted: DecisionConfig, labels: np.ndarray, logits: np.ndarray, weights: np.ndarray) -> Decision:
    """From held-out rows, of which all three are [rows]."""
    labels, logits, weights = (np.asarray(own, np.float64)[weights > 0] for own in (labels, logits, weights))
    cut = _cheapest(wanted.costs.pair, labels, logits, weights) if wanted.costs else None
    warning = ""
    for key, (find, stricter) in _LIMITS.items():
        if (value := getattr(wanted, key)) and len(labels):
            limit, warning = find(Cuts.of(labels, logits, weights), value)
            warning = warning and f"decision.{key} is {value:g}, but {warning}"
            cut = limit if cut is None else stricter(cut, limit)
    # In float32, as the graph holds it.
    return Decision(cut=float(np.float32(cut or 0.0)), warnings=[warning] if warning else [])


def _cheapest(costs: tuple[float, float], labels: np.ndarray, logits: np.ndarray, weights: np.ndarray) -> float:
    return float(np.log(costs[0] / costs[1]))


def _for_precision(cuts: Cuts, floor: float) -> tuple[float, str]:
    bounds = lower_bound(cuts.true, cuts.acted, cuts.true_squares + cuts.false_squares)
    if len(kept := np.flatnonzero(bounds >= floor)):
        return cuts.logits[kept[-1]], ""
    best = 1 + bounds[1:].argmax()
    return cuts.logits[best], (
        f"no threshold is sure to reach it on the held-out rows. The model takes the surest, which had a precision of "
        f"{cuts.true[best] / cuts.acted[best]:.3g} and is sure of {bounds[best]:.3g}. Ask for less."
    )


def _for_recall(cuts: Cuts, floor: float) -> tuple[float, str]:
    if len(kept := np.flatnonzero(lower_bound(cuts.true, cuts.true[-1], cuts.true_squares[-1]) >= floor)):
        return cuts.logits[kept[0]], ""
    return -_FAR, "the held-out rows have too few positives to be sure of it. The model acts on all rows. Ask for less."


def _for_share(cuts: Cuts, share: float) -> tuple[float, str]:
    shares = cuts.acted / cuts.acted[-1]
    best = 1 + np.abs(shares[1:] - share).argmin()
    if abs(shares[best] - share) <= _SHARE_TOLERANCE * share:
        return cuts.logits[best], ""
    return cuts.logits[best], (
        f"the held-out rows have too few different scores, and the nearest share is {shares[best]:.3g}. "
        "Sort by probability instead."
    )


# How each is met, and which of its cut and that of the costs keeps to it.
_LIMITS = {"min_precision": (_for_precision, max), "min_recall": (_for_recall, min), "top_share": (_for_share, max)}
