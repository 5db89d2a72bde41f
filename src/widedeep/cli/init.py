"""`widedeep init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from widedeep.cli.crosses import show_crosses
from widedeep.core.config.project import Project
from widedeep.core.errors import InputError
from widedeep.core.terminal import listed_names, warn


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The project's folder, which also names the model.")],
    data: Annotated[
        list[str],
        typer.Option(metavar="FILE", help="CSV, TSV, Parquet, JSON Lines or xlsx: a file, folder or glob. Repeatable."),
    ],
    label: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="The column to predict. Repeat it for several.")
    ] = None,
    more_data: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    test: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="The test rows. By default, a share of the data.")
    ] = None,
    positive: Annotated[
        str | None, typer.Option(metavar="VALUE", help="The positive class. By default the evident or the rarer one.")
    ] = None,
    task: Annotated[
        str | None,
        typer.Option(
            "--task", metavar="TASK", help="binary, multiclass, regression, quantile, ... By default, by the label."
        ),
    ] = None,
    drop: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Columns that the model must not use: names, or patterns such as 'tmp_*'."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Columns to use even if they give the label away: names or patterns."),
    ] = None,
    time: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Split by this time, or by DAY,HOUR: the newest rows are for the test."),
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Keep rows that share this value, such as a user, in one split."),
    ] = None,
    entity: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Whose future to predict, such as a customer, or whose series it is."),
    ] = None,
    predict: Annotated[
        str | None,
        typer.Option(
            metavar="EXPR", help="In place of a label: an SQL aggregate over an entity's rows in the horizon."
        ),
    ] = None,
    horizon: Annotated[
        str | None, typer.Option(metavar="PERIOD", help="How far ahead to predict, such as 30d. It needs --time.")
    ] = None,
    user: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="With --item and --time: make a recommender from a log of events."),
    ] = None,
    item: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="What the user took, or with --label was shown.")
    ] = None,
    order: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="For a recommender: which events form one basket.")
    ] = None,
    event_kind: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="For a recommender: whether an event is a view, purchase, ...")
    ] = None,
    join: Annotated[
        list[str] | None, typer.Option(metavar="FILE[:KEY]", help="A table to join, or aggregate, by key. Repeatable.")
    ] = None,
    preset: Annotated[
        str, typer.Option("--preset", metavar="NAME", help="quick, balanced or best: more time for less error.")
    ] = "balanced",
    crosses: Annotated[
        bool, typer.Option("--crosses", help="Also run suggest-crosses --write, which trains a model.")
    ] = False,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            "-S",
            metavar="KEY=VALUE",
            help="Any setting, where you know better: data.format.KEY (encoding, delimiter, decimal, skip_rows, "
            "names, comment, sheet), data.missing, data.types.COLUMN, data.types.COLUMN.format, data.weight, ...",
        ),
    ] = None,
) -> None:
    """Start a project on your own data.

    It reads the data, and writes settings that suit it.

    \b
    widedeep init churn --data customers.csv --label Churn
    widedeep init shop --data events.csv --user user --item item --time time --join items.csv
    cd churn && dvc repro
    """
    from widedeep.core.config.overrides import merged, nested
    from widedeep.workflows.init.output import summary
    from widedeep.workflows.init.roles import role_settings
    from widedeep.workflows.init.start import start_project

    # A shell turns --data *.csv into one value and further arguments.
    if more_data and test:
        raise InputError(f"Is {more_data[0]} training or test data? Put globs in quotes, as in --data '*.csv'.")
    roles = role_settings(
        label,
        task=task,
        positive=positive,
        time=time,
        group=group,
        user=user,
        item=item,
        entity=entity,
        predict=predict,
        horizon=horizon,
        order=order,
        event_kind=event_kind,
    )
    overrides = merged(roles, merged(nested(settings), roles))  # in the order of the roles, which also win
    files, dropped, kept = [*data, *(more_data or [])], listed_names(drop or []), listed_names(keep or [])
    plan, notes = start_project(folder, files, test or [], overrides, dropped, preset, join or [], kept)
    print(summary(plan), flush=True)
    for warning in plan.warnings:
        warn(warning.replace("drop it.", "drop it (--drop).").replace("keep=.", "--keep."))
    if crosses:
        show_crosses(Project.at(folder), [], write=True)
    move = "" if folder.resolve() == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    print("", *notes, f"These choices are yours to edit, in {folder / 'conf'}. Next: {move}dvc repro", sep="\n")
