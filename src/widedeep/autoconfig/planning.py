"""From a sample and the user's overrides to a whole config, with the reason for each choice."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import polars as pl

from widedeep.autoconfig import recipe
from widedeep.autoconfig.presets import Preset
from widedeep.autoconfig.profiling import NUMBER, TEXT, Profile, profile_column
from widedeep.autoconfig.sampling import Sample
from widedeep.autoconfig.splitting import choose_split
from widedeep.autoconfig.target import Target, acts_as_ids, gives_away, profile_label
from widedeep.config.data import InputType
from widedeep.config.features import FeaturesConfig
from widedeep.config.model import ModelConfig
from widedeep.config.overrides import Settings, merged
from widedeep.config.schema import Config
from widedeep.config.validation import validate, validate_section
from widedeep.sources.columns import check_names, match_columns
from widedeep.sources.numbers import to_numbers
from widedeep.sources.problems import shown
from widedeep.sources.totals import TotalRow
from widedeep.support.errors import InputError, suggest
from widedeep.support.settings import as_list
from widedeep.tasks import TASKS

_MIN_ROWS = 20
_SAVED_INDEX = re.compile(r"|Unnamed: 0(\.\d+)*|__index_level_\d+__")
_DATETIME = InputType(type="datetime")


@dataclass
class Plan:
    settings: Settings
    rows: int
    columns: list[Profile]
    uses: dict[str, str]  # what became of each input
    reasons: dict[str, str]  # by key of the data section
    warnings: list[str] = field(default_factory=list)

    @property
    def config(self) -> Config:
        return validate(self.settings)


def role_settings(
    label: str, task: str | None, positive: object, time: str | None, group: str | None
) -> dict[str, Settings]:
    """The settings that the options of `init` and `fit` stand for."""
    if time and group:
        raise InputError("The rows can be split by time or by group, but not by both. Leave one out.")
    split = {"by": "time" if time else "group", "column": time or group} if time or group else None
    given = {"label": label, "task": task, "positive": positive, "split": split}
    return {"data": {key: value for key, value in given.items() if value is not None}}


def total_row_setting(overrides: Settings) -> TotalRow:
    """New projects leave a total row out, unless the user says otherwise."""
    return "keep" if overrides["data"].get("total_row") == "keep" else "drop"


def make_plan(
    sample: Sample, overrides: Settings, drop: Sequence[str] = (), test: Sample | None = None, preset: str = "balanced"
) -> Plan:
    """`overrides` name the label, and win over whatever would be chosen."""
    if sample.rows < _MIN_ROWS:
        raise InputError(f"The data has {sample.rows} rows. Training and testing need at least {_MIN_ROWS}.")
    check_names(sample.frame.columns, "The data")
    # To Hydra ??? is no text, however it is quoted. Columns are found whatever their padding.
    frame = sample.frame.rename({"???": "??? "}, strict=False)
    given = _with_exact_names(overrides["data"], frame.columns)
    label, missing = given["label"], given.get("missing", [])
    tested = None if test is None else test.frame[_exact(label, test.frame.columns, "The test data has no column")]
    labels = frame[label]
    target = profile_label(to_numbers(labels, (), ".")[0] if labels.dtype == pl.Duration else labels, given, tested)

    own_features = _own_features(overrides)
    dropped = {name for pattern in drop for name in _dropped_by(pattern, frame.columns, label)}
    if label in dropped:
        raise InputError(f"The label {label!r} can't be dropped.")
    columns = [
        _profile(frame[name], given, own_features) if name not in dropped else _unused(frame[name], "you dropped it")
        for name in frame.columns
        if name != label
    ]
    chosen = {*given["types"], given.get("split", {}).get("column"), given.get("weight")}
    index = set() if own_features else _index_columns(sample) - chosen
    columns = [
        _unused(frame[column.name], "it is a saved pandas index") if column.name in index else column
        for column in columns
    ]
    columns = [
        replace(column, role="numbered", reason="the label jumps from one number to the next, as among ids")
        if column.name not in given["types"] and acts_as_ids(column, target)
        else column
        for column in columns
    ]
    inputs = [column for column in columns if column.is_input]
    if not inputs:
        raise InputError(f"No column is left to predict {label!r} from: the others are ids, constant or dropped.")

    split, why_split = choose_split(given.get("split", {}), columns, sample, frame[label])
    markers = sorted({marker for column in inputs for marker in column.markers} - set(missing))
    data = {"missing": [*missing, *markers], "types": {column.name: _short(column.type) for column in inputs}}
    data |= {"total_row": total_row_setting(overrides), "label": label, **target.settings, "split": split}
    if "classes" not in data and set(data["missing"]) & set(target.counts):  # a listed class is never missing
        data["classes"] = sorted(target.counts)
    data = merged(data, {key: given[key] for key in given if key not in ("types", "missing", "positive")})

    chosen_preset = Preset(preset, sample.rows)
    if overrides.get("model", {}).get("model_fn"):  # which is written for one network
        chosen_preset = Preset("quick", sample.rows)
    model = chosen_preset.model() | _floor(target, str(data["task"]))
    if (own_model := overrides.get("model", {})).keys() >= ModelConfig().plain().keys():
        model = own_model  # a model's own settings, in which a key that is left out has its default
    features = recipe.choose_features(
        inputs, sample, by_time=split["by"] == "time", waves=bool(model.get("frequencies"))
    )
    settings = {
        "features": {} if own_features else features.settings(),
        "model": model,
        "training": chosen_preset.training(),
    }
    settings = merged(settings, overrides) | {"data": data}
    plan = Plan(settings, sample.rows, columns, {} if own_features else features.uses, target.reasons)
    plan.reasons["total_row"] = "a last row that holds the sums of the others is left out; keep trains on it"
    plan.reasons |= {"split": why_split, "preset": chosen_preset.reason}
    plan.warnings = _warnings(plan.config, inputs, target, sample)
    return plan


def _floor(target: Target, task: str) -> Settings:
    """A label that is never negative, yet often near zero, would get negative predictions."""
    if target.values is None or task not in TASKS or not TASKS[task].has_unit or np.nanmin(target.values) < 0:
        return {}
    return {"floor": 0.0} if np.nanmean(target.values) < 3 * np.nanstd(target.values) else {}


def _exact(name: object, names: Sequence[str], complaint: str) -> str:
    if found := match_columns(names, [str(name)]):
        return names[found[str(name)]]
    hint, setting = suggest(name, names), ""
    if list(names) == [f"column_{place + 1}" for place in range(len(names))]:
        hint = f"The file has no header, so its columns are column_1 to {names[-1]}, unless you name them."
        setting = "data.format.names=A,B,..."
    elif len(names) == 1:
        hint = f"Its only column is {shown(names[0])}. If there are more, their delimiter wasn't found."
        setting = "data.format.delimiter=MARK"
    raise InputError(f"{complaint} {name!r}. {hint}", setting=setting)


def _dropped_by(pattern: str, names: Sequence[str], label: str) -> list[str]:
    """The column of that name, or else those but the label that the shell pattern matches, whatever their case."""
    matched = [name for name in names if name != label and fnmatchcase(name.casefold(), str(pattern).casefold())]
    if matched and not match_columns(names, [str(pattern)]):
        return matched
    return [_exact(pattern, names, "There is nothing to drop by the name")]


def _with_exact_names(data: Settings, names: Sequence[str]) -> Settings:
    data = data | {"label": _exact(data.get("label"), names, "The data has no column")}
    data["missing"] = [str(marker) for marker in as_list(data.get("missing"))]
    types = data.get("types", {}).items()
    data["types"] = {_exact(name, names, "data.types: there is no column"): kind for name, kind in types}
    if data.get("weight") is not None:
        data["weight"] = _exact(data["weight"], names, "data.weight: there is no column")
    if (column := data.get("split", {}).get("column")) is not None:
        data["split"] = data["split"] | {"column": _exact(column, names, "There is nothing to split by in the name")}
    return data


def _own_features(overrides: Settings) -> FeaturesConfig | None:
    """A features section that stands by itself replaces the chosen one. Any other changes it."""
    with suppress(InputError):
        features = validate_section(FeaturesConfig, overrides.get("features", {}))
        return features if features.wide or features.deep else None
    return None


def _index_columns(sample: Sample) -> set[str]:
    """A frame's index is no input of `fit`, so it is none once it has been saved, and perhaps loaded again."""
    names = sample.frame.columns
    return {*sample.index_columns, *filter(_SAVED_INDEX.fullmatch, names)}


def _unused(column: pl.Series, reason: str) -> Profile:
    return Profile(column.name, "unused", reason, TEXT, column)


def _profile(column: pl.Series, given: Settings, features: FeaturesConfig | None) -> Profile:
    name, missing, split = column.name, given["missing"], given.get("split", {})
    kind = _given_type(name, given["types"][name]) if name in given["types"] else None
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


def _given_type(name: str, given: Any) -> InputType:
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


def _short(kind: InputType) -> str | Settings:
    settings = kind.model_dump(exclude_defaults=True)
    return kind.type if len(settings) == 1 else settings


def _warnings(config: Config, inputs: Sequence[Profile], target: Target, sample: Sample) -> list[str]:
    found = [
        f"{column.name!r} alone all but gives the label away. If it isn't known when you predict, drop it."
        for column in inputs
        if gives_away(column, target)
    ]
    found += [f"{column.name!r} {column.warning}" for column in inputs if column.warning]
    dates = [column.name for column in inputs if column.is_timestamp]
    if dates and config.data.split.by == "random" and not config.data.test_files:
        found.append(
            f"The split is random, though {dates[0]!r} holds times. The model will train on the future of its test "
            "rows, which flatters it. If it is to predict what comes next, split by that time."
        )
    rare = [name for name, count in target.counts.items() if count < 10]
    if rare and sample.is_whole and not config.data.make_task().label_is_list:
        more = f" and {len(rare) - 3:,} more" if len(rare) > 3 else ""
        found.append(
            f"These classes have under 10 rows: {', '.join(map(shown, rare[:3]))}{more}. "
            "That is too few to learn or to score. If they are misspelt, map them in data.label_aliases."
        )
    return found
