"""The warnings of a report: why its scores may mislead."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

from widedeep.core.tasks.constant import no_better_than_constant
from widedeep.core.tasks.metrics import format_metric
from widedeep.data.splits.folder import Splits
from widedeep.evaluation.evaluator import evaluator_of
from widedeep.serving.folder import ModelFolder
from widedeep.serving.predictor import Predictor

WARNINGS_FILE, NOTES_FILE = "warnings.txt", "notes.txt"


def read_warnings(reports: Path, file: str = WARNINGS_FILE) -> list[str]:
    """Those of a reports folder. Older ones have none."""
    path = reports / file
    return path.read_text(encoding="utf-8").splitlines() if path.exists() else []


def split_notes(model: ModelFolder) -> Iterator[str]:
    """Which use the held-out scores stand for, unless it is simply more rows like the training rows."""
    split = model.config.data.split
    rows = f"the newest rows by {split.column!r}" if split.by == "time" else "rows"
    if split.group_column:
        yield f"validation and test are {rows} whose {split.group_name} training never saw."
        if split.known or split.group:
            yield f"validation_known and test_known are {rows} whose {split.group_name} it did see."
    elif split.by == "time":
        yield f"validation and test are {rows}."
    if count := model.record.refit_rows:
        yield f"These scores are of a model that never saw those rows. The one that ships was refit on {count:,} rows."


def decision_notes(model: ModelFolder, metrics: Mapping[str, Mapping[str, float]]) -> list[str]:
    """The decision of the model that ships, and what it gave on the test rows or else on the validation rows."""
    split = "test" if metrics.get("test") else "validation"

    def notes(rows: str) -> list[str]:
        defined = {name: value for name, value in metrics.get(rows, {}).items() if not math.isnan(value)}
        return model.task.decision_notes(defined, rows)

    return notes(split) + notes(f"{split}_known")[1:]  # the first says what was decided


def member_notes(model: ModelFolder) -> Iterator[str]:
    """Each kind of member's weight and own score, if there are several."""
    history = model.record.history
    for name, member in history.members.items() if history else ():
        score = member.metrics.get(metric := model.config.metric)
        alone = "" if score is None else f", and by themselves a {member.split} {metric} of {format_metric(score)}"
        sample = f" They learned from {member.choices['rows']:,.0f} rows." if "rows" in member.choices else ""
        yield f"The {name} have a weight of {member.weight:.2f}{alone}.{sample}"


def validation_warnings(predictor: Predictor, splits: Splits) -> Iterator[str]:
    """What its decision couldn't meet, and whether a constant is as good on the validation split or a sample of it."""
    yield from predictor.task.decision.warnings if predictor.task.decision else ()
    if (found := predictor.folder.record.cross_validation) is not None:  # its members have seen the validation split
        yield from found.warnings
    elif scored := evaluator_of(predictor.config.data).validation(predictor, splits):
        yield from no_better_than_constant("the validation split", predictor.task, *scored)
