"""Commands around the DVC pipeline."""

from pathlib import Path
from typing import Annotated

import typer

from widedeep.support.errors import InputError, suggest


def stage(name: str) -> None:
    """Run one stage of dvc.yaml. DVC calls this."""
    from widedeep.config.project import Project
    from widedeep.pipeline.stages import STAGES

    if name not in STAGES:
        raise InputError(f"There is no stage {name!r}. {suggest(name, STAGES)}")
    STAGES[name](Project.find())


def report(
    folder: Annotated[Path | None, typer.Argument(help="A reports folder. By default, the pipeline's.")] = None,
) -> None:
    """Print a model's validation and test metrics."""
    from widedeep.config.project import Project

    print_metrics(folder or Project.find().reports)


def print_metrics(reports: Path) -> None:
    from rich.table import Table

    from widedeep.experiment.caveats import read_warnings
    from widedeep.support.files import read_json
    from widedeep.support.terminal import results, warn
    from widedeep.tasks.metrics import format_metric

    if not (reports / "metrics.json").exists():
        raise InputError(f"There is no {reports / 'metrics.json'} yet. Run dvc repro.")
    splits = {split: metrics for split, metrics in read_json(reports / "metrics.json").items() if metrics}
    table = Table("metric", box=None)
    for split in splits:
        table.add_column(split, justify="right")
    for name in dict.fromkeys(name for metrics in splits.values() for name in metrics):
        table.add_row(name, *(format_metric(m[name], ",.4f") if name in m else "" for m in splits.values()))
    results.print(table)
    for warning in read_warnings(reports):
        warn(warning)
