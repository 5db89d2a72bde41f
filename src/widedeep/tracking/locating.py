"""From MODEL, which is a folder or an MLflow URI, to a model folder on this machine."""

import re
from itertools import chain
from pathlib import Path
from urllib.parse import quote

from widedeep.artifact.folder import ModelFolder
from widedeep.config.project import Project
from widedeep.support.digests import digest_of
from widedeep.support.errors import InputError, suggest
from widedeep.support.files import atomic_folder, remove_unused
from widedeep.tracking import registry, tags
from widedeep.tracking.mlflow_internals import local_path
from widedeep.tracking.store import Store, all_pages, if_found

REGISTERED_URI = re.compile(r"models:/(?P<name>[^/@]+)(?:@(?P<alias>.+)|/(?P<version>[^/]+))")
_OF_RUN = re.compile(r"runs:/(?P<run>\w+)(?:/(?P<path>[^/].*?))?/?")


def is_uri(model: str) -> bool:
    return model.startswith(("models:", "runs:"))


def locate_model(model: str, project: Project) -> ModelFolder:
    if not is_uri(model):
        return _folder_in(Path(model).expanduser())
    store = existing_store(project, model)
    if match := REGISTERED_URI.fullmatch(model):
        version = resolve_version(store, match["name"], alias=match["alias"], version=match["version"])
        return download_model(store, project, store.client.get_model_version(match["name"], version).source)
    if match := _OF_RUN.fullmatch(model):
        run = if_found(store.client.get_run, match["run"])
        if not run or run.info.lifecycle_stage != "active":
            raise InputError(f"The store has no run {match['run']} with a logged model.")
        return download_model(store, project, model)
    if re.fullmatch(r"models:/m-\w+", model):
        return download_model(store, project, model)
    raise InputError(f"{model!r} is no model URI. Write models:/NAME@ALIAS, models:/NAME/VERSION or runs:/ID/model.")


def existing_store(project: Project, wanted: str) -> Store:
    """The project's store, for a command that only looks for `wanted` and so should not create one."""
    require_store(store := Store.of(project), wanted)
    return store


def require_store(store: Store, wanted: str) -> None:
    if store.is_absent:
        raise InputError(f"There is no store at {store.database} to find {wanted} in. Run dvc repro first.")


def require_model(store: Store, name: str) -> None:
    if not registry.registered_model(store, name):
        raise InputError(f"No model named {name!r} is registered. {suggest(name, registry.registered_names(store))}")


def resolve_version(store: Store, name: str, *, alias: str | None = None, version: str | None = None) -> str:
    """The number of the version with that alias or number. A refusal lists what exists."""
    require_model(store, name)
    if alias is not None:
        if alias not in (aliases := registry.aliases_of(store, name)):
            raise InputError(f"{name} has no alias {alias!r}. Its aliases: {', '.join(aliases) or 'none'}.")
        return aliases[alias]
    versions = [str(item.version) for item in registry.versions_of(store, name)]
    if version == "latest" and versions:
        return versions[-1]
    if version not in versions:
        raise InputError(f"{name} has no version {version!r}. Its versions: {', '.join(versions[-20:]) or 'none'}.")
    return str(version)


def download_model(store: Store, project: Project, source: str) -> ModelFolder:
    """The folder behind a version's source. A local one is read in place, and a remote one is fetched once."""
    from mlflow.artifacts import download_artifacts

    if path := local_path(location := _location_of(store, source)):
        if not path.exists():
            raise InputError(f"The files of {source} are gone from {path}. Restore that folder.")
        return _folder_in(path)
    folder = project.cache / "models" / digest_of(location)
    with store.lock("download"):
        if not folder.exists():
            remove_unused(folder.parent)
            with atomic_folder(folder) as draft:
                download_artifacts(location, dst_path=str(draft), tracking_uri=store.uri, registry_uri=store.uri)
        folder.touch()
    return _folder_in(next(chain(folder.rglob("MLmodel"), folder.rglob("manifest.json")), folder / "MLmodel").parent)


def _location_of(store: Store, source: str) -> str:
    """A source is a logged model, the version that this one is a copy of, a path within a run, or a location."""
    client = store.client
    if match := REGISTERED_URI.fullmatch(source):
        # A copy remembers where the files are, also once its original is deleted.
        versions = all_pages(client.search_model_versions, None if "'" in source else f"source_path = '{source}'")
        copy = next((version for version in versions if version.source == source), None)
        if copy and (stored := client.get_model_version_download_uri(copy.name, copy.version)) != source:
            return _location_of(store, stored)
        number = resolve_version(store, match["name"], alias=match["alias"], version=match["version"])
        return _location_of(store, client.get_model_version_download_uri(match["name"], number))
    if match := _OF_RUN.fullmatch(source):
        run, inside = if_found(client.get_run, match["run"]), match["path"] or "model"
        if run and inside == "model" and (uri := run.data.tags.get(tags.MODEL_URI)):
            return _location_of(store, uri)
        if not run or not client.list_artifacts(match["run"], inside):
            raise InputError(f"The store has no run {match['run']} with a logged model at {inside!r}.")
        root = run.info.artifact_uri
        return f"{root}/{quote(inside) if root.startswith('file:') else inside}"
    if not source.startswith("models:"):
        return source
    if not (logged := if_found(client.get_logged_model, source.removeprefix("models:/"))):
        raise InputError(f"The store has no logged model {source}. It may have been deleted.")
    return logged.artifact_location


def _folder_in(path: Path) -> ModelFolder:
    """The folder itself, or the one that an MLflow model wraps."""
    wrapped = next(path.glob("data/*/manifest.json"), None) if (path / "MLmodel").exists() else None
    return ModelFolder(wrapped.parent if wrapped else path)
