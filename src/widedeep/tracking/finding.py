"""From what a user calls a run or a study to the run."""

import re
from typing import Any

from widedeep.support.errors import InputError, suggest
from widedeep.tracking.runs import Run
from widedeep.tracking.store import Store

_STUDY = "widedeep.study"
_BEST_RUN = "widedeep.best_run"
_RUN_ID = re.compile(r"(?:runs:/)?([0-9a-f]{6,32})(?:/model)?/?")


def find_finished_run(store: Store, reference: str) -> Run:
    """By its id, by the start of its id, or as the winner of the study that `reference` names or is the run of."""
    match = _RUN_ID.fullmatch(reference)
    with_winners = _search(store, f"tags.`{_BEST_RUN}` LIKE '%'")
    found = [run for run in with_winners if run.data.tags.get(_STUDY) == reference][:1]
    found = found or (_search(store, f"attributes.run_id LIKE '{match[1]}%'") if match else [])
    if len(found) > 1:
        raise InputError(f"{len(found)} runs have ids that begin with {reference}. Give more of the id.")
    if not found:
        studies = dict.fromkeys(run.data.tags.get(_STUDY) for run in _search(store, f"tags.`{_STUDY}` LIKE '%'"))
        if reference in studies:
            raise InputError(f"The study {reference!r} has no finished trial yet.")
        hint = f"Of the studies: {suggest(reference, studies)}" if studies else "widedeep runs lists the runs."
        raise InputError(f"{reference!r} is no model folder, run or study. {hint}")
    run_id = found[0].data.tags.get(_BEST_RUN, found[0].info.run_id)
    if not (run := Run.find(store, run_id)):
        raise InputError(f"The best trial of {reference}, run {run_id}, was deleted. Name another run.")
    if (status := store.client.get_run(run.id).info.status) != "FINISHED":
        raise InputError(f"Run {run.id} is {status.lower()}, and only a finished run has a model to register.")
    return run


def _search(store: Store, condition: str) -> list[Any]:
    """The newest first, of every experiment."""
    experiments = [experiment.experiment_id for experiment in store.client.search_experiments()]
    return list(store.client.search_runs(experiments, condition, max_results=5000)) if experiments else []
