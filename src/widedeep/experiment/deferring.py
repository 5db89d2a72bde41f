"""Training through an outage of the MLflow store. A later command logs what the run then lacks."""

import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from widedeep.config.project import Project
from widedeep.support.credentials import redacted
from widedeep.support.errors import InputError
from widedeep.support.files import write_text
from widedeep.support.terminal import say, warn
from widedeep.tracking.outages import outage_behind, short_timeouts
from widedeep.tracking.store import Store

if TYPE_CHECKING:
    from widedeep.artifact.folder import ModelFolder
    from widedeep.artifact.history import Validation
    from widedeep.sources.splits import Splits
    from widedeep.tracking.runs import Run

FORMAT_VERSION = 1
_SECONDS_BETWEEN_TRIES = 120.0


class _Deferred(BaseModel):
    """What a run still lacks. The paths are relative to the project, where they lie within it."""

    format_version: int = FORMAT_VERSION
    store: str
    model: Path
    splits: Path | None = None
    reports: Path | None = None


class CurveLogger:
    """Logs each validation while the store answers. `record_training` adds those that were missed."""

    def __init__(self, run: "Run") -> None:
        self._run, self._next_try = run, 0.0

    def __call__(self, validation: "Validation") -> None:
        if time.monotonic() < self._next_try:
            return
        try:
            with short_timeouts():
                self._run.log_validation(validation)
        except Exception as error:
            if not (outage := outage_behind(error)):
                raise
            if not self._next_try:
                warn(f"{outage} Training goes on.")
            self._next_try = time.monotonic() + _SECONDS_BETWEEN_TRIES


def record_or_defer(
    project: Project, run: "Run", model: "ModelFolder", splits: "Splits | None" = None, reports: Path | None = None
) -> None:
    """Record the training or, with `reports`, the report. If the store is down, leave a note for `reach_store`."""
    from widedeep.experiment.recording import record_report, record_training

    note = _notes(project) / f"{run.id}.json"
    try:
        with short_timeouts():
            run.tags()  # a server that hangs is found out here, and not in a long upload
        if note.exists() or not reports:
            record_training(run, model)
        if splits and reports:
            record_report(run, model, splits, reports)
        note.unlink(missing_ok=True)
        return
    except Exception as error:
        if not (outage := outage_behind(error)):
            raise
    if not note.exists():
        warn(
            f"{outage} The model is written, but the record of run {run.id} is incomplete. When the server is back, "
            "the next dvc repro, widedeep train or widedeep runs completes it."
        )
    given = {"model": model.path, "splits": splits.folder if splits else None, "reports": reports}
    paths = {key: _within(project.home, path.resolve()) for key, path in given.items() if path}
    write_text(note, _Deferred.model_validate({"store": redacted(run.store.uri), **paths}).model_dump_json())


def reach_store(project: Project) -> None:
    """For a command that will need the store: fail now if it is down, and otherwise complete earlier records."""
    store = Store.of(project)
    if not store.database:  # which is always there, and would cost the import of MLflow
        store.client  # noqa: B018
    if not any(_notes(project).glob("*.json")):
        return
    with store.lock("deferred"):
        for note in sorted(_notes(project).glob("*.json")):
            with suppress(ValueError):  # a note that can't be read is left for the version that wrote it
                deferred = _Deferred.model_validate_json(note.read_bytes())
                if deferred.format_version == FORMAT_VERSION and deferred.store == redacted(store.uri):
                    _complete(project, store, note.stem, deferred)
                    note.unlink()


def _complete(project: Project, store: Store, run_id: str, deferred: _Deferred) -> None:
    from widedeep.artifact.folder import ModelFolder
    from widedeep.experiment.recording import ensure_run, record_report
    from widedeep.sources.splits import Splits

    try:
        model = ModelFolder(project.home / deferred.model)
        if model.record.run_id != run_id:
            raise InputError(f"{model.path} holds another model by now.")
        run = ensure_run(store, model.config.name, model)
        if deferred.splits and deferred.reports:
            record_report(run, model, Splits(project.home / deferred.splits), project.home / deferred.reports)
    except (InputError, FileNotFoundError) as error:
        warn(f"The record of run {run_id} stays incomplete. {error}")
    else:
        say(f"Completed the record of run {run.id}.")


def _notes(project: Project) -> Path:
    return project.local / "deferred"


def _within(home: Path, path: Path) -> Path:
    return path.relative_to(home) if path.is_relative_to(home) else path
