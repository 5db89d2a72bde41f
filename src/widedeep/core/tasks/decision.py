"""What a task finds on held-out rows in order to meet the `decision` settings. The model folder keeps it."""

from pydantic import BaseModel


class Decision(BaseModel, frozen=True):
    cut: float = 0.0  # the logit above which a row's class is the positive one
    mean_probability: float | None = None  # of the rows that the cut was chosen on: those of known groups, if any
    interval_rows: int = 0  # that `lower` and `upper` were fitted on, if the model has them
    promises: dict[str, tuple[float, float]] = {}  # by metric, the least and the most that new rows should give
    warnings: list[str] = []  # a sentence for each setting that those rows couldn't meet
