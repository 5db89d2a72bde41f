"""Whether a model is any better than predicting the same for every row."""

from collections.abc import Iterator

import numpy as np

from widedeep.tasks.base import Task

_CLEAR_GAIN = 0.1  # a share of the constant's loss. With heavy tails, even a large gain has a large standard error.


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
