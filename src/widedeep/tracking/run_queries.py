"""Reading runs back: listing them, and finding the one that a person names."""

import json
import math
import re
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from widedeep.core.errors import InputError, suggest
from widedeep.core.files import read_yaml
from widedeep.tracking import tags
from widedeep.tracking.store import Store, all_pages, fetch_artifact, if_found

_SHORTEST_ID = 4
_MARK = re.compile(r"^v\d+( @[\w-]+)*: ")


@dataclass(frozen=True)
class RunSummary:
    """A run, as it was when it was listed."""

    id: str
    name: str  # without the mark of its version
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
    def mark(self) -> str:
        """What MLflow shows before its name, such as `v3 @champion: `."""
        return marked_name("", self.tags.get(tags.VERSION), self.tags.get(tags.ALIASES, ""))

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


def marked_name(name: str, version: str | None, aliases: str) -> str:
    return " @".join([f"v{version}", *filter(None, aliases.split(", "))]) + f": {name}" if version else name


def get_run(store: Store, run_id: str) -> RunSummary | None:
    """None if the store doesn't know the run, or it was deleted."""
    found = if_found(store.client.get_run, run_id)
    return _summary(found) if found and found.info.lifecycle_stage == "active" else None


def list_runs(store: Store, experiment: str | None = None, query: str = "") -> list[RunSummary]:
    """The runs of one experiment or of all, newest first. `query` is an MLflow filter, and holds no user's text."""
    if store.is_absent:
        return []
    ids = [found.experiment_id for found in _experiments(store, experiment)]
    return [_summary(run) for run in all_pages(store.client.search_runs, ids, query)] if ids else []


def _experiments(store: Store, name: str | None) -> list[Any]:
    if name is None:
        return list(all_pages(store.client.search_experiments))
    found = store.client.get_experiment_by_name(name)
    return [found] if found and found.lifecycle_stage == "active" else []


def _summary(run: Any) -> RunSummary:
    info, data = run.info, run.data
    started = info.start_time / 1000
    name = _MARK.sub("", info.run_name or "", count=1) if tags.VERSION in data.tags else info.run_name or ""
    return RunSummary(info.run_id, name, info.experiment_id, info.status, started, data.tags, data.params, data.metrics)


def list_studies(store: Store, experiment: str | None = None) -> dict[str, RunSummary]:
    """The parent run of each study and grid of one experiment or of all, by name. Of two with one name, the newer."""
    parents = list_runs(store, experiment, f"tags.`{tags.STUDY}` LIKE '%'")
    return {run.tags[tags.STUDY]: run for run in reversed(parents)}


def find_study(store: Store, name: str, experiment: str | None) -> RunSummary | None:
    """The parent run of the newest study of that name in the project's `experiment`. Another project's is refused."""
    parents = list_runs(store, query=f"tags.`{tags.STUDY}` LIKE '%'")
    found = _of_project(store, [run for run in parents if run.tags[tags.STUDY] == name], name, experiment)
    return found[0] if found else None


def _of_project(store: Store, runs: list[RunSummary], name: str, experiment: str | None) -> list[RunSummary]:
    """Of `runs` that answer to one name, those that this project means. On a shared store, others use names too."""
    owners = {id_: store.client.get_experiment(id_).name for id_ in {run.experiment_id for run in runs}}
    if own := [run for run in runs if owners[run.experiment_id] == experiment]:
        return own
    if not runs or store.database or (experiment is None and len(owners) == 1):
        return runs
    others = ", ".join(f"{run.tags.get(tags.BEST_RUN, run.id)[:8]} of {owners[run.experiment_id]}" for run in runs[:10])
    cause = (
        f"{name!r} is not in the experiment {experiment}, only in others" if experiment else f"{name!r} is ambiguous"
    )
    raise InputError(f"{cause}.", fix=f"To take a run from another project, give its id: {others}")


def list_children(store: Store, parent_id: str) -> list[RunSummary]:
    return list_runs(store, query=f"tags.`{tags.PARENT_RUN}` = '{parent_id}'")


def find_run(store: Store, reference: str, experiment: str | None) -> RunSummary:
    """A study's best trial; or a run by its id, the start of its id, its name or its DVC experiment's name.

    `experiment` is the project's name, or None outside a project. An id finds a run of any experiment.
    """
    runs = list_runs(store)
    studies = [run for run in runs if run.tags.get(tags.STUDY) == reference]
    others = (run for run in runs if run not in studies)
    named = [run for run in others if reference in (run.name, run.mark + run.name, run.tags.get(tags.DVC_EXPERIMENT))]
    is_id = re.fullmatch(rf"[0-9a-f]{{{_SHORTEST_ID},}}", reference)
    by_id = [run for run in runs if is_id and run.id.startswith(reference)]
    found = by_id if by_id and not studies else _of_project(store, studies + named, reference, experiment)
    if found and found[0] in studies:
        found = found[:1]  # the newest
    if not found:
        own = list_runs(store, None if store.database else experiment)
        names = [run.tags.get(tags.STUDY, run.name) for run in own if tags.PARENT_RUN not in run.tags]
        raise InputError(f"There is no study or run {reference!r}. {suggest(reference, names)} See widedeep runs.")
    if all(tags.BACKTEST in run.tags for run in found):
        raise InputError(f"Run {found[0].id[:8]} is of a backtest, which keeps no model.", fix="Name another run")
    if all(tags.BASELINE in run.tags for run in found):
        raise InputError(
            f"Run {found[0].id[:8]} is a baseline, which has no model and no settings to use.",
            fix="Name a run of dvc repro or widedeep train",
        )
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
    with tempfile.TemporaryDirectory() as folder:
        if not (path := fetch_artifact(store, run.id, "config.yaml", Path(folder))):
            raise InputError(f"Run {run.id} has no config.yaml among its artifacts. Choose another run.")
        return read_yaml(path)
