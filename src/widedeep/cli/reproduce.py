"""`widedeep reproduce`."""

import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from widedeep.cli.options import AsJson, errors_as_json
from widedeep.cli.registry import Name, model_name
from widedeep.core.config.project import Project
from widedeep.core.errors import InputError
from widedeep.core.terminal import print_table, results

if TYPE_CHECKING:
    from widedeep.workflows.reproduce.comparison import Reproduction

_MAX_LISTED = 5


def reproduce(
    version: Annotated[
        str, typer.Argument(help="models:/NAME/3 or models:/NAME@ALIAS; in a project, also a number or an alias.")
    ],
    data: Annotated[
        list[str] | None,
        typer.Option(
            "--data", metavar="PATH", help="Copies of its files, under any name; or the rows that Python fitted it on."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="A new folder. By default, one in .widedeep/cache for two weeks.")
    ] = None,
    as_json: AsJson = False,
    name: Name = None,
) -> None:
    """Train a version again, in a folder of its own, and compare the digests.

    It uses the settings, the thread count and the warm start that the version records. Each of its files is sought by
    its digest: in the project, in --data, in its commit and the next ten that change data (and so in DVC's remote),
    and in DVC's cache. The workspace and the registry stay as they are.

    If the version has a model_fn, that code is run. So reproduce only versions that you trust.

    The exit status is 0 if the model is the same, 1 if it differs, 2 for bad input or a missing file, and 3 for a
    failure.
    """
    with errors_as_json(as_json):
        from widedeep.tracking.gate.versions import version_number
        from widedeep.tracking.model_uris import existing_store, pin
        from widedeep.workflows.reproduce.rebuild import reproduce as rebuild

        project = Project.find(required=False)
        store = existing_store(project, version)
        if pinned := pin(version, store):
            name, number = pinned.name, pinned.version
        elif "/" in version:
            raise InputError(
                f"{version} is no registered version.",
                fix="Write models:/NAME/3. To make a version of a run or a folder, use widedeep register",
            )
        else:
            name = model_name(project, name)
            number = version_number(store, name, version)
        report = rebuild(project, name, number, out, data or [])
    if as_json:
        print(report.model_dump_json(indent=1))
    else:
        _print(report)
    raise typer.Exit(int(report.outcome == "different"))


def _print(report: "Reproduction") -> None:
    lines = []
    if keys := report.uncommitted_settings:
        listed = ", ".join(keys[:_MAX_LISTED]) + f" and {len(keys) - _MAX_LISTED} more" * (len(keys) > _MAX_LISTED)
        lines.append(f"The settings are the model's own. Its commit, {str(report.commit)[:8]}, differs in {listed}.")
    for where, count in Counter(report.files.values()).items():
        if where != "the project":
            first = next(name for name, own in report.files.items() if own == where)
            lines.append(f"{first}{f' and {count - 1:,} more' if count > 1 else ''} came from {where}.")
    for line in lines:
        results.print(line, soft_wrap=True)
    words = {True: Text("same", "green"), False: Text("differs", "bold red")}
    rows = ((own.stage, own.output, own.stored[:12], own.rebuilt[:12], words[own.is_same]) for own in report.outputs)
    print_table(("stage", "output", f"version {report.version}", "rebuilt", ""), rows)
    folder = f"The rebuilt model is in {os.path.relpath(Path(report.folder, 'model'))}."
    for line in (str(report.predictions), report.conclusion(), folder):
        results.print(line, soft_wrap=True)
