"""Writing a run's settings into conf/, or into an overlay, so that composing gives that run's config."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from widedeep.core.config.composition import CONFIG_NAME, compose_config, compose_settings
from widedeep.core.config.drafts import Draft, Keys, draft_of
from widedeep.core.config.migration import stored_config
from widedeep.core.config.project import Project
from widedeep.core.config.schema import Config
from widedeep.core.config.validation import flatten, validate_section
from widedeep.core.config.yaml_edits import load
from widedeep.core.digests import file_digest
from widedeep.core.environment import usable_cores
from widedeep.core.errors import InputError, WideDeepError
from widedeep.tracking import tags
from widedeep.tracking.run_queries import RunSummary, logged_settings
from widedeep.tracking.store import Store
from widedeep.workflows.sweeps.parameters import RESERVED_WORDS

_GROUPS = ("data", "features", "model", "training", "decision")
_MAX_PASSES = 4  # a changed value can change others, through interpolations


@dataclass
class _Edits:
    changes: dict[Keys, Any] = field(default_factory=dict)
    removals: list[Keys] = field(default_factory=list)
    changed_values: int = 0  # a whole section, such as the trees, counts for all that it holds

    def __len__(self) -> int:
        return self.changed_values + len(self.removals)


def config_of(store: Store, run: RunSummary) -> Config:
    """The config that a run logged, with `training.threads` pinned if this machine would use another count."""
    settings = logged_settings(store, run)
    used = int(run.tags[tags.THREADS]) if tags.THREADS in run.tags else None
    if used and used != (settings["training"]["threads"] or usable_cores()):
        settings["training"]["threads"] = used
    return stored_config(settings)


def changed_sources(project: Project, run: RunSummary) -> list[str]:
    """The data files that are no longer what the run was trained on."""
    try:
        digests = json.loads(run.tags.get(tags.SOURCE_FILES, "{}"))
    except ValueError:  # the tag is cut short if there are very many files
        return []
    paths = {name: project.root / name for name in digests}
    return [
        n for n, path in paths.items() if not path.is_file() or file_digest(path, project.digest_memo) != digests[n]
    ]


def adopt(project: Project, target: Config, overrides: Sequence[str] = (), overlay: str | None = None) -> str:
    """Edit conf/, or write experiments/OVERLAY.yaml, so that it composes to `target`. Returns the diff.

    `overrides` are the run's own. They break ties between the files of a group.
    """
    if overlay is not None and not re.fullmatch(r"[^\W\d][\w-]*", overlay):
        raise InputError(f"--as: {overlay!r} can't name an experiment. Use letters, digits, - and _, from a letter.")
    if overlay is not None and overlay.lower() in RESERVED_WORDS:
        raise InputError(f"--as: Hydra doesn't read {overlay!r} as a name. Choose another.")
    compose_settings(project)  # a broken conf/ is reported with its own paths, not the draft's
    with draft_of(project) as draft:
        if overlay:
            _write_overlay(draft, target, overrides, overlay)
        else:
            _write_conf(draft, target, overrides)
        found = compose_config(draft.project, [f"experiments={overlay}"] if overlay else []).model_settings()
        if found != target.model_settings():
            sections = ", ".join(key for key, value in target.model_settings().items() if found[key] != value)
            raise WideDeepError(
                f"Composing the edited files doesn't give the run's {sections}, so nothing was written."
            )
        return draft.save()


def _write_conf(draft: Draft, target: Config, overrides: Sequence[str]) -> None:
    for group, option in _nearest_options(draft.project, target, overrides, []).items():
        draft.select(group, option)
    for _ in range(_MAX_PASSES):
        if not (edits := _edits(compose_settings(draft.project), target)):
            return
        draft.set(edits.changes, edits.removals)


def _write_overlay(draft: Draft, target: Config, overrides: Sequence[str], name: str) -> None:
    path, using = draft.project.root / "experiments" / f"{name}.yaml", [f"experiments={name}"]
    draft.create(path, f"# @package _global_\n# Written by widedeep adopt. Use it with experiments={name}.\n")
    options = _nearest_options(draft.project, target, overrides, using)
    chosen = [f"{group}={option}" for group, option in options.items()]
    removals = _edits(compose_settings(draft.project, using + chosen), target).removals
    # An overlay can't remove a key, so a section that loses one gets a file of its own.
    for group in dict.fromkeys(keys[0] for keys in removals):
        own = draft.project.conf / group / f"{name}.yaml"
        draft.create(own, f"# Selected by experiments/{name}.yaml.\n")
        draft.set_in(own, {(key,): value for key, value in _without_defaults(target)[group].items()})
        options[group] = name
    if options:
        draft.set_in(path, {("defaults",): [{f"override /{group}": option} for group, option in options.items()]})
    for _ in range(_MAX_PASSES):
        if not (changes := _edits(compose_settings(draft.project, using), target).changes):
            return
        draft.set_in(path, changes)


def _nearest_options(project: Project, target: Config, hints: Sequence[str], using: list[str]) -> dict[str, str]:
    """For each group, the option that needs the fewest edits to reach `target`, unless it is already selected."""
    defaults = load((project.conf / f"{CONFIG_NAME}.yaml").read_text(encoding="utf-8")).get("defaults", [])
    selected = {key: option for entry in defaults if isinstance(entry, dict) for key, option in entry.items()}
    current, nearest = compose_settings(project, using), {}
    for group in (group for group in _GROUPS if group in selected):
        if not (least := len(_edits(current, target, [group]))):
            continue
        costs = {selected[group]: least - 0.25}
        for option in sorted({path.stem for path in (project.conf / group).glob("*.yaml")} - set(costs)):
            with suppress(InputError):  # a file that doesn't compose is no candidate
                edits = _edits(compose_settings(project, [*using, f"{group}={option}"]), target, [group])
                costs[option] = len(edits) - 0.5 * (f"{group}={option}" in hints)
        if (best := min(costs, key=costs.__getitem__)) != selected[group]:
            nearest[group] = best
    return nearest


def _edits(settings: dict[str, Any], target: Config, sections: Sequence[str] = _GROUPS) -> _Edits:
    """The edits that turn `settings` into `target`. Each section is checked alone, as they may not fit yet."""
    edits, wanted, essential = _Edits(), target.model_settings(), _without_defaults(target)
    if sections is _GROUPS and settings.get("seed", 0) != target.seed:
        edits.changes[("seed",)], edits.changed_values = target.seed, 1
    for name in sections:
        written = json.loads(json.dumps(settings.get(name) or {}))  # with every key as text
        try:
            meant = validate_section(type(getattr(target, name)), written).plain()
        except InputError:
            meant = written
        _compare(edits, (name,), written, meant, wanted[name], essential.get(name, {}))
    return edits


def _compare(edits: _Edits, path: Keys, written: Any, meant: Any, wanted: Any, essential: Any) -> None:
    """`meant` is `written` with the defaults filled in, and `essential` is `wanted` without them."""
    edits.removals += [(*path, key) for key in written if key in meant and key not in wanted]
    for key, value in wanted.items():
        if meant.get(key, ...) == value or (key not in meant and key not in essential):
            continue
        short = essential.get(key, value)
        if all(isinstance(side.get(key), dict) for side in (written, meant, wanted)):
            _compare(edits, (*path, key), written[key], meant[key], value, short)
        else:
            edits.changes[(*path, key)] = short
            edits.changed_values += len(flatten({key: value})) or 1


def _without_defaults(config: Config) -> dict[str, Any]:
    """The config without the values that are defaults."""
    settings = config.model_dump(mode="json", exclude_defaults=True)
    for name, column in settings["features"]["columns"].items():
        if column.get("source") == name:
            del column["source"]
        settings["features"]["columns"][name] = {"kind": column["kind"]} | column
    return {group: {} for group in _GROUPS} | settings
