"""Keeping the embedded store usable after the project's folder is moved, renamed or copied.

MLflow stores where artifacts are as absolute paths, and has no call that changes them.
"""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from widedeep.support.digests import digest_of
from widedeep.support.errors import WideDeepError

ARTIFACTS = "mlruns"
_LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)


def experiment_folder(home: Path, name: str) -> Path:
    return home / ARTIFACTS / digest_of(name)[:8]


def local_path(location: str | None) -> Path | None:
    """The path that an artifact location names, if it is on this machine."""
    if location and location.startswith("file:"):
        return Path(url2pathname(urlparse(location).path))
    return Path(location) if location and Path(location).is_absolute() else None


def follow_move(database: Path) -> None:
    """Point the store at the artifacts beside it, in one transaction. Where nothing has moved, this only reads."""
    home = database.parent
    try:
        with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
            if not (former := _former_folders(connection, home)):
                return
            connection.execute("BEGIN IMMEDIATE")
            for table, column in _LOCATIONS:
                _rewrite(connection, table, column, former, home / ARTIFACTS)
    except sqlite3.DatabaseError as error:
        if "no such table" in str(error):  # a store that MLflow has yet to set up
            return
        is_damaged = not isinstance(error, sqlite3.OperationalError)
        advice = (
            "Restore it, or move it away: dvc repro then registers the current model in a new one."
            if is_damaged
            else "Check that it is writable and that no other program holds it."
        )
        raise WideDeepError(f"{database} can't be used: {error}. {advice}") from None
    if clients := sys.modules.get("mlflow.tracking._tracking_service.utils"):
        clients._artifact_repos_cache.clear()  # a process remembers each run's location


def _former_folders(connection: sqlite3.Connection, home: Path) -> set[Path]:
    """Where mlruns/ used to be. An experiment whose artifacts were put elsewhere on purpose stays there."""
    former = set()
    for name, location in connection.execute("SELECT name, artifact_location FROM experiments").fetchall():
        was = local_path(location)
        if was and was.parent.name == ARTIFACTS and was.parent != home / ARTIFACTS:
            now = home / ARTIFACTS / was.name
            if now.exists() or (now == experiment_folder(home, name) and not was.exists()):
                former.add(was.parent)
    return former


def _rewrite(connection: sqlite3.Connection, table: str, column: str, former: set[Path], folder: Path) -> None:
    for row, location in connection.execute(f"SELECT rowid, {column} FROM {table}").fetchall():
        path = local_path(location)
        if path and (was := next((parent for parent in path.parents if parent in former), None)):
            moved = (folder / path.relative_to(was)).as_uri()
            connection.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (moved, row))
