"""Marking runs with their registered version and its aliases, as MLflow's pages of runs show no alias."""

from widedeep.tracking import registry, tags
from widedeep.tracking.run_queries import RunSummary, get_run, list_runs, marked_name
from widedeep.tracking.store import Store


def mark_runs(store: Store, name: str) -> None:
    """Make the marks agree with the registry, however it was changed. Only the experiment of that name gets them."""
    with store.lock("marks"):
        if not (experiment := store.client.get_experiment_by_name(name)):
            return
        versions = {found.run_id: str(found.version) for found in registry.versions_of(store, name) if found.run_id}
        aliases = sorted(registry.aliases_of(store, name).items(), key=lambda alias: alias[0] != registry.CHAMPION)
        marked = {run.id: run for run in list_runs(store, name, f"tags.`{tags.VERSION}` LIKE '%'")}
        for run_id in marked.keys() | versions.keys():
            run, version = marked.get(run_id) or get_run(store, run_id), versions.get(run_id)
            if run and run.experiment_id == experiment.experiment_id:
                _mark(store, run, version, ", ".join(alias for alias, at in aliases if at == version))


def _mark(store: Store, run: RunSummary, version: str | None, aliases: str) -> None:
    wanted = {tags.RUN_NAME: marked_name(run.name, version, aliases), tags.ALIASES: aliases, tags.VERSION: version}
    for key, value in wanted.items():
        if value and run.tags.get(key) != value:
            store.client.set_tag(run.id, key, value)
        elif not value and key in run.tags:
            store.client.delete_tag(run.id, key)
