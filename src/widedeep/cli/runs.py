"""`widedeep runs`."""

import json
from typing import Annotated

import typer

from widedeep.support.errors import InputError, suggest


def runs(
    study: Annotated[str | None, typer.Argument(help="A study or a grid. By default, all the project's runs.")] = None,
    metric: Annotated[str | None, typer.Option(help="By default, the study's, or what training watches.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="By default 20 runs, and all with --json.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Rank runs by a validation metric.

    It also shows the settings in which they differ.
    """
    from widedeep.config.composition import compose_config
    from widedeep.config.project import Project
    from widedeep.experiment.deferring import reach_store
    from widedeep.support.terminal import say
    from widedeep.tasks import watched_metric
    from widedeep.tracking import tags
    from widedeep.tracking.listing import find_study, list_children, list_runs, list_studies
    from widedeep.tracking.store import Store
    from widedeep.tuning.leaderboard import Leaderboard

    project = Project.find()
    reach_store(project)
    store, config = Store.of(project), compose_config(project)
    metric = metric and watched_metric(config.data.make_task(), metric, "--metric")
    if study is None:
        everything = list_runs(store, config.name)
        names = {run.id: run.tags[tags.STUDY] for run in everything if tags.STUDY in run.tags}
        found = [run for run in everything if run.id not in names]
    elif parent := find_study(store, study, config.name):
        names, found = {parent.id: study}, list_children(store, parent.id)
        metric = metric or parent.tags.get(tags.STUDY_METRIC)
    else:
        known = list_studies(store, None if store.database else config.name)
        raise InputError(f"There is no study {study!r}. {suggest(study, known)}")
    board = Leaderboard.of(found[::-1], metric or config.metric, limit or (None if as_json else 20))
    if as_json:
        print(json.dumps(board.plain(names), indent=1, ensure_ascii=False))
    elif found:
        board.show(None if study else names)
    else:
        say("There are no runs yet. Start one with dvc repro or widedeep train.")
