"""The history of a registered model's champions, kept in that model's tags.

MLflow can't write an alias and a tag together. So a change is written as pending, then the alias is set, then the
change is confirmed. Readers take the alias as the truth: a pending change happened if the alias says so, and an alias
that no change explains was set from outside.

MLflow's pages hide the tags that start with `mlflow.`, so the entries are kept in those, and the model's description
shows the latest as a table. Earlier releases used visible tags, which are read too, and moved at the next change.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from widedeep.core.errors import InputError, WideDeepError
from widedeep.core.markdown import padded, table
from widedeep.core.terminal import warn
from widedeep.tracking import registry
from widedeep.tracking.locks import champion_lock
from widedeep.tracking.marks import mark_runs
from widedeep.tracking.registry import CHAMPION
from widedeep.tracking.store import Store

FORMAT_VERSION = 2
COLUMNS = ("time (UTC)", "change", "version", "author", "figures", "reason")
_VISIBLE_TAG = "widedeep.champion."
_TAG = f"mlflow.{_VISIBLE_TAG}"
_MAX_TAG_LENGTH = 5000  # and a description's
_HEADING = "**Latest changes of the champion**, which `widedeep history` lists in full:"
_CHANGES_SHOWN = 5


class ChampionChangedError(WideDeepError):
    """Someone else changed the champion after it was read."""


class Change(BaseModel):
    """One move of the alias `champion`."""

    action: Literal["promote", "rollback", "outside"]  # outside: the alias was moved or removed with another tool
    version: str | None
    previous: str | None = None
    time: str | None = None  # ISO 8601, in UTC; unknown for a change from outside
    author: str | None = None
    reason: str = ""
    overridden: list[str] = []  # the rules that failed, if it was forced
    metric: str | None = None
    figures: dict[str, dict[str, float]] = {}  # the metrics of the candidate and the champion, on the same rows
    rows: str | None = None  # which rows those were, in words
    row_count: int | None = None

    def cells(self) -> list[str]:
        """Its row in a table with COLUMNS."""
        values = [f"{metrics[self.metric]:.5g}" for metrics in self.figures.values() if self.metric in metrics]
        return [
            (self.time or "unknown")[:19].replace("T", " "),
            "forced" if self.overridden else self.action,
            f"{self.previous or 'none'} → {self.version or 'none'}",
            self.author or "unknown",
            f"{self.metric} {' against '.join(values)}" if values else "",
            self.reason + (f" (failed: {', '.join(self.overridden)})" if self.overridden else ""),
        ]


class _Entry(BaseModel):
    format_version: int = FORMAT_VERSION
    pending: bool = False
    change: Change


@dataclass(frozen=True)
class ChampionHistory:
    """The history of a model's champions, as it was read at one moment."""

    changes: list[Change]  # oldest first; the last one agrees with the alias
    unwritten: dict[int, Change]  # those that the tags don't yet hold as confirmed, by their number
    next_number: int

    @property
    def current(self) -> str | None:
        return self.changes[-1].version if self.changes else None

    def rolled_back(self) -> dict[str, Change]:
        """The versions that a rollback removed and that haven't been champion since, each with that rollback."""
        removed: dict[str, Change] = {}
        for change in self.changes:
            removed.pop(change.version or "", None)
            if change.action == "rollback" and change.previous:
                removed[change.previous] = change
        return removed

    def predecessors(self) -> list[str]:
        """Where successive rollbacks lead: earlier champions that weren't rolled back, the latest first."""
        barred = {*self.rolled_back(), self.current}
        latest_first = (change.version for change in reversed(self.changes))
        return list(dict.fromkeys(version for version in latest_first if version and version not in barred))


def read_champions(store: Store, name: str) -> ChampionHistory:
    model = registry.registered_model(store, name)
    alias = str(model.aliases[CHAMPION]) if model and CHAMPION in model.aliases else None
    texts = sorted((_texts(model, _VISIBLE_TAG) | _texts(model, _TAG)).items())
    changes: list[Change] = []
    unwritten: dict[int, Change] = {}
    next_number = 1
    for number, text in texts:
        entry = _parse(text, name, number)
        if entry and entry.pending and entry.change.version != alias:
            next_number = number  # it never happened, and the next change takes its place
            continue
        next_number = number + 1
        if entry:
            changes.append(entry.change)
            unwritten |= {number: entry.change} if entry.pending else {}
    recorded = changes[-1].version if changes else None
    if recorded != alias:
        reason = f"The alias was {'set' if alias else 'removed'} outside widedeep."
        changes.append(Change(action="outside", version=alias, previous=recorded, reason=reason))
        unwritten[next_number] = changes[-1]
        next_number += 1
    return ChampionHistory(changes, unwritten, next_number)


def _texts(model: Any, prefix: str) -> dict[int, str]:
    """A registered model's entries under that prefix, by their number."""
    keys = [key for key in (model.tags if model else ()) if key.startswith(prefix) and key[len(prefix) :].isdecimal()]
    return {int(key[len(prefix) :]): model.tags[key] for key in keys}


def change_champion(store: Store, name: str, change: Change, known: ChampionHistory) -> Change:
    """Move the alias to `change.version`, if nothing has changed since `known` was read. Returns what is recorded."""
    assert change.version
    with champion_lock(store, name) as confirm:
        found = read_champions(store, name)
        if found.changes != known.changes:
            now = f"version {found.current}" if found.current else "gone"
            raise ChampionChangedError(f"The champion changed meanwhile, and is now {now}. Run the command again.")
        time = datetime.now(UTC).isoformat(timespec="seconds")
        change = change.model_copy(update={"previous": found.current, "time": time})
        for number, earlier in found.unwritten.items():
            _write(store, name, number, _Entry(change=earlier), confirm)
        _write(store, name, found.next_number, _Entry(change=change, pending=True), confirm)
        confirm()
        registry.set_alias(store, name, CHAMPION, str(change.version))
        try:
            _write(store, name, found.next_number, _Entry(change=change), confirm)
        except Exception as error:  # the change is made, and the alias confirms it to readers
            warn(f"The champion has changed, but the store then failed: {error}")
            return change
    try:
        mark_runs(store, name)
        _tidy_page(store, name, [*found.changes, change])
    except Exception as error:
        warn(f"The champion has changed, but MLflow's pages may not show it until the next change: {error}")
    return change


def _tidy_page(store: Store, name: str, changes: list[Change]) -> None:
    """Show the latest changes in the model's description, and hide the tags of earlier releases.

    Only the table is replaced, so what people write around it stays. A description without the table is left alone.
    """
    client, model = store.client, registry.registered_model(store, name)
    description = model.description or _HEADING
    if shown := re.search(rf"{re.escape(_HEADING)}(\s+(\|.*\n)*\|.*)?", description):
        rows = [[*cells[:-1], cells[-1][:100] + "…" * (len(cells[-1]) > 100)] for cells in map(Change.cells, changes)]
        tables = (padded(table(COLUMNS, rows[::-1][:count])) for count in range(_CHANGES_SHOWN, 0, -1))
        texts = (description.replace(shown[0], f"{_HEADING}\n\n{own}", 1) for own in tables)
        if text := next((text for text in texts if len(text) <= _MAX_TAG_LENGTH), None):
            client.update_registered_model(name, text)
    hidden = _texts(model, _TAG)
    for number, text in _texts(model, _VISIBLE_TAG).items():
        if number not in hidden:
            client.set_registered_model_tag(name, f"{_TAG}{number:06}", text)
        client.delete_registered_model_tag(name, f"{_VISIBLE_TAG}{number:06}")


def _write(store: Store, name: str, number: int, entry: _Entry, confirm: Callable[[], None]) -> None:
    text = entry.model_dump_json()
    if len(text) > _MAX_TAG_LENGTH:
        raise InputError(f"The reason is {len(text) - _MAX_TAG_LENGTH:,} characters too long for MLflow. Shorten it.")
    confirm()
    store.client.set_registered_model_tag(name, f"{_TAG}{number:06}", text)


def _parse(text: str, name: str, number: int) -> _Entry | None:
    try:
        if (version := json.loads(text)["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"The history of {name} has format {version}, and this widedeep reads up to {FORMAT_VERSION}. "
                "Upgrade widedeep."
            )
        entry = _Entry.model_validate_json(text)
        if version == 1 and (count := re.match(r"the ([\d,]+) rows", entry.change.rows or "")):
            entry.change.row_count = int(count[1].replace(",", ""))  # format 1 had it only in words
        return entry
    except (json.JSONDecodeError, KeyError, TypeError, ValidationError):  # damage must not block a rollback
        warn(f"Entry {number} of the history of {name} is damaged, so that change is left out.")
        return None
