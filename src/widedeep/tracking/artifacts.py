"""Single artifacts of a run, by the run's id. A run that was deleted, but not yet purged, still has them."""

from pathlib import Path, PurePosixPath

from widedeep.tracking.store import Store, if_found


def fetch_artifact(store: Store, run_id: str | None, name: str, into: Path) -> Path | None:
    """Copy a file or folder under `into`, and return the copy. None if the run doesn't have it, or is gone."""
    from mlflow.artifacts import download_artifacts

    if not run_id or not (run := if_found(store.client.get_run, run_id)):
        return None
    if name not in {item.path for item in store.client.list_artifacts(run_id, PurePosixPath(name).parent.name or None)}:
        return None
    into.mkdir(parents=True, exist_ok=True)
    # By its location: given a run, MLflow hides why a download failed, such as a full disk.
    location = f"{run.info.artifact_uri}/{name}"
    return Path(download_artifacts(location, dst_path=str(into), tracking_uri=store.uri, registry_uri=store.uri))


def store_artifacts(store: Store, run_id: str | None, folder: Path, name: str | None = None) -> bool:
    """Log what is in `folder`. Returns False if the run is gone."""
    if exists := bool(run_id and if_found(store.client.get_run, run_id)):
        store.client.log_artifacts(run_id, str(folder), name)
    return exists
