"""`widedeep baseline`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from widedeep.baseline.comparing import Comparison

FORMAT_VERSION = 1


def baseline(
    model: Annotated[str | None, typer.Argument(help="A model folder or URI. By default, the pipeline's.")] = None,
    metric: Annotated[str | None, typer.Option(help="What decides who is ahead. By default, the gate's.")] = None,
    max_rows: Annotated[
        int | None, typer.Option(min=100, help="The most rows that boosting holds. By default, up to a million.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Compare the model with gradient boosting.

    It trains boosted trees and a constant on the model's splits, and says which is ahead.
    """
    import math
    from dataclasses import asdict

    from widedeep.config.project import Project
    from widedeep.support.terminal import say, warn

    project = Project.find()
    from widedeep.baseline.comparing import compare

    comparison = compare(project, model, metric, max_rows)
    if as_json:
        scores = comparison.metrics.items()
        metrics = {who: {k: None if math.isnan(v) else v for k, v in found.items()} for who, found in scores}
        content = {"format_version": FORMAT_VERSION, **asdict(comparison), "metrics": metrics}
        print(json.dumps(content, indent=1, ensure_ascii=False))
        return
    _show(comparison)
    for note in comparison.notes:
        say(note)
    for warning in comparison.warnings:
        warn(warning)
    if not comparison.verdicts:
        say("There is no model to compare them with yet. Run dvc repro, and then widedeep baseline again.")
    say("MLflow runs: " + ", ".join(f"{kind} {run[:8]}" for kind, run in comparison.runs.items()) + ".")


def _show(comparison: "Comparison") -> None:
    from rich.table import Table

    from widedeep.support.terminal import results
    from widedeep.tasks.metrics import format_metric

    table = Table(f"{comparison.rows:,} {comparison.split} rows", box=None, pad_edge=False)
    for who in comparison.metrics:
        table.add_column(who, justify="right")
    for name in comparison.metrics["constant"]:
        table.add_row(name, *(format_metric(metrics[name]) for metrics in comparison.metrics.values()))
    results.print(table)
    if comparison.verdicts:
        results.print("", *(verdict.sentence for verdict in comparison.verdicts.values()), sep="\n", soft_wrap=True)
