"""`widedeep adopt`."""

import json
from typing import Annotated

import typer


def adopt(
    study_or_run: Annotated[
        str, typer.Argument(help="A study's name; or a run's id, the start of it, or its name, as of a dvc exp run.")
    ],
    overlay: Annotated[
        str | None, typer.Option("--as", metavar="NAME", help="Write experiments/NAME.yaml, and leave the defaults.")
    ] = None,
) -> None:
    """Write a run's settings into conf/.

    Given a study or a grid, it takes the best run.
    """
    from widedeep.config.composition import project_name
    from widedeep.config.project import Project
    from widedeep.support.terminal import say, warn
    from widedeep.tracking import tags
    from widedeep.tracking.listing import find_run
    from widedeep.tracking.store import Store
    from widedeep.tuning import adoption

    project = Project.find()
    store = Store.of(project)
    run = find_run(store, study_or_run, project_name(project))
    overrides = json.loads(run.tags.get(tags.OVERRIDES, "[]"))
    diff = adoption.adopt(project, adoption.config_of(store, run), overrides, overlay)
    if run.state != "finished":
        warn(f"This run is {run.state}, so training its settings to the end may give another score.")
    if changed := adoption.changed_sources(project, run):
        warn(f"{', '.join(changed[:3])} changed since the run, so its score may not repeat.")
    if not diff:
        say(f"conf/ has the settings of run {run.id[:8]} ({run.name}) already.")
        return
    print(diff, flush=True)
    command = f"dvc exp run -S experiments={overlay}" if overlay else "dvc repro"
    say(f"Adopted run {run.id[:8]} ({run.name}). To train it: {command}")
