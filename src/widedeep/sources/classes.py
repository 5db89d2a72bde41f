"""The classes of a task, from the settings and from the labels that the data holds."""

from collections import Counter
from collections.abc import Mapping

from widedeep.config.data import DataConfig
from widedeep.sources.labels import class_key
from widedeep.sources.limits import MAX_CLASSES
from widedeep.sources.numbers import plain_digits
from widedeep.sources.problems import shown
from widedeep.support.errors import InputError, suggest

_EVIDENT_PAIRS = (("no", "yes"), ("n", "y"), ("false", "true"), ("f", "t"), ("0", "1"), ("-1", "1"))
_EVIDENT_PAIRS_ABROAD = (("negative", "positive"), ("nein", "ja"), ("non", "oui"), ("否", "是"))


def evident_positive(classes: list[str]) -> str | None:
    """Of two classes such as no and yes, the one that anybody would call positive."""
    by_key = {class_key(name): name for name in classes}
    return next(
        (by_key[pair[1]] for pair in _EVIDENT_PAIRS + _EVIDENT_PAIRS_ABROAD if by_key.keys() == set(pair)), None
    )


def check_class_count(count: int, config: DataConfig) -> None:
    if count > MAX_CLASSES:
        raise InputError(
            f"The label {config.label!r} has more than {MAX_CLASSES:,} values, which is the limit. "
            "If it is a quantity, set data.task=regression."
        )


def settle_classes(
    config: DataConfig, seen: Mapping[str, int], in_train: Mapping[str, int], first_places: Mapping[str, str]
) -> list[str] | None:
    """The classes in order. `seen` counts each spelling outside the test files, and `in_train` in the training rows."""
    task = config.make_task()
    if not task.has_classes:
        return None
    classes = list(config.classes or _found_classes(config, seen, first_places))
    if not task.has_positive_class:
        return classes
    if config.positive is not None:
        positive = class_of(config.positive, classes)
        if positive is None:
            raise InputError(f"data.positive: {config.positive!r} is not a class. {suggest(config.positive, classes)}")
    else:
        counts = count_by_class(in_train, classes)
        rarer = min(reversed(classes), key=lambda name: counts[name])
        positive = evident_positive(classes) or (classes[1] if config.classes else rarer)
    return sorted(classes, key=lambda name: name == positive)


def class_of(name: str, classes: list[str]) -> str | None:
    if name in classes:
        return name
    return next((known for known in classes if class_key(known) == class_key(name)), None)


def count_by_class(counts: Mapping[str, int], classes: list[str]) -> dict[str, int]:
    totals = dict.fromkeys(classes, 0)
    for name, count in counts.items():
        if known := (name if name in totals else class_of(name, classes)):
            totals[known] += count
    return totals


def _found_classes(config: DataConfig, seen: Mapping[str, int], first_places: Mapping[str, str]) -> list[str]:
    """Each class in its commonest spelling, sorted."""
    spellings: dict[str, str] = {}
    totals: Counter[str] = Counter()
    for name in sorted(seen, key=lambda name: (-seen[name], name)):
        totals[spellings.setdefault(class_key(name), name)] += seen[name]
    check_class_count(len(totals), config)
    if len(totals) < 2:
        held = f"only one value, {shown(next(iter(totals)))}" if totals else "no values"
        raise InputError(f"The label {config.label!r} has {held}. Add rows of another class, or check data.label.")
    if config.make_task().has_positive_class and len(totals) > 2:
        first, second, stray = (name for name, _ in totals.most_common(3))
        raise InputError(
            f"{first_places[stray]}, column {config.label!r}: the label {shown(stray)} is a third class beside "
            f"{shown(first)} and {shown(second)}. Correct it, use data.label_aliases, or set data.task=multiclass."
        )
    numbers = {name: plain_digits(name, ".") for name in totals}
    if all(numbers.values()):
        return sorted(totals, key=lambda name: (float(numbers[name] or 0), name))
    return sorted(totals, key=class_key)
