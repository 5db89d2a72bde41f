"""Single artifacts of a run, by the run's id. A run that was deleted, but not yet purged, still has them."""

from pathlib import Path, PurePosixPath

from widedeep.tracking.store import Store, if_found


def fetch_artifact(store: Store, run_id: str | None, name: str, into: Path) -> Path | None:
    """Copy a file or folder under `into`, and return the copy. None if the run doesn't have it, or is gone."""
    if not run_id or not if_found(store.client.get_run, run_id):
        return None
    if name not in {item.path for item in store.client.list_artifacts(run_id, PurePosixPath(name).parent.name or None)}:
        return None
    into.mkdir(parents=True, exist_ok=True)
    return Path(store.client.download_artifacts(run_id, name, str(into)))


def store_artifacts(store: Store, run_id: str | None, folder: Path, name: str | None = None) -> bool:
    """Log what is in `folder`. Returns False if the run is gone."""
    if exists := bool(run_id and if_found(store.client.get_run, run_id)):
        store.client.log_artifacts(run_id, str(folder), name)
    return exists
