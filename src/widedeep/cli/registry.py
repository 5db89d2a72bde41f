"""`widedeep register`, `promote`, `rollback` and `history`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.text import Text

from widedeep.cli.options import AsJson, TablesOption, errors_as_json
from widedeep.core.config.project import Project
from widedeep.core.errors import InputError, located
from widedeep.core.terminal import print_table, printable, results, warn

if TYPE_CHECKING:
    from widedeep.tracking.gate.verdict import Verdict

Name = Annotated[str | None, typer.Option("--name", metavar="NAME", help="The registered model. By default, conf/'s.")]
Reason = Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why, for the history.", show_default=False)]
_STYLES = {"passed": "green", "failed": "bold red", "skipped": "dim"}


def register(
    source: Annotated[
        str, typer.Argument(metavar="RUN_OR_STUDY_OR_FOLDER", help="A run's id, a study's name or a model folder.")
    ],
    name: Name = None,
) -> None:
    """Add a model to the registry as a new version.

    It takes a run, a study's best trial or a model folder. No alias moves. A trial is exported, which runs its own
    model_fn if it has one, and gets its test report. A folder without a run gets a run.
    """

    project = Project.find(required=False)
    chosen = model_name(project, name) if name is not None or Project.is_root(project.root) else None
    from widedeep.workflows import registration

    chosen, version, run = registration.register(project, chosen, source)
    command = f"widedeep promote {version}" + (f" --name {chosen}" if name or not Project.is_root(project.root) else "")
    print(f"models:/{chosen}/{version} is from run {run.id}. To make it the champion: {command}")


def promote(
    version: Annotated[str, typer.Argument(help="A version's number, or an alias.")] = "challenger",
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Labelled rows to test it on, in place of its test split.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only run the gate, and write nothing.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Promote although rules fail. Needs --reason.")] = False,
    reason: Reason = "",
    as_json: AsJson = False,
    name: Name = None,
    tables: TablesOption = None,
) -> None:
    """Make a version the champion if it passes the gate.

    The gate scores rows anew, and relies on no logged metric. A version that doesn't load can't be forced. Outside a
    project, give --name: the store is then MLFLOW_TRACKING_URI or ./mlflow.db, and the rules are the defaults.

    The exit status is 0 if it is promoted or is the champion already, 1 if it is refused, 2 for bad input, and 3 for a
    failure.
    """
    from widedeep.core.config.promotion import PromotionConfig
    from widedeep.core.config.validation import validate_section

    with errors_as_json(as_json):
        project = Project.find(required=False)
        settings = _settings(project)
        name = model_name(project, name)
        with located("promotion"):
            rules = validate_section(PromotionConfig, settings.get("promotion") or {})
        from widedeep.tracking.gate import decisions

        verdict = decisions.promote(
            project,
            name,
            rules,
            version,
            data=data,
            dry_run=dry_run,
            force=force,
            reason=reason,
            tables=tables or [],
            report=settings.get("report"),
        )
    if as_json:
        print(verdict.model_dump_json(indent=1))
    else:
        _print_verdict(verdict)
    raise typer.Exit(int(verdict.outcome == "refused"))


def rollback(reason: Reason = "", name: Name = None) -> None:
    """Go back to the champion before this one.

    It passes over versions that were rolled back, deleted or damaged. It scores nothing, and needs no data.
    """

    project = Project.find(required=False)
    name = model_name(project, name)
    from widedeep.tracking.gate.decisions import roll_back

    change = roll_back(project, name, reason)
    barred = f" Version {change.previous} needs --force to return." if change.previous else ""
    print(f"Version {change.version} is models:/{name}@champion again.{barred}")


def history(as_json: AsJson = False, name: Name = None) -> None:
    """List every change of the champion, oldest first.

    The author is git's user.name, or else the login. An alias that another tool moved is a change from outside.
    """
    from widedeep.tracking.champions import COLUMNS, read_champions
    from widedeep.tracking.model_uris import existing_store, require_model

    project = Project.find(required=False)
    name = model_name(project, name)
    store = existing_store(project, name)
    require_model(store, name)
    champions = read_champions(store, name)
    if as_json:
        changes = [change.model_dump(mode="json") for change in champions.changes]
        print(json.dumps({"format_version": 1, "name": name, "champion": champions.current, "changes": changes}))
        return
    if champions.changes:
        print_table(COLUMNS, (change.cells() for change in champions.changes))
    print(
        f"The champion of {name} is version {champions.current}." if champions.current else f"{name} has no champion."
    )


def _print_verdict(verdict: "Verdict") -> None:

    if verdict.checks:
        results.print(verdict.subject(), soft_wrap=True)
        rows = ((check.rule, Text(check.status, _STYLES[check.status]), check.detail) for check in verdict.checks)
        print_table(("rule", "result", ""), rows)
    for found in verdict.weakest:
        results.print(printable(f"By segment: {found}."), soft_wrap=True)
    for warning in verdict.warnings:
        warn(warning)
    results.print(verdict.conclusion(), soft_wrap=True)


def _settings(project: Project) -> dict[str, Any]:
    """What conf/ composes to. It isn't validated, so that a half-edited model there can't block a rollback."""
    from widedeep.core.config.composition import compose_settings

    return compose_settings(project) if Project.is_root(project.root) else {}


def model_name(project: Project, given: str | None) -> str:
    from widedeep.core.config.composition import project_name

    if (name := project_name(project) if given is None else given) is None:
        raise InputError(f"There is no conf/config.yaml in or above {project.root}. Go to a project, or give --name.")
    if not name.strip(". ") or set(name) & set("/:@\\"):
        raise InputError(f"{name!r} can't name a registered model. Give a name without /, :, @ or \\.")
    return name
