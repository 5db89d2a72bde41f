"""The warnings of a report: why its scores may mislead."""

from collections.abc import Iterator
from pathlib import Path

from widedeep.inference.predictor import Predictor
from widedeep.inference.sampling import sample_rows
from widedeep.sources.events.lists import judged_lists
from widedeep.sources.splits import Splits
from widedeep.sources.tables import Tables
from widedeep.tasks.baseline import no_better_than_constant

WARNINGS_FILE = "warnings.txt"
_MAX_CELLS = 100_000  # of logits
_RANKED_SHARE = 0.1  # of `events.judged`


def read_warnings(reports: Path) -> list[str]:
    """Those of a reports folder. Older ones have none."""
    path = reports / WARNINGS_FILE
    return path.read_text(encoding="utf-8").splitlines() if path.exists() else []


def validation_warnings(predictor: Predictor, splits: Splits) -> Iterator[str]:
    """Compare the model with a constant on the validation split, or on a sample of a large one."""
    if (found := predictor.folder.record.cross_validation) is not None:  # its members have seen the validation split
        yield from found.warnings
    elif predictor.task.is_listwise:
        lists = judged_lists(Tables(predictor.config.data, splits.folder), splits.batches("validation"), _RANKED_SHARE)
        if lists.events.height:
            yield from no_better_than_constant("the validation split", predictor.task, *predictor.score(lists))
    elif splits.rows("validation"):
        rows = sample_rows(splits.batches("validation"), max(2000, _MAX_CELLS // len(predictor.task.outputs)))
        yield from no_better_than_constant("the validation split", predictor.task, *predictor.score([rows]))
