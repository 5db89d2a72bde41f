"""The columns that the user has named: finding them in the file, and the task that each label sets."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import polars as pl

from widedeep.autoconfig.names import plain_name
from widedeep.autoconfig.target import Target, profile_label
from widedeep.config.overrides import Settings
from widedeep.sources.columns import match_columns
from widedeep.sources.numbers import to_numbers
from widedeep.sources.problems import shown
from widedeep.support.errors import InputError, suggest
from widedeep.support.settings import as_list
from widedeep.tasks import TASKS


def exact(name: object, names: Sequence[str], complaint: str) -> str:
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


def with_exact_names(data: Settings, names: Sequence[str], joined: Collection[str] = ()) -> Settings:
    """The data section, with each column named as the file names it."""
    data = dict(data)
    if data.get("task") != "ranking":
        data["label"] = exact(
            data.get("label") or next(iter(data.get("targets", {})), None), names, "The data has no column"
        )
    if data.get("targets"):
        data["targets"] = {exact(name, names, "The data has no column"): own for name, own in data["targets"].items()}
    if events := data.get("events"):
        data["events"] = events | {
            role: exact(events.get(role), names, "The data has no column") for role in ("user", "item", "time")
        }
    data["missing"] = [str(marker) for marker in as_list(data.get("missing"))]
    types = data.get("types", {}).items()
    data["types"] = {
        name if name in joined else exact(name, names, "data.types: there is no column"): kind for name, kind in types
    }
    if data.get("weight") is not None:
        data["weight"] = exact(data["weight"], names, "data.weight: there is no column")
    if (column := data.get("split", {}).get("column")) is not None:
        data["split"] = data["split"] | {"column": exact(column, names, "There is nothing to split by in the name")}
    return data


def profile_targets(rows: pl.DataFrame, given: Settings, test: pl.DataFrame | None) -> dict[str, Target]:
    """By label. The ranking task has none."""
    if given.get("task") == "ranking":
        return {}
    targets = {}
    for name, own in (given.get("targets") or {given["label"]: {}}).items():
        tested = None if test is None else test[exact(name, test.columns, "The test data has no column")]
        labels = to_numbers(rows[name], (), ".")[0] if rows[name].dtype == pl.Duration else rows[name]
        settings = given | {"task": None} | own if given.get("targets") else given
        targets[name] = profile_label(labels, settings, tested)
    return targets


def combined(targets: dict[str, Target], given: Settings, names: Sequence[str]) -> Target:
    """The settings of the data section that say what is predicted, with their reasons."""
    if not targets:
        why = "there is no label, so every row is an item that its user took"
        return Target(
            {"label": plain_name("relevant", names), "task": "ranking"}, {"task": why, "label": "no file holds it"}
        )
    label, first = next(iter(targets.items()))
    if len(targets) == 1:
        return replace(first, settings={"label": label, **first.settings})
    settings = {}
    for name, target in targets.items():
        own = {key: value for key, value in target.settings.items() if key != "label_is_text"}
        if "label_dimension" in own or (own["task"] == "multilabel" and "classes" not in given["targets"][name]):
            raise InputError(f"The label {name!r} holds lists.", fix="Give it a model of its own")
        classes = {"classes": sorted(target.counts)} if TASKS[own["task"]].has_classes else {}
        settings[name] = {"task": own["task"], **classes, **own, "loss_weight": 1.0} | {
            k: v for k, v in given["targets"][name].items() if k != "positive"
        }
    why = "; ".join(f"{name!r} is {own['task']}" for name, own in settings.items())
    return Target({"label": label, "task": "several", "targets": settings}, {"task": why})


def time_column(given: Settings) -> str | None:
    """The column that tells when a row happened: the events', or that of a split by time."""
    events, split = given.get("events", {}), given.get("split", {})
    return events.get("time") or (split.get("column") if split.get("by") == "time" else None)
