"""The `widedeep` command. Commands import their work when they run, which keeps --help quick."""

import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence
from typing import Annotated

import typer

from widedeep import __version__
from widedeep.cli import (
    backtest,
    baseline,
    crosses,
    explain,
    export,
    import_estimator,
    init,
    monitor,
    predict,
    recommend,
    registry,
    reproduce,
    runs,
    serve,
    train,
)
from widedeep.core.credentials import redacted
from widedeep.core.environment import quieten_libraries
from widedeep.core.errors import InputError, WideDeepError, is_full_disk, missing_extra, not_installed

# What scoring/pyproject.toml leaves out.
_NOT_FOR_SCORING = (
    "dvc",
    "hydra",
    "keras",
    "matplotlib",
    "mlflow",
    "onnx",
    "optuna",
    "pandas",
    "scipy",
    "sklearn",
    "sqlalchemy",
    "tensorflow",
)
# These answer a question, and exit with 1 for "no", as diff does. So their failures need a status of their own.
_FAILED = dict.fromkeys(("promote", "monitor", "reproduce"), 3)

app = typer.Typer(
    help="From a table of examples to a promoted Wide & Deep model. "
    "Make a project with widedeep init, and train in it with: dvc repro",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(init.init)
app.command(context_settings={"ignore_unknown_options": True})(train.train)
app.command()(runs.runs)
app.command()(runs.ui)
app.command()(runs.adopt)
app.command()(train.report)
app.command()(baseline.baseline)
app.command()(backtest.backtest)
app.command()(registry.register)
app.command()(registry.promote)
app.command()(registry.rollback)
app.command()(registry.history)
app.command()(reproduce.reproduce)
app.command()(predict.predict)
app.command()(recommend.recommend)
app.command()(recommend.similar)
app.command()(explain.explain)
app.command()(export.export)
app.command()(serve.serve)
app.command()(monitor.monitor)
app.command()(crosses.suggest_crosses)
app.command()(import_estimator.import_estimator)
app.command(hidden=True)(train.stage)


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
    """Run a command in this process. Returns the exit status: 2 for bad input, and 1 or `_FAILED` for a failure."""
    failed = _FAILED.get(arguments[0], 1) if arguments else 1
    try:
        app(args=list(arguments), prog_name="widedeep")
    except SystemExit as exit_:
        return exit_.code if isinstance(exit_.code, int) else int(exit_.code is not None)
    except Exception as error:
        if not (failure := _as_failure(error)):
            if failed == 1:
                raise
            traceback.print_exc()
            return failed
        print(f"Error: {redacted(str(failure))}", file=sys.stderr)
        return failure.exit_status if isinstance(failure, InputError) else failed
    return 0


def _as_failure(error: Exception) -> WideDeepError | None:
    """The message for an error that the user can mend, or None for a bug, which keeps its traceback."""
    from widedeep.tracking.errors import StoreError, outage_behind

    if isinstance(error, WideDeepError):
        return error
    if isinstance(error, PermissionError):
        return WideDeepError(f"{error}.")
    if isinstance(error, ModuleNotFoundError) and error.name in ("boto3", "botocore"):
        return missing_extra("S3 storage", "team")
    if isinstance(error, ModuleNotFoundError) and error.name in _NOT_FOR_SCORING:
        return not_installed("This", error.name)
    if outage := outage_behind(error):
        return StoreError(outage)
    if is_full_disk(error):
        return WideDeepError("The disk is full. Free some space and run again. dvc checkout restores earlier outputs.")
    return None


def main() -> None:
    """The entry point. It owns the process, so it may change what a library should leave alone."""
    quieten_libraries()
    gc.set_threshold(50_000)  # imports and tracing make many objects, and little garbage
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal's encoding lacks
    status = run(sys.argv[1:])
    if sys.argv[1:2] == ["stage"]:
        # A stage has closed its files by now, and unloading TensorFlow would take another second.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    gc.freeze()  # or Python would search every library's objects for garbage on its way out
    sys.exit(status)
