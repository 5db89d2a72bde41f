"""`widedeep train`: a Hydra app behind a Typer command."""

import os
import sys
from contextlib import chdir
from pathlib import Path
from typing import Annotated, Any

import typer

from widedeep.cli.pipeline import print_metrics


def train(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[OVERRIDES]...", help="Hydra's overrides and flags, such as model.dropout=0.2."),
    ] = None,
) -> None:
    """Train one tracked model. The pipeline's outputs are left alone."""
    import hydra

    from widedeep.config.composition import CONFIG_NAME, hydra_errors_as_input_errors
    from widedeep.config.project import Project

    project, argv = Project.find(), sys.argv
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra raises its errors, and doesn't exit with a status of its own
    sys.argv = ["widedeep train", *(arguments or [])]
    try:
        with chdir(project.root), hydra_errors_as_input_errors(project):
            hydra.main(str(project.conf), CONFIG_NAME, version_base="1.3")(_job)()
    finally:
        sys.argv = argv


def _job(composed: Any) -> None:
    from hydra.core.hydra_config import HydraConfig

    from widedeep.config.composition import plain_settings
    from widedeep.config.project import Project
    from widedeep.config.validation import validate
    from widedeep.support.terminal import say
    from widedeep.workflow.single_run import run_once

    config, hydra = validate(plain_settings(composed)), HydraConfig.get()
    out = Path(hydra.runtime.output_dir)
    run_id = run_once(Project.find(), config, out, list(hydra.overrides.task))
    print_metrics(out / "reports")
    say(f"MLflow run {run_id}. The model is in {os.path.relpath(out / 'model')}.")
