"""Which registered version a URI means at this moment."""

import os
from typing import NamedTuple

from widedeep.tracking.locating import REGISTERED_URI, require_store, resolve_version
from widedeep.tracking.store import Store

_POLLING_DEFAULTS = {
    # A pooled connection would go on reading a SQLite file that has been deleted or replaced.
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",
}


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
    """For a process that will ask the store again and again. Call it before the store is opened."""
    for name, value in _POLLING_DEFAULTS.items():
        os.environ.setdefault(name, value)


def pin(model: str, store: Store) -> Pin | None:
    """None unless MODEL names a registered model."""
    if not (match := REGISTERED_URI.fullmatch(model)):
        return None
    require_store(store, model)
    from mlflow.exceptions import MlflowException

    name, alias = match["name"], match["alias"]
    try:
        found = store.client.get_model_version_by_alias(name, alias) if alias else None
    except MlflowException:
        found = None  # the longer way says what is wrong, and what exists
    if found is None:
        found = store.client.get_model_version(
            name, resolve_version(store, name, alias=alias, version=match["version"])
        )
    return Pin(name, str(found.version), found.source)
