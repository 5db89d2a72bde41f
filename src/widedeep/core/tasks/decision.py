"""What a task finds on held-out rows in order to meet the `decision` settings. The model folder keeps it."""

from pydantic import BaseModel


class Decision(BaseModel, frozen=True):
    cut: float = 0.0  # the logit above which a row's class is the positive one
    warnings: list[str] = []  # a sentence for each setting that those rows couldn't meet
