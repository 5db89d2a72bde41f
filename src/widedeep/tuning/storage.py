"""Where studies are kept, and locks among all who work on them. A lock ends with the process that holds it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import optuna
from filelock import FileLock, Timeout
from sqlalchemy import NullPool, create_engine, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from widedeep.config.project import Project
from widedeep.support.digests import digest_of
from widedeep.support.errors import InputError
from widedeep.tracking.outages import TIMEOUT_SECONDS, check_postgresql
from widedeep.tracking.store import sqlite_uri

_PLACE = "hydra.sweeper.storage"
_SECONDS_OF_BUSY_FILE = 120


class Storage(ABC):
    engine_options: dict[str, object]

    def __init__(self, url: str) -> None:
        self.url = url

    @abstractmethod
    def lock(self, name: str, *, wait: bool = True) -> AbstractContextManager[bool]:
        """Yields whether the lock was taken, which it always is after waiting."""

    def check(self) -> None:  # noqa: B027
        """Fail within seconds if the storage is elsewhere and doesn't answer."""

    def open(self) -> optuna.storages.RDBStorage:
        try:
            with self.lock("tables"):  # processes that create them at the same time crash
                return optuna.storages.RDBStorage(self.url, self.engine_options)
        except DBAPIError as error:
            raise InputError(f"{self} can't be opened: {str(error.orig).splitlines()[0]}", place=_PLACE) from None

    def __str__(self) -> str:
        return make_url(self.url).set(query={}).render_as_string(hide_password=True)


class _Sqlite(Storage):
    def __init__(self, path: Path) -> None:
        super().__init__(sqlite_uri(path))
        self.engine_options = {"connect_args": {"timeout": _SECONDS_OF_BUSY_FILE}}
        self._locks = path.with_name(f"{path.name}.locks")

    @contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        self._locks.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._locks / digest_of(name))
        with suppress(Timeout):
            lock.acquire(blocking=wait)
        try:
            yield lock.is_locked
        finally:
            lock.release()


class _PostgreSql(Storage):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.engine_options = {"connect_args": {"connect_timeout": TIMEOUT_SECONDS}, "pool_pre_ping": True}

    def check(self) -> None:
        check_postgresql(self.url, _PLACE)

    @contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        # An advisory lock belongs to its connection, so each gets one of its own.
        engine = create_engine(self.url, poolclass=NullPool, isolation_level="AUTOCOMMIT", **self.engine_options)
        key = {"key": int(digest_of(name)[:15], 16)}
        with engine.connect() as connection:
            # With these, the server notices within a minute or two that a holder's machine has gone.
            connection.execute(text("SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 5"))
            query = "SELECT pg_advisory_lock(:key)" if wait else "SELECT pg_try_advisory_lock(:key)"
            is_taken = connection.execute(text(query), key).scalar() is not False
            try:
                yield is_taken
            finally:
                if is_taken:
                    connection.execute(text("SELECT pg_advisory_unlock(:key)"), key)


def storage_at(url: str | None, project: Project) -> Storage:
    if url is None:
        return _Sqlite(project.home / "optuna.db")
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        parsed = None
    if parsed and parsed.get_backend_name() == "postgresql":
        return _PostgreSql(url)
    if parsed and parsed.get_backend_name() == "sqlite" and parsed.database not in (None, "", ":memory:"):
        return _Sqlite((project.root / str(parsed.database)).resolve())
    raise InputError("write sqlite:///FILE or postgresql://USER@HOST/DATABASE.", place=_PLACE)
