"""Which registered version a URI means at this moment."""

import os
from typing import NamedTuple

from widedeep.tracking.locating import REGISTERED_URI, require_store, resolve_version
from widedeep.tracking.store import Store, if_found


class Pin(NamedTuple):
    name: str
    version: str
    source: str  # tells a version from one of the same number in an earlier store

    @property
    def uri(self) -> str:
        return f"models:/{self.name}/{self.version}"


def names_alias(model: str) -> bool:
    match = REGISTERED_URI.fullmatch(model)
    return bool(match and match["alias"])


def prepare_to_poll() -> None:
    """Turn off MLflow's connection pool, for a process that polls the store. Call it before the store is opened."""
    # A pooled connection would go on reading a SQLite file that has been deleted or replaced.
    os.environ.setdefault("MLFLOW_SQLALCHEMYSTORE_POOLCLASS", "NullPool")


def pin(model: str, store: Store) -> Pin | None:
    """The version that a URI such as models:/NAME@ALIAS means now. None for a folder, or any other URI."""
    if not (match := REGISTERED_URI.fullmatch(model)):
        return None
    require_store(store, model)
    name, alias, client = match["name"], match["alias"], store.client
    found = alias and if_found(client.get_model_version_by_alias, name, alias)
    # The longer way says what is wrong, and what exists.
    found = found or client.get_model_version(name, resolve_version(store, name, alias=alias, version=match["version"]))
    return Pin(name, str(found.version), found.source)
