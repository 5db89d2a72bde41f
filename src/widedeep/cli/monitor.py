"""`widedeep monitor`."""

from typing import Annotated

import typer

from widedeep.cli.options import (
    AsJson,
    EventsOption,
    ModelArgument,
    OptionalFilesArgument,
    SetOption,
    TablesOption,
    errors_as_json,
)
from widedeep.core.config.project import Project
from widedeep.core.errors import InputError
from widedeep.core.terminal import listed_names


def monitor(
    model: ModelArgument,
    files: OptionalFilesArgument = None,
    events: EventsOption = None,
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
    tables: TablesOption = None,
) -> None:
    """Check new rows for drift.

    It compares files, or a server's log, with what a model was trained on. A broken rule has exit status 1.
    For a model of a log, it takes the labels from that log, and without a file the rows too.

    It says if the model has trained on a share of the rows. Log files whose inputs the model can't read are left out
    with a note. The labels of --labels are held in memory. In the JSON, `outcome` is passed, broken or error.

    The rules, report.segments and data.earlier_names come from conf/, or from params.yaml if Hydra isn't installed.
    Without Matplotlib, the run in MLflow has no plots.
    """
    from widedeep.evaluation.monitor.labels import JoinedLabels, own_labels
    from widedeep.evaluation.monitor.rows import MonitoredRows
    from widedeep.evaluation.monitor.terminal import print_report
    from widedeep.serving.files import files_to_score
    from widedeep.workflows.monitor import find_model, read_settings, record, rules_in, with_log
    from widedeep.workflows.monitor import monitor as compare

    with errors_as_json(as_json):
        keys = listed_names(key or [])
        if bool(labels) != bool(keys):
            raise InputError("--labels and --key go together.", fix="Give the labels' file, and the column that joins")
        project = Project.find(required=False)
        rules = rules_in(conf := read_settings(project))
        with (
            files_to_score(files or []) as given,
            files_to_score(labels or []) as label_paths,
            files_to_score(events or []) as newer,
            with_log(find_model(model, project, tables or []).following(conf), given, newer) as (subject, paths),
        ):
            rows = MonitoredRows(paths, subject.model, settings or [], time, last)
            source = JoinedLabels(subject.model, label_paths, keys) if keys else own_labels(subject.model, rows.data)
            report = compare(subject, rows, source, rules)
        record(report, subject, files or [])
    if as_json:
        print(report.model_dump_json(indent=1))
    else:
        print_report(report)
    raise typer.Exit(int(report.outcome == "broken"))
