"""`widedeep serve`."""

from contextlib import closing, suppress
from typing import Annotated

import typer

from widedeep.cli.predict import ModelArgument


def serve(
    model: ModelArgument,
    port: Annotated[int, typer.Option("--port", "-p", min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[str, typer.Option(help="0.0.0.0 admits other machines. There is no login.")] = "127.0.0.1",
) -> None:
    """Answer MLflow's /invocations requests. Given an alias, swap to whichever version it moves to."""
    from widedeep.config.project import Project
    from widedeep.server.following import Follower
    from widedeep.server.listening import bound_socket, make_server

    with closing(bound_socket(host, port)) as listener:  # first, so that a taken port is refused at once
        follower = Follower(model, Project.find(required=False))
        with follower.following(), suppress(KeyboardInterrupt):
            make_server(follower, listener).run([listener])
