"""`widedeep ui`."""

import os
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from widedeep.support.errors import WideDeepError


def ui(
    port: Annotated[int, typer.Option(min=1, max=65_535, help="The port on 127.0.0.1.")] = 5000,
    browser: Annotated[bool, typer.Option(help="Open the page, if this is a desktop's terminal.")] = True,
) -> None:
    """Compare runs in MLflow's UI, on this project's store."""
    from widedeep.config.composition import compose_config
    from widedeep.config.project import Project
    from widedeep.support.terminal import say
    from widedeep.tracking.store import Store
    from widedeep.tracking.ui import runs_page, ui_server
    from widedeep.tuning.leaderboard import save_as_view

    project = Project.find()
    store, config = Store.of(project), compose_config(project)
    if store.is_server:
        say("MLFLOW_TRACKING_URI names a server, which has the UI:")
        _show(runs_page(store, config.name), browser)
        return
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)  # the server is stopped as it is after Ctrl-C
    say("Starting MLflow's UI. Stop it with Ctrl-C.")
    try:
        with suppress(KeyboardInterrupt), ui_server(store, port) as (address, server):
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
