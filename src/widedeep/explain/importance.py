"""Permutation importance: what the model loses when one input's values are shuffled among the rows."""

import numpy as np
import polars as pl

from widedeep.columns.targets import labels_and_weights
from widedeep.explain.contributions import input_groups
from widedeep.inference.predictor import Predictor

_SHUFFLES = 3


def importance_measure(predictor: Predictor, rows: pl.DataFrame) -> str:
    return "rise in the average loss" if _has_labels(predictor, rows) else "mean change of the logit"


def permutation_importance(predictor: Predictor, rows: pl.DataFrame) -> pl.DataFrame:
    """`column`, `importance` and its `deviation` between shuffles, the most important first.

    Rows without a label show only how far an input moves the logits, not whether it moves them the right way.
    """
    task = predictor.task
    logits = predictor.outputs(rows, ["logits"])["logits"].astype(np.float64)
    labels, weights = labels_and_weights(rows, task) if _has_labels(predictor, rows) else (None, np.ones(rows.height))

    def harm(shuffled: np.ndarray) -> float:
        if labels is None:
            return float(np.abs(shuffled - logits).mean())
        rises = task.losses(labels, shuffled) - task.losses(labels, logits)
        return float(weights @ rises / (weights.sum() or 1.0))

    random = np.random.default_rng(0)
    shuffles = np.concatenate([random.permutation(rows.height) for _ in range(_SHUFFLES)])
    repeated = {name: pl.concat([rows[name]] * _SHUFFLES, rechunk=True) for name in predictor.inputs}
    found = []
    for group, names in input_groups(predictor.config).items():
        changed = pl.DataFrame(repeated | {name: rows[name].gather(shuffles) for name in names})
        results = predictor.outputs(changed, ["logits"])["logits"].astype(np.float64)
        harms = [harm(result) for result in np.split(results, _SHUFFLES)]
        found.append({"column": group, "importance": np.mean(harms), "deviation": np.std(harms, ddof=1)})
    return pl.DataFrame(found).sort("importance", descending=True, maintain_order=True)


def _has_labels(predictor: Predictor, rows: pl.DataFrame) -> bool:
    return all(name in rows for name in predictor.task.columns)
