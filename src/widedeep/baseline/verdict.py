"""Who is ahead, the model or a baseline, by the gate's paired bootstrap."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from widedeep.promotion.estimates import Sample, gain_interval
from widedeep.promotion.rules import MIN_UNITS

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Verdict:
    """`gain` is how much better the model is, so it is negative where the baseline is ahead."""

    ahead: Literal["model", "baseline", "neither", "unknown"]
    sentence: str
    gain: float | None = None
    low: float | None = None
    high: float | None = None


def judge(sample: Sample, model: np.ndarray, baseline: np.ndarray, rival: str, metric: str) -> Verdict:
    """`model` and `baseline` are logits, and `rival` is what a sentence calls the baseline."""
    unknown = f"The model can't be compared with {rival}"
    if (units := len(np.unique(sample.units[sample.weights > 0]))) < MIN_UNITS:
        kind = "rows" if sample.units.max() + 1 == len(sample.units) else "groups"
        return Verdict("unknown", f"{unknown}: {units} {kind} are too few for an interval, which needs {MIN_UNITS}.")
    if not np.isfinite(model).all():
        return Verdict("unknown", f"{unknown}: some of its predictions are NaN or infinite.")
    if np.isnan(sample.metrics(model)[metric]):
        return Verdict("unknown", f"{unknown}: {metric} is undefined on these rows. Choose another with --metric.")
    gain, low, high = gain_interval(sample, model, baseline, metric, (1 + CONFIDENCE) / 2)

    def by(amount: float, least: float, most: float) -> str:
        return f"{_figure(amount)} in {metric} ({CONFIDENCE:.0%} interval: {_figure(least)} to {_figure(most)})"

    if low > 0:
        return Verdict("model", f"The model is ahead of {rival}, by {by(gain, low, high)}.", gain, low, high)
    if high < 0:
        sentence = f"{rival.capitalize()} is ahead of the model, by {by(-gain, -high, -low)}."
        return Verdict("baseline", sentence, gain, low, high)
    lead = f"the model leads by {by(gain, low, high)}" if gain >= 0 else f"{rival} leads by {by(-gain, -high, -low)}"
    sentence = f"These rows can't tell the model from {rival}: {lead}, and that interval holds zero."
    return Verdict("neither", sentence, gain, low, high)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value + 0.0:.3g}"  # adding turns -0 into 0
