"""Choosing how the rows are split."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from widedeep.autoconfig.presets import SMALL_ROWS
from widedeep.autoconfig.profiling import TEXT, Profile
from widedeep.autoconfig.sampling import Sample
from widedeep.config.overrides import Settings
from widedeep.sources.hashing import row_hashes
from widedeep.sources.repeats import MIN_COPIED_SHARE, copied_rows, max_copies
from widedeep.sources.values import parse_column

_FEW_DISTINCT_ROWS = 5000
_LAST = "each user's newest events are held out, at least one for each split"


def choose_split(given: Settings, columns: Sequence[Profile], sample: Sample, label: pl.Series) -> tuple[Settings, str]:
    """The `data.split` section and its reason. `given` is what the user has set of it."""
    share = 0.15 if sample.rows < SMALL_ROWS else 0.1 if sample.rows < 2e6 else 0.05 if sample.rows < 1e7 else 0.02
    split, why = {"by": "random"} | {key: given[key] for key in ("by", "column") if key in given}, ""
    is_complete = given.keys() >= {"by", "column"}  # as a model's own settings are, which must split as they did
    if split["by"] == "random" and not split.get("column") and not is_complete:
        split, why = _by_the_rows(split, given, columns, label)
    hashed = repr(split["column"]) if split.get("column") else "the inputs"
    reasons = {
        "random": f"a hash of {hashed}, so new rows move no old ones",
        "row": "a hash of each row's place in its file, as there is no id and the inputs repeat",
        "group": f"rows with the same {hashed} stay together",
        "last": _LAST,
        "time": f"the newest rows by {hashed} are held out",
    }
    return split | {"validation": share, "test": share}, why or reasons.get(str(split["by"]), "")


def choose_last_events(given: Settings, time: str) -> tuple[Settings, str]:
    """The split of the ranking task, and its reason."""
    if given.get("by") == "time":
        return {"by": "time", "column": time, "validation": 0.05, "test": 0.05}, "the newest events are held out"
    return {"by": "last", "validation": 0.05, "test": 0.05}, _LAST if given.get(
        "by", "last"
    ) == "last" else "as you set it"


def _by_the_rows(
    split: Settings, given: Settings, columns: Sequence[Profile], label: pl.Series
) -> tuple[Settings, str]:
    """A random split that keeps copies together and spreads common rows. The reason is empty if it is the usual one."""
    # Where only side tables have inputs, a row is known by its key.
    inputs = pl.DataFrame([c.values for c in columns if c.is_input] or [c.values for c in columns])
    labels = label if label.dtype.is_float() else parse_column(label, TEXT, (), ".")[0]
    copied = copied_rows(inputs, labels).mean()
    hashes = row_hashes(inputs, inputs.columns)
    counts = np.unique(hashes, return_counts=True)[1]
    key = next((column.name for column in columns if column.role == "row id"), None)
    if copied >= MIN_COPIED_SHARE:
        why = f"a hash of the inputs, which keeps together the {copied:.0%} of the rows that have copies"
    elif key and "column" not in given:
        return split | {"column": key}, ""
    elif "by" not in given and len(counts) < min(len(hashes) / 2, _FEW_DISTINCT_ROWS):
        return split | {"by": "row"}, ""  # a hash of such inputs would hold out whole kinds of rows, or none
    else:
        why = ""
    return split | ({"max_together": max_copies(hashes)} if counts.max() > max_copies(hashes) else {}), why
