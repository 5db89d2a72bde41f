"""`widedeep monitor`."""

import json
from typing import Annotated

import typer

from widedeep.cli.predict import FilesArgument, ModelArgument, SetOption
from widedeep.cli.registry import AsJson
from widedeep.support.credentials import redacted
from widedeep.support.errors import InputError


def monitor(
    model: ModelArgument,
    files: FilesArgument,
    labels: Annotated[
        list[str] | None, typer.Option("--labels", metavar="FILE", help="Labels that came later. Needs --key.")
    ] = None,
    key: Annotated[
        list[str] | None, typer.Option("--key", metavar="COLUMN", help="What joins them to the rows; A,B for several.")
    ] = None,
    time: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The rows' times. By default, the log's or the split's.")
    ] = None,
    last: Annotated[
        str | None, typer.Option(metavar="PERIOD", help="Only the last 7d, 12h, ..., back from the newest row.")
    ] = None,
    settings: SetOption = None,
    as_json: AsJson = False,
) -> None:
    """Check new rows for drift.

    It compares files, or a server's log, with what a model was trained on. A broken rule has exit status 1.
    """
    from widedeep.config.project import Project
    from widedeep.inference.files import files_to_score
    from widedeep.monitoring.labels import JoinedLabels, OwnLabels
    from widedeep.monitoring.monitor import monitor as compare
    from widedeep.monitoring.printing import print_report
    from widedeep.monitoring.recording import record
    from widedeep.monitoring.rows import MonitoredRows
    from widedeep.monitoring.settings import read_rules
    from widedeep.monitoring.versions import find_model
    from widedeep.support.names import listed_names

    try:
        keys = listed_names(key or [])
        if bool(labels) != bool(keys):
            raise InputError("--labels and --key go together.", fix="Give the labels' file, and the column that joins")
        project = Project.find(required=False)
        rules = read_rules(project)
        with files_to_score(files) as paths, files_to_score(labels or []) as label_paths:
            subject = find_model(model, project)
            rows = MonitoredRows(paths, subject.model, settings or [], time, last)
            source = JoinedLabels(subject.model, label_paths, keys) if keys else OwnLabels(subject.model, rows.data)
            report = compare(subject, rows, source, rules)
        record(report, subject, files)
    except Exception as error:
        if as_json:
            print(json.dumps({"format_version": 1, "outcome": "error", "error": redacted(str(error))}, indent=1))
        raise
    if as_json:
        print(report.model_dump_json(indent=1))
    else:
        print_report(report)
    raise typer.Exit(int(report.outcome == "broken"))
