"""What a model's folder knows of its training rows."""

from typing import NamedTuple

from widedeep.artifact.folder import ModelFolder
from widedeep.columns.distributions import Histogram, input_histograms
from widedeep.explain.contributions import reference_rows

_WAY_OUT = "A model that is trained with this widedeep has all that is needed."


class Reference(NamedTuple):
    inputs: dict[str, Histogram]
    predictions: dict[str, Histogram]  # by output
    notes: list[str]  # on what is lacking


def reference_of(model: ModelFolder) -> Reference:
    statistics, notes = model.statistics, []
    inputs = statistics.input_histograms
    if not inputs and statistics.typical_values:  # as in the first release's folders
        inputs = input_histograms(reference_rows(model), model.config.features.columns.values())
        notes.append(
            f"This model keeps only a few typical values of each input, so only a large distance shows. {_WAY_OUT}"
        )
    elif not inputs:
        notes.append(f"This model knows nothing of its training rows, so there are no distances. {_WAY_OUT}")
    if not statistics.prediction_histograms and not model.task.is_listwise:
        notes.append("This model doesn't keep how its predictions were distributed, so they aren't compared.")
    # Times always move on, so their distance would say nothing.
    needed = {
        n: inputs[n] for n, kind in model.config.watched_inputs().items() if n in inputs and kind.item != "datetime"
    }
    return Reference(needed, statistics.prediction_histograms, notes)
