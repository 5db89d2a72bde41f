"""Versions and aliases in the model registry."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from widedeep.tracking import tags
from widedeep.tracking.store import Store

CHALLENGER = "challenger"
CHAMPION = "champion"


def registered_names(store: Store) -> list[str]:
    return [model.name for model in store.client.search_registered_models(max_results=1000)]


def aliases_of(store: Store, name: str) -> dict[str, str]:
    """Each alias's version. Empty if there is no such model."""
    model = _registered_model(store, name)
    return {alias: str(version) for alias, version in model.aliases.items()} if model else {}


def versions_of(store: Store, name: str, digest: str | None = None) -> list[Any]:
    """MLflow's ModelVersions, oldest first; with a digest, only those of that model."""
    quoted = f'"{name}"' if "'" in name else f"'{name}'"
    query = f"name = {quoted}" + (f" AND tags.`{tags.MODEL_DIGEST}` = '{digest}'" if digest else "")
    return sorted(store.client.search_model_versions(query), key=lambda version: int(version.version))


def ensure_version(store: Store, name: str, model_uri: str, run_id: str, version_tags: Mapping[str, str]) -> str:
    """The version of the model whose digest is among `version_tags`, which is made if there is none."""
    client = store.client
    with store.lock("registry"):
        if not _registered_model(store, name):
            client.create_registered_model(name)
        if known := versions_of(store, name, version_tags[tags.MODEL_DIGEST]):
            return str(known[0].version)
        model_id = model_uri.removeprefix("models:/")
        return str(client.create_model_version(name, model_uri, run_id, dict(version_tags), model_id=model_id).version)


def set_alias(store: Store, name: str, alias: str, version: str) -> None:
    store.client.set_registered_model_alias(name, alias, version)


def digest_at_alias(store: Store, name: str, alias: str) -> str | None:
    """The digest of the model that an alias points at, if it points at one."""
    if store.database:
        # Importing MLflow takes longer than all the rest of a `dvc repro` that has nothing to do.
        try:
            with closing(sqlite3.connect(f"{store.database.as_uri()}?mode=ro", uri=True, timeout=20)) as database:
                found = database.execute(
                    "SELECT t.value FROM registered_model_aliases a JOIN model_version_tags t "
                    "ON t.name = a.name AND t.version = a.version WHERE a.name = ? AND a.alias = ? AND t.key = ?",
                    (name, alias, tags.MODEL_DIGEST),
                ).fetchone()
            return found[0] if found else None
        except sqlite3.Error:
            if not store.database.exists():
                return None
    version = aliases_of(store, name).get(alias)
    return store.client.get_model_version(name, version).tags.get(tags.MODEL_DIGEST) if version else None


def _registered_model(store: Store, name: str) -> Any:
    from mlflow.exceptions import MlflowException

    try:
        return store.client.get_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None
