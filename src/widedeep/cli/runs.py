"""`widedeep runs`, `ui` and `adopt`: comparing runs, and keeping the best."""

import json
import os
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from widedeep.cli.options import AsJson
from widedeep.core.config.project import Project
from widedeep.core.errors import InputError, WideDeepError, suggest
from widedeep.core.terminal import say, warn


def runs(
    study: Annotated[str | None, typer.Argument(help="A study or a grid. By default, all the project's runs.")] = None,
    metric: Annotated[str | None, typer.Option(help="By default, the study's, or what training watches.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="By default 20 runs, and all with --json.")] = None,
    as_json: AsJson = False,
) -> None:
    """Rank runs by a validation metric.

    It also shows the settings in which they differ.
    """
    from widedeep.core.config.composition import compose_config
    from widedeep.core.tasks import watched_metric
    from widedeep.tracking import tags
    from widedeep.tracking.run_queries import find_study, list_children, list_runs, list_studies
    from widedeep.tracking.store import Store
    from widedeep.workflows.sweeps.gains import Gains
    from widedeep.workflows.sweeps.leaderboard import Leaderboard

    project = Project.find()
    store, config = Store.of(project), compose_config(project)
    metric = metric and watched_metric(config.make_task(), metric, "--metric")
    if study is None:
        everything = list_runs(store, config.name)
        names = {run.id: run.tags[tags.STUDY] for run in everything if tags.STUDY in run.tags}
        found = [run for run in everything if run.id not in names and tags.BACKTEST not in run.tags]
    elif parent := find_study(store, study, config.name):
        names, found = {parent.id: study}, list_children(store, parent.id)
        metric = metric or parent.tags.get(tags.STUDY_METRIC)
    else:
        known = list_studies(store, None if store.database else config.name)
        raise InputError(f"There is no study {study!r}. {suggest(study, known)}")
    metric = metric or config.metric
    gains = Gains.of(project, found, metric) if study else None
    board = Leaderboard.of(found[::-1], metric, limit or (None if as_json else 20), gains)
    if as_json:
        print(json.dumps(board.plain(names), indent=1, ensure_ascii=False))
    elif found:
        board.show(None if study else names)
        if gains:
            say(gains.verdict(board.runs[0]))
    else:
        say("There are no runs yet. Start one with dvc repro or widedeep train.")


def ui(
    port: Annotated[int, typer.Option(min=1, max=65_535, help="The port on 127.0.0.1.")] = 5000,
    browser: Annotated[bool, typer.Option(help="Open the page, if this is a desktop's terminal.")] = True,
    allowed_hosts: Annotated[
        str,
        typer.Option(
            metavar="NAME,...",
            envvar="MLFLOW_SERVER_ALLOWED_HOSTS",
            help="The host names under which a proxy or a tunnel shows the UI.",
        ),
    ] = "",
) -> None:
    """Compare runs in MLflow's UI, on this project's store."""
    from widedeep.core.config.composition import compose_config
    from widedeep.tracking.marks import mark_runs
    from widedeep.tracking.store import Store
    from widedeep.tracking.ui import runs_page, ui_server
    from widedeep.workflows.sweeps.leaderboard import save_as_view

    project = Project.find()
    store, config = Store.of(project), compose_config(project)
    if store.is_server:
        say("MLFLOW_TRACKING_URI names a server, which has the UI:")
        _show(runs_page(store, config.name), browser)
        return
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)  # the server is stopped as it is after Ctrl-C
    say("Starting MLflow's UI. Stop it with Ctrl-C.")
    hosts = allowed_hosts.replace(",", " ").split()
    try:
        with suppress(KeyboardInterrupt), ui_server(store, port, hosts) as (address, server):
            mark_runs(store, config.name)  # an alias may have been moved with another tool
            save_as_view(store, config.name, config.metric)
            _show(runs_page(store, config.name, address), browser)
            if server.wait():
                raise WideDeepError(f"MLflow's server stopped with status {server.returncode}.")
    finally:
        signal.signal(signal.SIGTERM, usual)


def _show(page: str, browser: bool) -> None:
    import webbrowser

    print(page, flush=True)
    has_desktop = sys.platform != "linux" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
    if browser and has_desktop and sys.stdout.isatty():
        webbrowser.open(page)


def adopt(
    study_or_run: Annotated[
        str, typer.Argument(help="A study's name; or a run's id, the start of it, or its name, as of a dvc exp run.")
    ],
    overlay: Annotated[
        str | None, typer.Option("--as", metavar="NAME", help="Write experiments/NAME.yaml, and leave the defaults.")
    ] = None,
    ensemble: Annotated[
        bool, typer.Option("--ensemble", help="Write a weighted mix of the study's trials, which trains as one model.")
    ] = False,
) -> None:
    """Write a run's settings into conf/.

    Given a study or a grid, it takes the best run, or with --ensemble the best mix of its trials.
    """
    from widedeep.core.config.composition import project_name
    from widedeep.tracking import tags
    from widedeep.tracking.run_queries import find_run, list_children
    from widedeep.tracking.runs import Run
    from widedeep.tracking.store import Store
    from widedeep.workflows.params import compose_params
    from widedeep.workflows.sweeps import adoption
    from widedeep.workflows.sweeps.gains import Gains

    project = Project.find()
    store = Store.of(project)
    run = find_run(store, study_or_run, project_name(project))
    trials = list_children(store, run.tags[tags.PARENT_RUN]) if tags.TRIAL in run.tags else []
    study = trials and Run(store, run.tags[tags.PARENT_RUN]).tags()
    metric, what = study and study.get(tags.STUDY_METRIC), f"run {run.id[:8]} ({run.name})"
    if not ensemble:
        config, gains = adoption.config_of(store, run), metric and Gains.of(project, trials, metric)
        verdict = gains.verdict(run) if gains and metric and run.score(metric) is not None else ""
    elif study and metric and study[tags.STUDY] == study_or_run:
        from widedeep.workflows.sweeps.mixing import choose_mix

        mix = choose_mix(project, trials, metric)
        run, config, verdict, what = mix.leader, mix.config, mix.verdict, f"the best mix of {study_or_run}"
    else:
        raise InputError(f"--ensemble mixes a study's trials, and {study_or_run!r} is one run.", fix="Name a study")
    diff = adoption.adopt(project, config, json.loads(run.tags.get(tags.OVERRIDES, "[]")), overlay)
    if overlay is None:  # the adopted values replace any that an experiment left in params.yaml
        compose_params(project, report_resets=False)
    if run.state != "finished":
        warn(f"This run is {run.state}, so training its settings to the end may give another score.")
    if changed := adoption.changed_sources(project, run):
        warn(f"{', '.join(changed[:3])} changed since the run, so its score may not repeat.")
    if diff:
        print(diff, flush=True)
    if ensemble:
        mix.show()
    if verdict:
        say(verdict)
    command = f"dvc exp run -S experiments={overlay}" if overlay else "dvc repro"
    say(f"Adopted {what}. To train it: {command}" if diff else f"conf/ has the settings of {what} already.")
