"""Which MLflow store a project uses, and opening it. MLflow is imported only when the store is opened."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urlsplit

from filelock import FileLock

from widedeep.config.project import Project
from widedeep.support.credentials import redacted
from widedeep.support.errors import InputError
from widedeep.tracking.mlflow_internals import create_database, experiment_folder, follow_move
from widedeep.tracking.outages import check_postgresql, check_server

if TYPE_CHECKING:
    from mlflow import MlflowClient

_VARIABLE = "MLFLOW_TRACKING_URI"


def if_found(get: Callable[..., Any], *arguments: Any) -> Any:
    """Call a getter of MLflow's client. None if the store has no such thing, or the name can't be one."""
    from mlflow.exceptions import MlflowException

    try:
        return get(*arguments)
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise
        return None


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(path.as_posix(), safe='/: ')}"


@dataclass(frozen=True)
class Store:
    uri: str = field(repr=False)  # which may hold a password
    home: Path  # the project's folder, which holds the embedded store, its artifacts and the locks

    @classmethod
    def of(cls, project: Project) -> "Store":
        embedded, uri = project.home / "mlflow.db", os.environ.get(_VARIABLE)
        if not uri or (uri.startswith("sqlite:///") and Path(unquote(uri[len("sqlite:///") :])).resolve() == embedded):
            uri = sqlite_uri(embedded)
        return cls(uri, project.home)

    def __reduce__(self) -> tuple[object, ...]:
        return Store, (self.uri, self.home)  # without the client, whose connections can't go to another process

    @property
    def database(self) -> Path | None:
        """The embedded store's file, if that is the store in use."""
        path = self.home / "mlflow.db"
        return path if self.uri == sqlite_uri(path) else None

    @property
    def is_absent(self) -> bool:
        """Whether this is an embedded store that hasn't been made yet, which any use of `client` would do."""
        return self.database is not None and not self.database.exists()

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://"))

    @property
    def locks(self) -> Path:
        return self.home / ".widedeep" / "locks"

    def lock(self, purpose: str) -> FileLock:
        """A lock among the processes of this project, which a killed process releases."""
        self.locks.mkdir(parents=True, exist_ok=True)
        return FileLock(self.locks / f"{purpose}.lock")

    @cached_property
    def client(self) -> "MlflowClient":
        """Opens the store. An embedded one is made if need be, and a remote one that is down fails within seconds."""
        from mlflow import MlflowClient
        from mlflow.exceptions import MlflowException

        if self.is_server and not _is_valid_address(self.uri):
            fix = (
                "Write http://HOST:PORT, and give credentials in MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"
            )
            raise InputError(f"{_VARIABLE} is no valid address.", fix=fix)
        if ":/" not in self.uri and not self.uri.startswith(("databricks", "arn:")):
            raise InputError(f"{_VARIABLE} is no URI.", fix="Write http://HOST:PORT, or unset it to use mlflow.db")
        if self.uri.startswith("postgresql"):
            check_postgresql(self.uri, _VARIABLE)
        with self.lock("store"):  # processes that migrate a new store at the same time crash
            if self.database:
                follow_move(self.database) if self.database.exists() else create_database(self.database)
            try:
                client = MlflowClient(self.uri, self.uri)
            except MlflowException as error:
                raise InputError(f"MLflow can't open {redacted(self.uri)}: {redacted(error.message.strip())}") from None
        if self.is_server:
            check_server(client, self.uri)
        return client

    def experiment_id(self, name: str) -> str:
        """The experiment of that name, which is made or brought back if need be."""
        from mlflow.exceptions import MlflowException

        client = self.client
        with self.lock("store"):
            experiment = client.get_experiment_by_name(name)
            if experiment is None:
                # The default is relative to the working folder, which DVC may be about to throw away.
                location = None if self.is_server else experiment_folder(self.home, name).as_uri()
                try:
                    return client.create_experiment(name, location)
                except MlflowException:  # another machine may have just made it
                    if (experiment := client.get_experiment_by_name(name)) is None:
                        raise
            if experiment.lifecycle_stage != "active":
                client.restore_experiment(experiment.experiment_id)
            return experiment.experiment_id


def _is_valid_address(uri: str) -> bool:
    """A password with a / in it would otherwise be sent to the wrong host."""
    try:
        parts = urlsplit(uri)
        return bool(parts.hostname) and parts.port != 0 and "@" not in parts.path + parts.query + parts.fragment
    except ValueError:
        return False
