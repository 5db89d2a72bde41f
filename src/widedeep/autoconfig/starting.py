"""`init`: look at the files, decide, and only then write."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from widedeep.autoconfig.building import build_project, check_place
from widedeep.autoconfig.data_files import RAW, DataFiles
from widedeep.autoconfig.joining import SideFile
from widedeep.autoconfig.names import plain_name
from widedeep.autoconfig.planning import Plan, make_plan, total_row_setting
from widedeep.autoconfig.roles import time_column, with_exact_names
from widedeep.autoconfig.sampling import Sample, sample_files, with_rare_labels
from widedeep.autoconfig.template import project_files
from widedeep.config.overrides import Settings, merged
from widedeep.inference.advice import for_commands
from widedeep.sources.problems import BadRowError
from widedeep.sources.side_files import read_side_table
from widedeep.support.errors import InputError
from widedeep.support.terminal import progress

_OR_SKIP = "To leave bad rows out and count them, pass -S data.bad_rows=skip."
_NAME = re.compile(r"[^\W\d_][\w-]*")


def start_project(
    folder: Path,
    train: Sequence[str],
    test: Sequence[str],
    overrides: Settings,
    drop: Sequence[str] = (),
    preset: str = "balanced",
    joins: Sequence[str] = (),
) -> tuple[Plan, list[str]]:
    """Returns the plan, and notes on how the project went into its folder."""
    root = folder.expanduser().resolve()
    check_place(root)
    if files := [key for key in ("files", "test_files", "validation_files") if key in overrides["data"]]:
        raise InputError(f"data.{files[0]} can't be set yet. Give --data and --test, or edit conf/data afterwards.")
    name = str(overrides.get("name", root.name))
    name = name if _NAME.fullmatch(name) else plain_name(name, otherwise="model")
    try:
        with progress("Looking at the data", None):
            plan, places = _plan(root, DataFiles.find(train, test, overrides["data"]), overrides, drop, preset, joins)
    except BadRowError as error:
        raise InputError(f"{for_commands(error, sets_types=True)} {_OR_SKIP}") from None
    except InputError as error:  # there is no conf/ to edit yet
        raise for_commands(error, sets_types=True) from None
    plan.settings["name"] = name
    with progress("Copying the data", None):
        return plan, build_project(root, project_files(plan), places)


def _plan(
    root: Path, sources: DataFiles, overrides: Settings, drop: Sequence[str], preset: str, joins: Sequence[str]
) -> tuple[Plan, dict[Path, Path]]:
    data = overrides["data"]
    sampled = partial(sample_files, skip_broken=data.get("bad_rows") == "skip", total_row=total_row_setting(overrides))
    sample = with_rare_labels(sampled(sources.train), sources.train, data.get("label", ""))
    tested = sampled(sources.test) if sources.test else None
    places, files = sources.places(root)
    overrides = merged(overrides, {"data": files})
    overrides["data"]["format"] = sources.shared_format()
    sides = _side_files(root, joins, sample, data, places)
    plan = make_plan(sample, overrides, drop, tested, preset, sides)
    for side, join in zip(sides, plan.config.data.joins, strict=False):
        read_side_table(join, plan.config.data, {side.path: side.path.name})  # which refuses a repeated key
    sources.check(plan.config.data, [sample, *filter(None, [tested])])
    return plan, places


def _side_files(
    root: Path, joins: Sequence[str], sample: Sample, data: Settings, places: dict[Path, Path]
) -> list[SideFile]:
    """Each with its place in the project, which is added to `places`."""
    given, sides = with_exact_names(data | {"types": {}}, sample.frame.columns), list[SideFile]()
    events, time = given.get("events", {}), time_column(given)
    names = [name for name in sample.frame.columns if name not in (given.get("label"), *given.get("targets", ()))]
    for argument in joins:
        side = SideFile.find(argument, names, [events.get("user"), events.get("item")], time)
        path = side.path.resolve()
        place = path.relative_to(root) if path.is_relative_to(root / RAW) else RAW / path.name
        if place in places.values() and side.path not in places:
            place = RAW / f"join_{len(sides)}" / path.name
        sides.append(replace(side, place=places.setdefault(side.path, place).as_posix()))
    return sides
