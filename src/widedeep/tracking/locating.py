"""From MODEL, which is a folder or an MLflow URI, to a model folder on this machine."""

import re
from pathlib import Path

from widedeep.artifact.folder import ModelFolder
from widedeep.config.project import Project
from widedeep.support.digests import digest_of
from widedeep.support.errors import InputError, suggest
from widedeep.support.files import atomic_folder, remove_unused
from widedeep.tracking import registry, tags
from widedeep.tracking.mlflow_internals import local_path
from widedeep.tracking.store import Store, if_found

REGISTERED_URI = re.compile(r"models:/(?P<name>[^/@]+)(?:@(?P<alias>.+)|/(?P<version>[^/]+))")
_OF_RUN = re.compile(r"runs:/(?P<run>\w+)(?:/model)?/?")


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
        if not run or run.info.lifecycle_stage != "active" or not (uri := run.data.tags.get(tags.MODEL_URI)):
            raise InputError(f"The store has no run {match['run']} with a logged model.")
        return download_model(store, project, uri)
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


def download_model(store: Store, project: Project, model_uri: str) -> ModelFolder:
    """The folder of a logged model. A local one is read in place, and a remote one is fetched once into the cache."""
    from mlflow.artifacts import download_artifacts

    if not (logged := if_found(store.client.get_logged_model, model_uri.removeprefix("models:/"))):
        raise InputError(f"The store has no logged model {model_uri}. It may have been deleted.")
    if path := local_path(location := logged.artifact_location):
        if not path.exists():
            raise InputError(f"The files of {model_uri} are gone from {path}. Restore that folder.")
        return _folder_in(path)
    folder = project.cache / "models" / digest_of(model_uri)
    with store.lock("download"):
        if not folder.exists():
            remove_unused(folder.parent)
            with atomic_folder(folder) as draft:
                download_artifacts(location, dst_path=str(draft), tracking_uri=store.uri, registry_uri=store.uri)
        folder.touch()
    return _folder_in(next(folder.rglob("MLmodel"), folder / "MLmodel").parent)


def _folder_in(path: Path) -> ModelFolder:
    """The folder itself, or the one that an MLflow model wraps."""
    wrapped = next(path.glob("data/*/manifest.json"), None) if (path / "MLmodel").exists() else None
    return ModelFolder(wrapped.parent if wrapped else path)
