"""Which MLflow store a project uses, and opening it. MLflow is imported only when the store is opened."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from filelock import FileLock

from widedeep.config.project import Project
from widedeep.support.credentials import redacted
from widedeep.support.errors import InputError
from widedeep.support.files import atomic_file
from widedeep.tracking.outages import check_postgresql, check_server
from widedeep.tracking.relocation import experiment_folder, follow_move

if TYPE_CHECKING:
    from mlflow import MlflowClient


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(path.as_posix(), safe='/: ')}"


@dataclass(frozen=True)
class Store:
    uri: str = field(repr=False)  # which may hold a password
    home: Path  # the project's folder, which holds the embedded store, its artifacts and the locks

    @classmethod
    def of(cls, project: Project) -> "Store":
        embedded, uri = project.home / "mlflow.db", os.environ.get("MLFLOW_TRACKING_URI")
        if not uri or (uri.startswith("sqlite:///") and Path(unquote(uri[len("sqlite:///") :])).resolve() == embedded):
            uri = sqlite_uri(embedded)
        return cls(uri, project.home)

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

    def check(self) -> None:
        """Fail within seconds if the store is elsewhere and doesn't answer."""
        if self.is_server:
            check_server(self.uri)
        elif self.uri.startswith("postgresql"):
            check_postgresql(self.uri)
        elif ":/" not in self.uri and not self.uri.startswith(("databricks", "arn:")):
            raise InputError("MLFLOW_TRACKING_URI is no URI. Write http://HOST:PORT, or unset it to use mlflow.db.")

    @cached_property
    def client(self) -> "MlflowClient":
        from mlflow import MlflowClient
        from mlflow.exceptions import MlflowException

        self.check()
        with self.lock("store"):  # processes that migrate a new store at the same time crash
            if self.database and not self.database.exists():
                _create_database(self.database)
            elif self.database:
                follow_move(self.database)
            try:
                return MlflowClient(self.uri, self.uri)
            except MlflowException as error:
                raise InputError(f"MLflow can't open {redacted(self.uri)}: {redacted(error.message.strip())}") from None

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


def _create_database(path: Path) -> None:
    """Beside its place first, as a kill during the migrations would leave a store that never opens."""
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import StaticPool, create_engine

    engine = create_engine("sqlite://", poolclass=StaticPool)  # in memory, the migrations don't wait for the disk
    _initialize_tables(engine)
    with atomic_file(path) as draft, engine.connect() as connection:
        connection.exec_driver_sql("VACUUM INTO ?", (str(draft),))
    engine.dispose()
