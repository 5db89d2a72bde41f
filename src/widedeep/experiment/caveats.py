"""The warnings of a report: why its scores may mislead."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from widedeep.inference.predictor import Predictor
from widedeep.inference.sampling import sample_rows
from widedeep.sources.splits import Splits
from widedeep.tasks import Task

WARNINGS_FILE = "warnings.txt"
_MAX_CELLS = 100_000  # of logits
_CLEAR_GAIN = 0.1  # a share of the constant's loss. With heavy tails, even a large gain has a large standard error.


def read_warnings(reports: Path) -> list[str]:
    """Those of a reports folder. Older ones have none."""
    path = reports / WARNINGS_FILE
    return path.read_text(encoding="utf-8").splitlines() if path.exists() else []


def validation_warnings(predictor: Predictor, splits: Splits) -> Iterator[str]:
    """Compare the model with a constant on the validation split, or on a sample of a large one."""
    if splits.rows("validation"):
        rows = sample_rows(splits.batches("validation"), max(2000, _MAX_CELLS // len(predictor.task.outputs)))
        yield from no_better_than_constant("the validation split", predictor.task, *predictor.score([rows]))


def no_better_than_constant(
    subject: str, task: Task, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> Iterator[str]:
    """A sentence, unless the model's loss on these rows is clearly below that of the best constant prediction."""
    if not weights.sum():
        return
    shares = weights / weights.sum(dtype=np.float64)
    labels, logits = labels.astype(np.float64), logits.astype(np.float64)
    constant = task.losses(labels, np.tile(task.constant_logits(labels, shares), (len(shares), 1)))
    gains = constant - task.losses(labels, logits)
    gain, baseline = shares @ gains, shares @ constant
    standard_error = np.linalg.norm(shares * (gains - gain))
    if gain <= min(2 * standard_error, _CLEAR_GAIN * abs(baseline)):
        yield (
            f"On {subject}, the model is no better than a constant{', within chance' if gain > 0 else ''}: "
            f"its average loss is {baseline - gain:.4g}, against {baseline:.4g}. Check the inputs and the label."
        )
