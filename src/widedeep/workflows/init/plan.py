"""From a sample and the user's overrides to a whole config, with the reason for each choice."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from widedeep.core.config.features import FeaturesConfig
from widedeep.core.config.overrides import Settings, merged
from widedeep.core.config.schema import Config
from widedeep.core.config.section import as_list
from widedeep.core.config.validation import flatten, validate, validate_section
from widedeep.core.errors import InputError
from widedeep.core.tasks import TASKS
from widedeep.data.formats.totals import TotalRow
from widedeep.data.values.columns import check_names
from widedeep.data.values.problems import shown
from widedeep.workflows.init.features import choose_features, is_table_of_ids
from widedeep.workflows.init.forecast import add_series, forecast_settings
from widedeep.workflows.init.hours import with_hours
from widedeep.workflows.init.inputs import choose_inputs
from widedeep.workflows.init.joins import SideFile
from widedeep.workflows.init.names import with_exact_names
from widedeep.workflows.init.presets import Preset
from widedeep.workflows.init.profile import Profile, short_type
from widedeep.workflows.init.question import AskedLog
from widedeep.workflows.init.recommender import add_histories, choose_events, for_conditions, ranking_settings
from widedeep.workflows.init.sample import Sample
from widedeep.workflows.init.split import choose_event_split, choose_split
from widedeep.workflows.init.target import Target, combined, profile_targets

_MIN_ROWS = 20


@dataclass
class Plan:
    """A whole config as plain settings, with the reasons for it."""

    settings: Settings
    rows: int
    columns: list[Profile]
    uses: dict[str, str]  # what became of each input
    reasons: dict[str, str]  # by key of the data section
    warnings: list[str] = field(default_factory=list)
    facts: list[tuple[str, str]] = field(default_factory=list)  # further headings and lines to print

    @property
    def config(self) -> Config:
        return validate(self.settings)


def total_row_setting(overrides: Settings) -> TotalRow:
    """New projects leave a total row out, unless the user says otherwise."""
    return "keep" if overrides["data"].get("total_row") == "keep" else "drop"


def make_plan(
    sample: Sample,
    overrides: Settings,
    drop: Sequence[str] = (),
    test: Sample | None = None,
    preset: str = "balanced",
    sides: Sequence[SideFile] = (),
    keep: Sequence[str] = (),
    asked: AskedLog | None = None,
) -> Plan:
    """Choose the task, inputs, split, features and model. `overrides` name the label, and win over any choice."""
    if sample.rows < _MIN_ROWS:
        raise InputError(f"The data has {sample.rows} rows. Training and testing need at least {_MIN_ROWS}.")
    check_names(sample.frame.columns, "The data")
    # To Hydra ??? is no text, however it is quoted. Columns are found whatever their padding.
    frame = sample.frame.rename({"???": "??? "}, strict=False)
    sample = replace(sample, frame=frame)
    joinable = [name for side in sides for name in side.possible_inputs]
    given = with_exact_names(overrides["data"], frame.columns, joinable)
    sample, given = with_hours(sample, given)
    sample, given, reasons = forecast_settings(sample, given) if given.get("forecast") else (sample, given, {})
    frame = sample.frame
    targets = profile_targets(frame, given, test.frame if test else None)
    target, own_features = combined(targets, given, frame.columns), _own_features(overrides)
    keep = [*keep, *_read_by(overrides.get("features", {}), frame.columns)]
    columns, joins, proposal = choose_inputs(sample, given, targets, drop, own_features, sides, keep, asked)
    inputs = [column for column in columns if column.is_input]
    if not inputs and not (proposal and proposal.proposed):
        raise InputError(
            f"No column is left to predict {given['label']!r} from: the others are ids, constant or dropped."
        )

    events, missing = given.get("events", {}), given["missing"]
    split, why_split, split_warnings = (
        choose_split(given, columns, sample, targets)
        if targets
        else choose_event_split(given.get("split", {}), events["time"])
    )
    markers = sorted({marker for column in inputs for marker in column.markers} - set(missing))
    data: Settings = {
        "missing": [*missing, *markers],
        "types": {column.name: short_type(column.type) for column in inputs},
    }
    data |= {"total_row": total_row_setting(overrides), **target.settings, "split": split}
    if suspects := {column.name: column.leak for column in columns if column.leak}:
        data["suspects"] = suspects
    if "classes" not in data and set(data["missing"]) & set(target.counts):  # a listed class is never missing
        data["classes"] = sorted(target.counts)
    data = merged(data, {key: given[key] for key in given if key not in ("types", "missing", "positive", "targets")})
    data |= {"joins": joins} if joins else {}
    if proposal:
        data, aggregated = proposal.choose(data, inputs, targets)
        columns, inputs = [*columns, *aggregated], [*inputs, *(column for column in aggregated if column.is_input)]

    is_one_side = len(as_list(overrides.get("model", {}).get("sides"))) == 1  # which is asked for by itself
    suits_trees = len(targets) == 1 and not events and not is_one_side
    outputs = len(target.counts) if len(target.counts) > 2 else 1
    chosen_preset = Preset(preset, sample.rows, suits_trees, split["by"] == "time", is_table_of_ids(inputs), outputs)
    if overrides.get("model", {}).get("model_fn"):  # which is written for one network
        chosen_preset = Preset("quick", sample.rows, suits_trees=False)
    settings = (
        {"model": chosen_preset.model(), "training": chosen_preset.training()}
        if targets
        else ranking_settings(chosen_preset)
    )
    settings["model"] |= _floor(target, str(data["task"]))
    roles = [events[role] for role in ("item", *(() if targets else ("user", "time")))] if events else []
    if asked:
        data, roles = asked.completed(data), list(asked.ages.values())
        settings["training"] = asked.training(settings["training"])
    timed = [forecast["time"]] if (forecast := given.get("forecast")) else []
    features = choose_features(
        [column for column in inputs if column.name not in (*roles, *timed)],
        sample,
        by_time=split["by"] == "time",
        waves=bool(settings["model"].get("frequencies")),
        banded=not forecast,  # by their steps, a network would tell the days apart and learn each by heart
    )
    if chosen_preset.keeps_rare_values:
        # What only one row has would give that row away, so it is kept only on request.
        features.keep_rare_values(1 if flatten(overrides).get("model.trees.min_count") == 1 else 2)
    if forecast:
        data["types"] |= add_series(features, forecast, inputs)
    if events:
        data["events"], target.reasons["repeats"] = choose_events(data, inputs, sample, chosen_preset)
        data["types"] |= for_conditions(columns, joins) | add_histories(features, data, chosen_preset)
        features.uses |= dict.fromkeys(roles[1:], "builds the histories")
    settings = merged({"features": {} if own_features else features.settings(), **settings}, overrides) | {"data": data}
    plan = Plan(settings, sample.rows, columns, {} if own_features else features.uses, target.reasons)
    plan.reasons |= reasons | {
        "split": why_split,
        "preset": chosen_preset.reason if targets else f"{preset}: one network",
    }
    warnings = (warning for own in targets.values() for warning in _warnings(plan.config, inputs, own, sample))
    plan.warnings = [*dict.fromkeys(warnings), *split_warnings, *(proposal.warnings if proposal else ())]
    if asked:
        plan.facts, plan.uses = asked.facts, plan.uses | dict.fromkeys(roles, "read as the days since")
        plan.reasons |= asked.reasons
    return plan


def _floor(target: Target, task: str) -> Settings:
    """A floor of 0 for a label that is never negative yet often near zero, which would get negative predictions."""
    if target.values is None or task not in TASKS or not TASKS[task].has_unit or np.nanmin(target.values) < 0:
        return {}
    return {"floor": 0.0} if np.nanmean(target.values) < 3 * np.nanstd(target.values) else {}


def _own_features(overrides: Settings) -> FeaturesConfig | None:
    """The user's features section, if it is complete and so replaces the chosen one. Any other only changes it."""
    with suppress(InputError):
        features = validate_section(FeaturesConfig, overrides.get("features", {}))
        return features if features.wide or features.deep else None
    return None


def _read_by(features: object, names: Sequence[str]) -> list[str]:
    """The columns that the user's changes to the features name, as a key or as a value."""
    if isinstance(features, dict | list):
        parts = [*features, *features.values()] if isinstance(features, dict) else features
        return [name for part in parts for name in _read_by(part, names)]
    return [name for name in names if name == features]


def _warnings(config: Config, inputs: Sequence[Profile], target: Target, sample: Sample) -> list[str]:
    found = config.leak_warnings
    if config.data.suspects.keys() - config.data.types.keys():
        found.append("If a column that is left out is known when you predict, put it back with keep=.")
    found += [f"{column.name!r} {column.warning}" for column in inputs if column.warning]
    rare = [name for name, count in target.counts.items() if count < 10]
    if rare and sample.is_whole and not config.data.make_task().label_is_list:
        more = f" and {len(rare) - 3:,} more" if len(rare) > 3 else ""
        found.append(
            f"These classes have under 10 rows: {', '.join(map(shown, rare[:3]))}{more}. "
            "That is too few to learn or to score. If they are misspelt, map them in data.label_aliases."
        )
    return found
