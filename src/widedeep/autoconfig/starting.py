"""`init`: look at the files, decide, and only then write."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from widedeep.autoconfig.building import build_project, check_place
from widedeep.autoconfig.data_files import DataFiles
from widedeep.autoconfig.names import plain_name
from widedeep.autoconfig.planning import Plan, make_plan, total_row_setting
from widedeep.autoconfig.sampling import sample_files, with_rare_labels
from widedeep.autoconfig.template import project_files
from widedeep.config.overrides import Settings, merged
from widedeep.inference.advice import for_commands
from widedeep.sources.problems import BadRowError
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
            plan, places = _plan(root, DataFiles.find(train, test, overrides["data"]), overrides, drop, preset)
    except BadRowError as error:
        raise InputError(f"{for_commands(error, sets_types=True)} {_OR_SKIP}") from None
    except InputError as error:  # there is no conf/ to edit yet
        raise for_commands(error, sets_types=True) from None
    plan.settings["name"] = name
    with progress("Copying the data", None):
        return plan, build_project(root, project_files(plan), places)


def _plan(
    root: Path, sources: DataFiles, overrides: Settings, drop: Sequence[str], preset: str
) -> tuple[Plan, dict[Path, Path]]:
    data = overrides["data"]
    sampled = partial(sample_files, skip_broken=data.get("bad_rows") == "skip", total_row=total_row_setting(overrides))
    sample = with_rare_labels(sampled(sources.train), sources.train, data["label"])
    tested = sampled(sources.test) if sources.test else None
    places, files = sources.places(root)
    overrides = merged(overrides, {"data": files})
    overrides["data"]["format"] = sources.shared_format()
    plan = make_plan(sample, overrides, drop, tested, preset)
    sources.check(plan.config.data, [sample, *filter(None, [tested])])
    return plan, places
