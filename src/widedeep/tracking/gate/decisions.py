"""Changing the champion: promoting a version through the gate, and rolling back."""

import getpass
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from widedeep.core.config.project import Project
from widedeep.core.config.promotion import PromotionConfig
from widedeep.core.errors import InputError
from widedeep.core.files import write_text
from widedeep.core.git import git_output
from widedeep.core.terminal import progress, say, warn
from widedeep.data.lookups.table_finder import TableFinder
from widedeep.tracking import registry
from widedeep.tracking.champions import ChampionChangedError, ChampionHistory, Change, change_champion, read_champions
from widedeep.tracking.gate.gate import run_gate
from widedeep.tracking.gate.rows import FileRows, SplitRows, file_rows
from widedeep.tracking.gate.verdict import Check, Verdict
from widedeep.tracking.gate.versions import Version, version_number
from widedeep.tracking.lineage import scratch_folder
from widedeep.tracking.model_uris import existing_store, require_model
from widedeep.tracking.store import store_artifacts

MAX_REASON_LENGTH = 1000


def promote(
    project: Project,
    name: str,
    rules: PromotionConfig,
    reference: str = registry.CHALLENGER,
    *,
    data: Path | None = None,
    dry_run: bool = False,
    force: bool = False,
    reason: str = "",
    tables: Sequence[str] = (),
    report: object = None,
) -> Verdict:
    """Run the gate on a version, and make it the champion if it passes. A refusal is a verdict too, not an error.

    `report` is that section of the project's settings, which takes the place of the version's own.
    """
    reason = _checked_reason(reason)
    if force and not reason:
        raise InputError("--force needs --reason TEXT, which the history keeps.")
    if data and not data.is_file():
        raise InputError(f"--data: there is no file {data}.")
    store = existing_store(project, name)
    number, known = version_number(store, name, reference), read_champions(store, name)
    verdict = Verdict(name=name, candidate=number, champion=known.current, reason=reason, rules=rules.plain())
    if number == known.current:
        verdict.outcome = "unchanged"
        return verdict

    candidate = Version.load(store, project, name, number)
    rules.check_task(candidate.model.task)
    candidate.model.follow({"report": report})
    if rollback := known.rolled_back().get(number):
        why = f": {rollback.reason}" if rollback.reason else ""
        detail = f"{rollback.author} rolled it back at {rollback.time}{why}. It needs --force to return"
        verdict.checks.append(Check.of("not rolled back", False, detail))
    _run_gate(project, verdict, candidate, rules, data, force, tables)

    is_accepted = force or not verdict.failed
    if dry_run:
        verdict.outcome = "passed" if is_accepted else "refused"
        return verdict
    if is_accepted:
        _make_champion(project, verdict, candidate, known)
    _store_verdict(verdict, candidate)
    return verdict


def _run_gate(
    project: Project,
    verdict: Verdict,
    candidate: Version,
    rules: PromotionConfig,
    data: Path | None,
    force: bool,
    tables: Sequence[str],
) -> None:
    champion = None
    try:
        champion = Version.load(candidate.store, project, verdict.name, verdict.champion) if verdict.champion else None
    except InputError as error:
        verdict.checks.append(Check.of("champion scores", False, str(error)))
    models = [version.model for version in filter(None, (candidate, champion))]
    for model in models:
        model.table_finder = TableFinder(tables, [project.root])
    with scratch_folder(project) as scratch, progress(f"Judging version {candidate.number}", None):
        rows: FileRows | SplitRows | None = None
        try:
            rows = file_rows(data, models, scratch) if data else candidate.test_rows(project, scratch)
        except InputError as error:
            if not force:
                raise
            verdict.checks.append(Check.of("rows to judge on", False, str(error)))
        run_gate(verdict, candidate, champion, rows, rules, scratch)


def _make_champion(project: Project, verdict: Verdict, candidate: Version, known: ChampionHistory) -> None:
    change = Change(
        action="promote",
        version=candidate.number,
        author=_author(project),
        reason=verdict.reason or "Passed the gate.",
        overridden=verdict.failed,
        metric=verdict.metric,
        figures=verdict.metrics,
        rows=verdict.rows,
        row_count=verdict.row_count,
    )
    try:
        change_champion(candidate.store, verdict.name, change, known)
        verdict.outcome = "forced" if verdict.failed else "promoted"
    except ChampionChangedError as error:  # not even by force, as the verdict is about another champion
        if read_champions(candidate.store, verdict.name).current == candidate.number:
            verdict.outcome = "unchanged"
        else:
            verdict.checks.append(Check.of("same champion", False, str(error)))


def _store_verdict(verdict: Verdict, candidate: Version) -> None:
    stem = f"{datetime.now(UTC):%Y-%m-%dT%H-%M-%S}-{verdict.outcome}-{uuid.uuid4().hex[:4]}"
    try:
        with tempfile.TemporaryDirectory() as scratch:
            write_text(Path(scratch) / f"{stem}.json", verdict.model_dump_json(indent=1) + "\n")
            write_text(Path(scratch) / f"{stem}.md", verdict.as_markdown())
            if not store_artifacts(candidate.store, candidate.run_id, Path(scratch), "promotion"):
                warn(f"The run of version {candidate.number} is gone, so MLflow doesn't keep this verdict.")
    except Exception as error:  # an error now would hide that the champion has changed
        warn(f"MLflow couldn't keep this verdict: {error}")


def roll_back(project: Project, name: str, reason: str = "") -> Change:
    """Back to the latest earlier champion that wasn't itself rolled back and still loads. No gate is asked."""
    reason, store = _checked_reason(reason), existing_store(project, name)
    require_model(store, name)
    known = read_champions(store, name)
    if not known.changes:
        raise InputError(f"{name} has no champion to roll back. widedeep promote makes one.")
    for number in known.predecessors():
        try:
            Version.load(store, project, name, number)
        except InputError as error:
            say(f"{error} It is passed over.")
            continue
        change = Change(action="rollback", version=number, author=_author(project), reason=reason)
        promotions = (earlier for earlier in reversed(known.changes) if earlier.version == number and earlier.figures)
        if promotion := next(promotions, None):
            figures = {"candidate": promotion.figures["candidate"]}
            rows = f"{promotion.rows}, when it was promoted" if promotion.action == "promote" else promotion.rows
            facts = {"metric": promotion.metric, "figures": figures, "rows": rows, "row_count": promotion.row_count}
            change = change.model_copy(update=facts)
        return change_champion(store, name, change, known)
    raise InputError(
        f"{name} has no earlier champion to go back to. Name a version: widedeep promote VERSION --force --reason TEXT"
    )


def _checked_reason(reason: str) -> str:
    """On one line and without control characters, as terminals will show it."""
    reason = " ".join("".join(char if char.isprintable() else " " for char in reason).split())
    if len(reason) > MAX_REASON_LENGTH:
        raise InputError(f"--reason has {len(reason):,} characters; the limit is {MAX_REASON_LENGTH:,}. Shorten it.")
    return reason


def _author(project: Project) -> str:
    if name := git_output(project.root, "config", "user.name"):
        return name[:200]
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return "unknown"
