"""Reading runs back: listing them, and finding the one that a person names."""

import json
import math
import re
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from widedeep.support.errors import InputError, suggest
from widedeep.support.yaml_files import read_yaml
from widedeep.tracking import tags
from widedeep.tracking.store import Store

_SHORTEST_ID = 4


@dataclass(frozen=True)
class RunSummary:
    """A run, as it was when it was listed."""

    id: str
    name: str
    experiment_id: str
    status: str  # RUNNING, FINISHED, FAILED or KILLED
    started: float  # in epoch seconds
    tags: dict[str, str]
    parameters: dict[str, str]
    metrics: dict[str, float]

    @property
    def state(self) -> str:
        """running, finished, pruned, failed or killed."""
        return "pruned" if self.status == "FINISHED" and tags.PRUNED in self.tags else self.status.lower()

    @property
    def number(self) -> int:
        """The number of a study's trial, or of a grid's job."""
        return int(self.tags[tags.TRIAL])

    @cached_property
    def values(self) -> dict[str, Any]:
        """What a trial has for each key that its sweep varies."""
        return json.loads(self.tags[tags.TRIAL_VALUES])

    def score(self, metric: str) -> float | None:
        """The validation metric. None if the run didn't finish, or the metric is undefined."""
        score = self.metrics.get(f"validation/{metric}", math.nan)
        return score if self.status == "FINISHED" and not math.isnan(score) else None


def list_runs(store: Store, experiment: str | None = None, query: str = "") -> list[RunSummary]:
    """The runs of one experiment or of all, newest first. `query` is an MLflow filter, and holds no user's text."""
    if store.is_absent:
        return []
    ids = [found.experiment_id for found in store.client.search_experiments() if experiment in (None, found.name)]
    runs: list[RunSummary] = []
    token = None
    while ids:
        page = store.client.search_runs(ids, query, page_token=token)
        runs += map(_summary, page)
        if not (token := page.token):
            break
    return runs


def _summary(run: Any) -> RunSummary:
    info, data = run.info, run.data
    started = info.start_time / 1000
    name = info.run_name or ""
    return RunSummary(info.run_id, name, info.experiment_id, info.status, started, data.tags, data.params, data.metrics)


def list_studies(store: Store) -> dict[str, RunSummary]:
    """The parent run of each study and grid, by its name. Of two with one name, the newer."""
    return {run.tags[tags.STUDY]: run for run in reversed(list_runs(store, query=f"tags.`{tags.STUDY}` LIKE '%'"))}


def list_children(store: Store, parent_id: str) -> list[RunSummary]:
    return list_runs(store, query=f"tags.`{tags.PARENT_RUN}` = '{parent_id}'")


def find_run(store: Store, reference: str) -> RunSummary:
    """A study's best trial; or a run by its id, the start of its id, its name or its DVC experiment's name."""
    studies, runs = list_studies(store), list_runs(store)
    found = [studies[reference]] if reference in studies else []
    if not found and re.fullmatch(rf"[0-9a-f]{{{_SHORTEST_ID},}}", reference):
        found = [run for run in runs if run.id.startswith(reference)]
    found = found or [run for run in runs if reference in (run.name, run.tags.get(tags.DVC_EXPERIMENT))]
    if not found:
        names = [*studies, *(run.name for run in runs if not {tags.STUDY, tags.PARENT_RUN} & set(run.tags))]
        raise InputError(f"There is no study or run {reference!r}. {suggest(reference, names)} See widedeep runs.")
    if len(found) > 1:
        ids = ", ".join(run.id[:8] for run in found[:10])
        raise InputError(f"{len(found)} runs answer to {reference!r}. Name one by its id: {ids}.")
    if tags.STUDY not in found[0].tags:
        return found[0]
    best = next((run for run in runs if run.id == found[0].tags.get(tags.BEST_RUN)), None)
    if not best:
        raise InputError(f"The study {found[0].name} has no finished trial with a validation score. Continue it first.")
    return best


def logged_settings(store: Store, run: RunSummary) -> dict[str, Any]:
    """The whole config that the run was trained with."""
    from mlflow.exceptions import MlflowException

    with tempfile.TemporaryDirectory() as folder:
        try:
            return read_yaml(Path(store.client.download_artifacts(run.id, "config.yaml", folder)))
        except (OSError, MlflowException):
            raise InputError(f"Run {run.id} has no config.yaml among its artifacts. Choose another run.") from None
