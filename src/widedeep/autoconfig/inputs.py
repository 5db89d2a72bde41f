"""Which columns of the data and of its side tables become inputs, and of what type."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import polars as pl

from widedeep.autoconfig.joining import SideFile
from widedeep.autoconfig.profiling import NUMBER, TEXT, Profile, profile_column
from widedeep.autoconfig.roles import exact, time_column
from widedeep.autoconfig.sampling import Sample
from widedeep.autoconfig.target import Target, acts_as_ids
from widedeep.config.data import InputType
from widedeep.config.features import FeaturesConfig
from widedeep.config.overrides import Settings
from widedeep.config.validation import validate_section
from widedeep.sources.columns import match_columns
from widedeep.sources.problems import shown
from widedeep.support.errors import InputError

_SAVED_INDEX = re.compile(r"|Unnamed: 0(\.\d+)*|__index_level_\d+__")
_DATETIME = InputType(type="datetime")


def choose_inputs(
    sample: Sample,
    given: Settings,
    targets: Mapping[str, Target],
    drop: Sequence[str],
    features: FeaturesConfig | None,
    sides: Sequence[SideFile],
) -> tuple[list[Profile], list[Settings]]:
    """A profile of every column but the labels, and `data.joins`."""
    frame, events, split = sample.frame, given.get("events", {}), given.get("split", {})
    time = time_column(given)
    joined: list[tuple[Settings, list[Profile]]] = []
    names = frame.columns
    for side in sides:
        joined.append(side.columns(frame, names, given, time, lambda name: given_type(name, given)))
        names += [column.name for column in joined[-1][1]]
    dropped = {name for pattern in drop for name in _dropped_by(pattern, names, targets)}
    if label := next((name for name in targets if name in dropped), None):
        raise InputError(f"The label {label!r} can't be dropped.")
    chosen = {*given["types"], split.get("column"), given.get("weight"), events.get("user"), events.get("item")}
    index = set() if features else _index_columns(sample) - chosen
    keys = {name for side in sides for name in side.keys}

    def of_own(column: pl.Series) -> Profile:
        name = column.name
        if name in (events.get("user"), events.get("item")):
            return replace(profile_column(column, given["missing"], TEXT), role="category", reason="")
        if name == events.get("time"):
            return _event_time(column, given)
        if name in dropped or name in index:
            return _unused(column, "you dropped it" if name in dropped else "it is a saved pandas index")
        if not targets and name not in given["types"] and name != given.get("weight"):
            return _unused(column, "it may describe the event's item, which isn't known when recommending")
        profile = _profile(column, given, features)
        if name in given["types"]:
            return profile
        if name in keys and profile.role in ("number", "numbered"):
            return replace(profile_column(column, given["missing"], TEXT), reason="it is the key of a join")
        if targets and acts_as_ids(profile, next(iter(targets.values()))):
            return replace(profile, role="numbered", reason="the label jumps from one number to the next, as among ids")
        return profile

    columns, joins = [of_own(column) for column in frame if column.name not in targets], list[Settings]()
    for side, (join, profiles) in zip(sides, joined, strict=True):
        profiles = [
            _unused(column.values, "you dropped it") if column.name in dropped else column for column in profiles
        ]
        if not (used := [column.name.removeprefix(join.get("prefix", "")) for column in profiles if column.is_input]):
            raise InputError(f"{side.path.name} has no column to learn from: they are ids, constant or dropped.")
        columns, joins = columns + profiles, [*joins, join | {"columns": used}]
    return columns, joins


def _event_time(column: pl.Series, given: Settings) -> Profile:
    """Dates, or numbers that give the events' order."""
    profile = profile_column(column, given["missing"], given_type(column.name, given))
    if profile.type.type != "datetime":
        profile = replace(profile_column(column, given["missing"], NUMBER), reason="it orders the events")
        if profile.values.count() < column.count() / 2:
            cause = f"The time column {column.name!r} holds {shown(column.drop_nulls()[0])}, which is no time."
            raise InputError(cause, fix="Correct it", setting=f"data.types.{column.name}.format=FORMAT")
    if profile.values.n_unique() < 2:
        raise InputError(f"Every event has the same {column.name!r}, so none has a history.", fix="Check --time")
    return profile


def _dropped_by(pattern: str, names: Sequence[str], labels: Collection[str]) -> list[str]:
    """The column of that name, or else those but the labels that the shell pattern matches, whatever their case."""
    matched = [name for name in names if name not in labels and fnmatchcase(name.casefold(), str(pattern).casefold())]
    if matched and not match_columns(names, [str(pattern)]):
        return matched
    return [exact(pattern, names, "There is nothing to drop by the name")]


def _index_columns(sample: Sample) -> set[str]:
    """A frame's index is no input of `fit`, so it is none once it has been saved, and perhaps loaded again."""
    names = sample.frame.columns
    return {*sample.index_columns, *filter(_SAVED_INDEX.fullmatch, names)}


def _unused(column: pl.Series, reason: str) -> Profile:
    return Profile(column.name, "unused", reason, TEXT, column)


def _profile(column: pl.Series, given: Settings, features: FeaturesConfig | None) -> Profile:
    name, missing, split = column.name, given["missing"], given.get("split", {})
    kind = given_type(name, given)
    if kind is None and name == given.get("weight"):
        return _unused(column, "it is the rows' weight")
    if kind is None and name == split.get("column") and split.get("by") == "time" and split.get("format"):
        kind = InputType(type="datetime", format=split["format"])
    profile = profile_column(column, missing, kind)
    if kind is None and name == split.get("column"):
        if split.get("by") == "group":
            return replace(profile, role="unused", reason="it is the group, and new rows will have new ones")
        if split.get("by") == "time" and profile.role != "date":
            if profile_column(column, missing, NUMBER).values.count() < column.count() / 2:
                cause = f"The time column {name!r} holds {shown(column.drop_nulls()[0])}, which is no time."
                raise InputError(cause, fix="Correct it", setting=f"data.types.{name}.format=FORMAT")
            return _unused(column, "it only orders the rows")
    if features is None:
        return profile
    if not any(name in reader.sources(features.columns) for reader in features.columns.values()):
        return profile if profile.role == "row id" else _unused(column, "no feature reads it")
    kind = kind or _type_for(name, profile.type, features)
    return profile if kind == profile.type and profile.is_input else profile_column(column, missing, kind)


def given_type(name: str, data: Settings) -> InputType | None:
    if (given := data["types"].get(name)) is None:
        return None
    if isinstance(given, Mapping) and "type" not in given:
        implied = {"format": "datetime", "delimiter": "text_list", "unit": "number"}
        given = {"type": next((kind for key, kind in implied.items() if key in given), "text"), **given}
    return validate_section(InputType, given if isinstance(given, Mapping) else {"type": given}, f"data.types.{name}")


def _type_for(name: str, found: InputType, features: FeaturesConfig) -> InputType:
    """The found type, unless one of the user's features needs another."""
    for column in features.columns.values():
        for source, types, setting in column.needs({}):
            if source != name or "text" in types:
                continue
            if "datetime" in types and found.type == "datetime":
                return found
            may_be_list = found.is_list and (setting or f"{types[0]}_list" in types)
            wanted = f"{types[0]}_list" if may_be_list else types[0]
            return _DATETIME if wanted == "datetime" else found.model_copy(update={"type": wanted})
    return found.model_copy(update={"type": "text_list"}) if found.is_list else TEXT
