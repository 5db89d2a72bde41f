"""`widedeep serve`."""

from contextlib import suppress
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
    from widedeep.server.listening import listening

    with (
        listening(lambda: Follower(model, Project.find(required=False)), host, port) as (server, listener),
        suppress(KeyboardInterrupt),
    ):
        server.run([listener])
