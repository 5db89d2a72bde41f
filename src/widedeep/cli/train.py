"""`widedeep train`, which is a Hydra app behind a Typer command, `report`, and the stages that DVC calls."""

import os
import sys
from contextlib import chdir
from pathlib import Path
from typing import Annotated, Any

import typer

from widedeep.core.config.project import Project
from widedeep.core.credentials import holds_credential
from widedeep.core.errors import InputError, suggest
from widedeep.core.terminal import print_table, say, warn


def train(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[OVERRIDES]...", help="Hydra's overrides and flags, such as model.dropout=0.2."),
    ] = None,
) -> None:
    """Train one tracked model, or with -m many. The pipeline's outputs are left alone.

    \b
    widedeep train model.dropout=0.2                 one run
    widedeep train -m model=wide,deep seed=0,1,2     a grid
    widedeep train -m sweep=default                  an Optuna study
    """
    import hydra

    from widedeep.core.config.composition import CONFIG_NAME, hydra_errors_as_input_errors

    project, argv = Project.find(), sys.argv
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra raises its errors, and doesn't exit with a status of its own
    arguments = [_without_credential(number, argument) for number, argument in enumerate(arguments or [])]
    # Hydra's parser refuses -m between two overrides.
    sys.argv = ["widedeep train", *sorted(arguments, key=lambda argument: argument not in ("-m", "--multirun"))]
    _register_grid_sweeper()
    failures: list[Exception] = []

    def job(composed: Any) -> None:
        try:
            _job(composed)
        except Exception as error:  # raised, it would get a preamble from Hydra
            failures.append(error)

    try:
        with chdir(project.root), hydra_errors_as_input_errors(project):
            hydra.main(str(project.conf), CONFIG_NAME, version_base="1.3")(job)()
    finally:
        sys.argv = argv
    if failures:
        raise failures[0]


def _without_credential(number: int, argument: str) -> str:
    """Hydra saves the overrides in its output folder, so a URL with a password reaches it through the environment."""
    key, _, value = argument.partition("=")
    if "${" in value or not holds_credential(value):
        return argument
    os.environ[f"WIDEDEEP_SECRET_{number}"] = value.strip("'\"")
    return f"{key}=${{oc.env:WIDEDEEP_SECRET_{number}}}"


def _register_grid_sweeper() -> None:
    """Replace Hydra's basic sweeper with one that checks a grid's jobs first and gives them a parent run."""
    from hydra.core.config_store import ConfigStore
    from hydra.core.plugins import Plugins

    Plugins.instance()  # which stores Hydra's own version, and so must come first
    node = {"_target_": "hydra_plugins.widedeep_sweepers.GridSweeper", "max_batch_size": None, "params": None}
    ConfigStore.instance().store("basic", node, "hydra/sweeper", provider="widedeep")


def _job(composed: Any) -> None:
    from hydra.core.hydra_config import HydraConfig

    from widedeep.core.config.composition import plain_settings
    from widedeep.core.config.validation import validate
    from widedeep.workflows.single_run import run_once

    hydra = HydraConfig.get()
    if (sweep := hydra.runtime.choices.get("sweep")) or hydra.runtime.choices["hydra/sweeper"] != "basic":
        given = f"sweep={sweep}" if sweep else f"hydra/sweeper={hydra.runtime.choices['hydra/sweeper']}"
        raise InputError(f"{given} needs -m, or it would train only once. Run: widedeep train -m {given}")
    if hydra.runtime.choices["hydra/launcher"] == "dask":
        raise InputError("hydra/launcher=dask runs the trials of a sweep, and needs -m.")
    config, out = validate(plain_settings(composed)), Path(hydra.runtime.output_dir)
    run_id = run_once(Project.find(), config, out, list(hydra.overrides.task))
    if run_id is None:
        say("Done. The chief has the model.")
        return
    print_metrics(out / "reports")
    say(f"MLflow run {run_id}. The model is in {os.path.relpath(out / 'model')}.")


def stage(name: str) -> None:
    """Run one stage of dvc.yaml. DVC calls this."""
    from widedeep.workflows.stages import STAGES

    if name not in STAGES:
        raise InputError(f"There is no stage {name!r}. {suggest(name, STAGES)}")
    STAGES[name](Project.find())


def report(
    folder: Annotated[Path | None, typer.Argument(help="A reports folder. By default, the pipeline's.")] = None,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Every metric of this column's segments.")] = None,
) -> None:
    """Print a model's validation and test metrics, and its weakest segments."""
    from widedeep.evaluation.segments.report import SEGMENTS_FILE, SegmentReport
    from widedeep.evaluation.segments.terminal import print_column

    reports = folder or Project.find().reports
    if by is not None and (reports / "metrics.json").exists():
        print_column(SegmentReport.read(reports / SEGMENTS_FILE), by)
    else:
        print_metrics(reports)


def print_metrics(reports: Path) -> None:
    from widedeep.core.files import read_json
    from widedeep.core.tasks.metrics import format_metric
    from widedeep.evaluation.caveats import NOTES_FILE, read_warnings
    from widedeep.evaluation.segments.report import SEGMENTS_FILE, SegmentReport
    from widedeep.evaluation.segments.terminal import print_weakest

    if not (reports / "metrics.json").exists():
        raise InputError(f"There is no {reports / 'metrics.json'} yet. Run dvc repro.")
    splits = {split: metrics for split, metrics in read_json(reports / "metrics.json").items() if metrics}
    names = dict.fromkeys(name for metrics in splits.values() for name in metrics)
    rows = ([name, *(format_metric(m[name], ",.4f") if name in m else "" for m in splits.values())] for name in names)
    print_table(["metric", *splits], rows, right=splits)
    for note in read_warnings(reports, NOTES_FILE):
        say(note)
    print_weakest(SegmentReport.read(reports / SEGMENTS_FILE), "the test split")
    for warning in read_warnings(reports):
        warn(warning)
