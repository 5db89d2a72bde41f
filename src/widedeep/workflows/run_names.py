"""Naming a run by what has changed since the challenger, which is the pipeline's previous model."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from widedeep.core.config.migration import stored_config
from widedeep.core.config.schema import Config
from widedeep.core.errors import InputError
from widedeep.serving.folder import Record
from widedeep.tracking import tags
from widedeep.tracking.registry import CHALLENGER
from widedeep.tracking.run_queries import get_run, logged_settings
from widedeep.tracking.store import Store, if_found
from widedeep.workflows.sweeps.names import short_keys, short_value

_MAX_CHANGES = 3
_MAX_VALUE_LENGTH = 16


def name_by_change(store: Store, config: Config, origin: Record) -> str:
    """Such as `dropout=0.3`, `+city, seed=1` or `new data`."""
    if not (version := if_found(store.client.get_model_version_by_alias, config.name, CHALLENGER)):
        return "first model"
    with suppress(InputError):  # its run may have been purged, or be of a newer release
        if run := version.run_id and get_run(store, version.run_id):
            was, now = stored_config(logged_settings(store, run)).model_settings(), config.model_settings()
            changes = describe_changes(was, now)
            has_new_rows = any(run.tags.get(tags.split_digest(s)) != d for s, d in origin.split_digests.items())
            if has_new_rows and was["data"] == now["data"]:  # other settings of the data change its digests too
                changes.insert(0, "new data")
            if not changes and origin.parent_digest != run.tags.get(tags.PARENT_MODEL):
                return "new warm start"
            return _listed(changes) or "same settings and data"
    return f"after v{version.version}"


def _listed(changes: list[str]) -> str:
    more = len(changes) - _MAX_CHANGES
    return ", ".join(changes[:_MAX_CHANGES]) + (f" and {more} more" if more > 0 else "")


def describe_changes(was: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """KEY=VALUE for each setting that differs, and +NAME or -NAME for a column or an entry that came or went."""
    changes = list(_changes(was, now, ""))
    names = short_keys(key for key, _ in changes if key)
    return list(dict.fromkeys(names[key] + text if key else text for key, text in changes))


def _changes(was: Any, now: Any, key: str) -> Iterator[tuple[str, str]]:
    """Each change's dotted key and the text after it, or no key and the whole text."""
    if key == "features.wide":
        was, now = ({name: {} for name in names} for names in (was, now))
    if key == "model.mix" and was != now:
        yield "", "new mix" if now else "no mix"
    elif isinstance(was, dict) and isinstance(now, dict):
        for name in now | was:
            if (name in was and name in now) or not isinstance((was | now)[name], dict):
                yield from _changes(was.get(name), now.get(name), f"{key}.{name}" if key else name)
            else:
                yield "", f"{'+' if name in now else '-'}{name}"
    elif was != now:
        value = "on" if isinstance(now, dict) else short_value(now)
        value = "x".join(map(str, now)) if key == "model.hidden_units" and now else value  # as in trials' names
        yield key, f"={value}" if len(value) <= _MAX_VALUE_LENGTH else " changed"
