"""The task that a label sets, and the columns that give the label away."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from widedeep.autoconfig.names import hints_at_amount
from widedeep.autoconfig.profiling import FEW_VALUES, NUMBER, TEXT, Profile, are_numbers, filled_cells
from widedeep.config.data import InputType
from widedeep.sources.classes import class_of, evident_positive
from widedeep.sources.frames import list_items
from widedeep.sources.label_types import typed_classes
from widedeep.sources.labels import class_key
from widedeep.sources.limits import MAX_CLASSES
from widedeep.sources.problems import shown
from widedeep.sources.texts import map_distinct
from widedeep.sources.values import parse_column
from widedeep.support.errors import InputError, suggest
from widedeep.tasks import TASKS

_MAX_NUMBERED_CLASSES = 30
_MIN_ROWS_FOR_LEAKS = 50


@dataclass(frozen=True)
class Target:
    settings: dict[str, Any]  # of the data section
    reasons: dict[str, str]  # by the same keys
    values: np.ndarray | None = None  # each row's class number or quantity; NaN where it has none
    counts: dict[str, int] = field(default_factory=dict)  # of each class


def profile_label(column: pl.Series, given: Mapping[str, Any], test: pl.Series | None = None) -> Target:
    """`given` is what the user has set of the data section."""
    name, task, missing = column.name, given.get("task"), given.get("missing", ())
    texts, problems = parse_column(column, TEXT, missing, ".")
    if task == "multilabel" or given.get("label_dimension", 1) > 1 or (problems and column.dtype != pl.String):
        return _of_lists(column, task)
    present = texts.drop_nulls()
    if present.is_empty():
        raise InputError(f"The label {name!r} is empty in every row. Name another column.")
    filled = filled_cells(present)
    is_numeric = len(filled) > 0 and are_numbers(filled)
    numbers = parse_column(texts, NUMBER, (), ".")[0] if is_numeric else None
    reason = "as you set it"
    if task is None and numbers is not None and (why := _why_a_quantity(numbers.drop_nulls())):
        task, reason = "regression", why
    if task in TASKS and not TASKS[task].has_classes:
        if numbers is None:
            raise InputError(f"The label {name!r} holds text such as {shown(present[0])}, so it can't be a {task}.")
        _refuse_one_value(name, numbers.drop_nulls().unique().to_list())
        return Target({"task": task}, {"task": reason}, numbers.to_numpy())
    is_typed = "files" not in given or given.get("format", {}).get("kind") == "parquet"  # in CSV, all is text
    return _of_classes(
        texts, given, test, is_numeric, is_typed and column.dtype in (pl.String, pl.Categorical, pl.Enum)
    )


def _why_a_quantity(numbers: pl.Series) -> str | None:
    distinct = numbers.n_unique()
    if distinct <= 2:
        return None
    if (numbers != numbers.floor()).any():
        return "the label has fractions"
    span = numbers.max() - numbers.min() + 1  # type: ignore[operator]
    if distinct > min(_MAX_NUMBERED_CLASSES, len(numbers) / 5) or (distinct > 10 and span > distinct):
        return f"the label has {distinct:,} different numbers"
    if hints_at_amount(numbers.name):
        return f"the label's name suggests an amount; for {distinct} classes, use the multiclass task"
    return None


def _refuse_one_value(name: str, values: Sequence[object]) -> None:
    if len(values) < 2:
        raise InputError(
            f"The label {name!r} has only one value, {shown(values[0])}. Add rows with another, or name another column."
        )


def _of_lists(column: pl.Series, task: str | None) -> Target:
    items, lengths = list_items(parse_column(column, InputType(type="text_list"), (), ".")[0])
    is_vector = len(set(lengths)) == 1 and not items.cast(pl.Float64, strict=False).has_nulls()
    if task != "multilabel" and is_vector:
        return Target({"task": task or "regression", "label_dimension": int(lengths[0])}, {"task": "lists of numbers"})
    return Target({"task": "multilabel"}, {"task": "a row may have several labels"})


def _of_classes(
    texts: pl.Series, given: Mapping[str, Any], test: pl.Series | None, is_numeric: bool, is_text: bool
) -> Target:
    name = texts.name
    seen = Counter(dict(texts.drop_nulls().alias("label").value_counts().sort("label").iter_rows()))
    # Among words NA may be a class. Among numbers it is a bad row, which listing the classes brings to light.
    gaps = set(seen) - set(filled_cells(pl.Series(list(seen)))) if is_numeric and "classes" not in given else set()
    seen = Counter({text: count for text, count in seen.items() if text not in gaps})
    tested = [] if test is None else parse_column(test, TEXT, (), ".")[0].drop_nulls().unique().sort().to_list()
    keys = set(map(class_key, seen))
    aliases = {text: text[:-1] for text in [*seen, *tested] if text.endswith(".") and class_key(text[:-1]) in keys}
    aliases |= {str(alias): str(text) for alias, text in given.get("label_aliases", {}).items()}
    by_alias = {class_key(alias): text for alias, text in aliases.items()}

    spellings: dict[str, str] = {}
    classes, counts = {}, Counter[str]()
    for text, count in seen.most_common():
        meant = by_alias.get(class_key(text), text)
        classes[text] = spellings.setdefault(class_key(meant), meant)
        counts[classes[text]] += count
    _refuse_one_value(name, list(counts))
    if len(counts) > MAX_CLASSES or (not given.get("task") and len(counts) > max(20, counts.total() / 2)):
        raise InputError(
            f"The label {name!r} has {len(counts):,} different values in {counts.total():,} rows, such as "
            f"{shown(next(iter(counts)))}. That is too many for classes, and they aren't all numbers. Check the column."
        )

    # A stray third label in a binary column is a bad row, to be reported with its line.
    strays = counts.total() - sum(count for _, count in counts.most_common(2))
    two = [text for text, _ in counts.most_common(2)]
    has_strays = bool(evident_positive(two)) and strays <= counts[two[1]] / 20 and (strays <= 2 or not is_numeric)
    task = given.get("task") or ("binary" if len(counts) == 2 or has_strays else "multiclass")
    settings: dict[str, Any] = {"task": task}
    reasons = {"task": f"the label has {len(counts):,} values"}
    if task == "binary":
        if strays > counts.total() / 20:
            listed = ", ".join(shown(text) for text, _ in counts.most_common(5))
            raise InputError(f"The label {name!r} has {len(counts):,} values ({listed}). Use the multiclass task.")
        positive, why = _positive(two, given.get("positive"))
        settings |= {"classes": sorted(two, key=lambda text: text == positive), "positive": positive}
        reasons = {"task": "the label has two values"}
        reasons["positive"] = f"{why}; {counts[positive] / counts.total():.1%} of the rows"
    elif given.get("positive") is not None:
        raise InputError(f"A positive class is for the binary task, but {name!r} has {len(counts):,} values.")
    elif is_numeric and not given.get("task"):
        reasons["task"] = f"the label has {len(counts)} whole numbers; if they are amounts, use the regression task"
    if gaps and task != "binary":
        settings["classes"] = sorted(counts)
    if is_text and typed_classes(list(counts)).dtype != pl.String:
        settings["label_is_text"] = True
    if aliases:
        settings["label_aliases"], reasons["label_aliases"] = aliases, "other spellings of the classes"
    places = {text: float(place) for place, text in enumerate(counts)}
    return Target(
        settings, reasons, map_distinct(texts, lambda t: places.get(classes.get(t, "")), pl.Float64).to_numpy(), counts
    )


def _positive(two: list[str], given: object) -> tuple[str, str]:
    """`two` has the commoner class first."""
    if given is None:
        evident = evident_positive(two)
        return (evident, "the evident one") if evident else (two[1], "the rarer one")
    if (positive := class_of(str(given), two)) is None:
        raise InputError(f"The positive class {given!r} is not one of the labels. {suggest(given, two)}")
    return positive, "as you set it"


def acts_as_ids(column: Profile, target: Target) -> bool:
    """Whether the label jumps from each whole number to the next by more than chance explains, as among ids."""
    if target.values is None or column.role != "number" or len(column.counts) <= 2 * FEW_VALUES:
        return False
    values = column.values.to_numpy().astype(np.float64)
    known = ~np.isnan(values + target.values)
    values, labels = values[known], target.values[known]
    if column.counts.mean() < 5 or not known.any() or (values % 1).any():
        return False
    # Ranks, so that a few huge labels don't pass for a pattern.
    labels = labels == 0 if target.counts else pl.Series(labels).rank().to_numpy()
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    jumps = np.diff(np.bincount(groups, labels) / sizes) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1])
    return bool(len(jumps) and jumps.mean() > labels.var() * (1.2 + 6 / np.sqrt(len(jumps))))


def gives_away(column: Profile, target: Target) -> bool:
    """Whether a look-up table from this column alone, made of half the rows, all but solves the other half."""
    if target.values is None or column.type.is_list:
        return False
    known = np.flatnonzero(~np.isnan(target.values))
    if len(known) < _MIN_ROWS_FOR_LEAKS:
        return False
    rows = np.random.default_rng(0).permutation(known)[:20_000]
    labels, values, half = target.values[rows], column.values.gather(rows), len(rows) // 2
    if column.type.item != "text" and not target.counts and _rise_together(values.to_numpy(), labels):
        return True
    groups = values.rank("dense").fill_null(0).to_numpy().astype(np.int64)
    if column.type.item != "text" and len(column.counts) > (bands := int(np.clip(half // 10, 8, 256))):
        groups = np.where(groups, 1 + groups * bands // (groups.max() + 1), 0)

    made, tried = pl.DataFrame({"group": groups[:half], "label": labels[:half]}), labels[half:]
    guess = pl.col("label").mode().min() if target.counts else pl.col("label").mean()
    usual, table = made.select(guess).item(), made.group_by("group").agg(guess)
    guesses = np.full(groups.max() + 1, usual)
    guesses[table["group"].to_numpy()] = table["label"].to_numpy()

    def error(guessed: np.ndarray | float) -> float:
        return float(np.mean(tried != guessed) if target.counts else np.mean((tried - guessed) ** 2))

    return error(guesses[groups[half:]]) < (0.05 if target.counts else 0.02) * error(usual)


def _rise_together(values: np.ndarray, labels: np.ndarray) -> bool:
    known = np.isfinite(values)
    ranks = [pl.Series(side[known]).rank().to_numpy() for side in (values, labels)]
    return bool(known.mean() > 0.5 and all(np.ptp(side) for side in ranks) and abs(np.corrcoef(ranks)[0, 1]) > 0.995)
