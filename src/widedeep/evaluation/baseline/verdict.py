"""Who is ahead, the model or a baseline, by the gate's paired bootstrap."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from widedeep.core.tasks.decision import Decision
from widedeep.evaluation.estimates import MIN_UNITS, LabelledSample, gain_interval

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Lead:
    """Who is ahead, and by how much. `gain` is how much better the model is, and can be negative."""

    ahead: Literal["model", "baseline", "neither", "unknown"]
    sentence: str
    gain: float | None = None
    low: float | None = None
    high: float | None = None


def find_lead(
    sample: LabelledSample,
    model: np.ndarray,
    baseline: np.ndarray,
    rival: str,
    metric: str,
    decision: Decision | None = None,
) -> Lead:
    """`model` and `baseline` are logits, `rival` is what a sentence calls the baseline, and `decision` is its."""
    unknown = f"The model can't be compared with {rival}"
    if few := sample.too_few_units():
        return Lead("unknown", f"{unknown}: {few} are too few for an interval, which needs {MIN_UNITS}.")
    if not np.isfinite(model).all():
        return Lead("unknown", f"{unknown}: some of its predictions are NaN or infinite.")
    if np.isnan(sample.metrics(model)[metric]):
        return Lead("unknown", f"{unknown}: {metric} is undefined on these rows. Choose another with --metric.")
    gain, low, high = gain_interval(sample, model, baseline, metric, (1 + CONFIDENCE) / 2, sample.deciding(decision))

    def by(amount: float, least: float, most: float) -> str:
        return f"{_figure(amount)} in {metric} ({CONFIDENCE:.0%} interval: {_figure(least)} to {_figure(most)})"

    if low > 0:
        return Lead("model", f"The model is ahead of {rival}, by {by(gain, low, high)}.", gain, low, high)
    if high < 0:
        sentence = f"{rival.capitalize()} is ahead of the model, by {by(-gain, -high, -low)}."
        return Lead("baseline", sentence, gain, low, high)
    lead = f"the model leads by {by(gain, low, high)}" if gain >= 0 else f"{rival} leads by {by(-gain, -high, -low)}"
    sentence = f"These rows can't tell the model from {rival}: {lead}, and that interval holds zero."
    return Lead("neither", sentence, gain, low, high)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value + 0.0:.3g}"  # adding turns -0 into 0
