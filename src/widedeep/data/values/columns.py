"""Finding the wanted columns among those that a table has."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from widedeep.core.errors import InputError, suggest
from widedeep.data.values.problems import MAX_COLUMNS
from widedeep.data.values.texts import PADDING

OtherNames = Mapping[str, Sequence[str]]  # as `DataConfig.other_names`

_MAX_LACKING_LISTED = 5


class LackingColumnError(InputError):
    column = ""


def name_key(name: str) -> str:
    """A column's name without its case, padding, line breaks and NumPy's leading #, for comparing names."""
    return " ".join(unicodedata.normalize("NFC", name.strip(PADDING).removeprefix("#")).casefold().split())


def check_names(names: Sequence[str], place: str) -> None:
    if len(names) > MAX_COLUMNS:
        raise InputError(
            f"{place} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Remove some, or gather them in a list column."
        )
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{place} has {count} columns named {name!r}. Rename or remove all but one.")


def all_names(wanted: Collection[str], others: OtherNames) -> list[str]:
    return list(dict.fromkeys([*wanted, *(other for name in wanted for other in others.get(name, ()))]))


def match_columns(names: Sequence[str], wanted: Collection[str], others: OtherNames | None = None) -> dict[str, int]:
    """The position of each wanted column that is there: by its exact name, the only name like it, or another name."""
    if others:
        spelt = match_columns(names, all_names(wanted, others))
        places = {name: [spelt[own] for own in all_names([name], others) if own in spelt] for name in wanted}
        return {name: own[0] for name, own in places.items() if own}
    exact = {name: position for position, name in enumerate(names)}
    if all(name in exact for name in wanted):
        return {name: exact[name] for name in wanted}
    alike: dict[str, list[int]] = {}
    for name in exact.keys() - set(wanted):
        alike.setdefault(name_key(name), []).append(exact[name])
    found = {name: [exact[name]] if name in exact else alike.get(name_key(name), []) for name in wanted}
    return {name: positions[0] for name, positions in found.items() if len(positions) == 1}


def find_columns(
    names: Sequence[str],
    wanted: Sequence[str],
    place: str,
    optional: Collection[str] = (),
    others: OtherNames | None = None,
) -> dict[str, int]:
    """Like `match_columns`, but refuses a table that lacks a column which isn't optional."""
    if pattern := next((name for name in wanted if name.startswith("^") and name.endswith("$")), None):
        raise InputError(f"{place}: the column name {pattern!r} would be taken for a pattern. Drop its ^ or its $.")
    positions = match_columns(names, wanted, others)
    lacking = [name for name in wanted if name not in positions and name not in optional]
    if not lacking:
        return positions
    further = ", ".join(map(repr, lacking[1 : 1 + _MAX_LACKING_LISTED]))
    more = ", ..." if len(lacking) > 1 + _MAX_LACKING_LISTED else ""
    also = f" (nor {further}{more})" if further else ""
    error = LackingColumnError(f"{place} has no column {lacking[0]!r}{also}. {suggest(lacking[0], names)}")
    raise error.replace(column=lacking[0])
