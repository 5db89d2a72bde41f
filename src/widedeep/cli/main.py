"""The `widedeep` command. Commands import their work when they run, which keeps --help quick."""

import errno
import gc
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from widedeep import __version__
from widedeep.cli import (
    adopt,
    crosses,
    explain,
    import_estimator,
    init,
    pipeline,
    predict,
    registry,
    runs,
    serve,
    train,
    ui,
)
from widedeep.support.errors import WideDeepError

app = typer.Typer(
    help="From a table of examples to a promoted Wide & Deep model. In a project, start with: dvc repro",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(init.init)
app.command(context_settings={"ignore_unknown_options": True})(train.train)
app.command()(runs.runs)
app.command()(ui.ui)
app.command()(adopt.adopt)
app.command()(pipeline.report)
app.command()(registry.register)
app.command()(registry.promote)
app.command()(registry.rollback)
app.command()(registry.history)
app.command()(predict.predict)
app.command()(explain.explain)
app.command()(serve.serve)
app.command()(crosses.suggest_crosses)
app.command()(import_estimator.import_estimator)
app.command(hidden=True)(pipeline.stage)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"widedeep {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def run(arguments: Sequence[str]) -> int:
    """Run a command in this process. Returns the exit status: 2 for bad input, 1 for any other failure."""
    try:
        app(args=list(arguments), prog_name="widedeep")
    except SystemExit as exit_:
        return exit_.code if isinstance(exit_.code, int) else int(exit_.code is not None)
    except WideDeepError as error:
        print(f"Error: {error}", file=sys.stderr)
        return error.exit_status
    except OSError as error:
        if not (error.errno in (errno.ENOSPC, errno.EDQUOT) or isinstance(error, PermissionError)):
            raise
        advice = (
            "" if isinstance(error, PermissionError) else " Free some space; dvc checkout restores earlier outputs."
        )
        print(f"Error: {error}.{advice}", file=sys.stderr)
        return 1
    return 0


def main() -> None:
    gc.set_threshold(50_000)  # importing TensorFlow makes millions of objects, and none of them is garbage
    status = run(sys.argv[1:])
    if sys.argv[1:2] == ["stage"]:
        # A stage has closed its files by now, and unloading TensorFlow would take another second.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)
