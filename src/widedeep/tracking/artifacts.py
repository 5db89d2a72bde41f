"""Single artifacts of a run, by the run's id. A run that was deleted, but not yet purged, still has them."""

from pathlib import Path, PurePosixPath
from typing import Any

from widedeep.tracking.store import Store


def _repository(store: Store, run_id: str | None) -> Any:
    from mlflow.exceptions import MlflowException
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    try:
        location = store.client.get_run(run_id).info.artifact_uri if run_id else None
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None
    return get_artifact_repository(location, tracking_uri=store.uri) if location else None


def fetch_artifact(store: Store, run_id: str | None, name: str, into: Path) -> Path | None:
    """A copy of a file or folder, under `into`. None if the run doesn't have it, or is gone."""
    repository, folder = _repository(store, run_id), PurePosixPath(name).parent
    if not repository or name not in {item.path for item in repository.list_artifacts(folder.name or None)}:
        return None
    into.mkdir(parents=True, exist_ok=True)
    return Path(repository.download_artifacts(name, str(into)))


def store_artifacts(store: Store, run_id: str | None, folder: Path, name: str | None = None) -> bool:
    """Log what is in `folder`. False if the run is gone."""
    if repository := _repository(store, run_id):
        repository.log_artifacts(str(folder), name)
    return repository is not None
