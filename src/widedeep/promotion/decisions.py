"""Changing the champion: promoting a version that the gate has judged, and rolling back."""

import getpass
import tempfile
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from widedeep.config.project import Project
from widedeep.config.promotion import PromotionConfig
from widedeep.experiment.lineage import scratch_folder
from widedeep.promotion.gate import Gate
from widedeep.promotion.rows import FileRows, ListRows, Rows, SplitRows
from widedeep.promotion.verdict import Check, Verdict
from widedeep.promotion.versions import Version, version_number
from widedeep.support.errors import InputError
from widedeep.support.files import write_text
from widedeep.support.git import git_output
from widedeep.support.terminal import progress, say, warn
from widedeep.tracking import registry
from widedeep.tracking.artifacts import store_artifacts
from widedeep.tracking.champions import ChampionChangedError, ChampionHistory, Change, change_champion, read_champions
from widedeep.tracking.locating import existing_store, require_model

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
) -> Verdict:
    """A refusal is a verdict too. Only what keeps the gate from judging, or the candidate from loading, raises."""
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
    if rollback := known.rolled_back().get(number):
        detail = f"{rollback.author} rolled it back at {rollback.time}" + (
            f": {rollback.reason}" * bool(rollback.reason)
        )
        verdict.checks.append(Check.of("not rolled back", False, f"{detail}. It needs --force to return"))
    _judge(project, verdict, candidate, rules, data, force)

    is_accepted = force or not verdict.failed
    if dry_run:
        verdict.outcome = "passed" if is_accepted else "refused"
        return verdict
    if is_accepted:
        _crown(project, verdict, candidate, known)
    _keep(verdict, candidate)
    return verdict


def _judge(
    project: Project, verdict: Verdict, candidate: Version, rules: PromotionConfig, data: Path | None, force: bool
) -> None:
    champion = None
    try:
        champion = Version.load(candidate.store, project, verdict.name, verdict.champion) if verdict.champion else None
    except InputError as error:
        verdict.checks.append(Check.of("champion scores", False, str(error)))
    with scratch_folder(project) as scratch, progress(f"Judging version {candidate.number}", None):
        rows: Rows | None = None
        try:
            rows = FileRows(data) if data else candidate.test_rows(project, scratch)
        except InputError as error:
            if not force:
                raise
            verdict.checks.append(Check.of("rows to judge on", False, str(error)))
        if isinstance(rows, FileRows | SplitRows) and candidate.model.task.is_listwise:
            rows = ListRows(rows, candidate.model)
        Gate(verdict, candidate, champion, rows, rules, scratch).judge()


def _crown(project: Project, verdict: Verdict, candidate: Version, known: ChampionHistory) -> None:
    change = Change(
        action="promote",
        version=candidate.number,
        author=_author(project),
        reason=verdict.reason or "Passed the gate.",
        overridden=verdict.failed,
        metric=verdict.metric,
        figures=verdict.metrics,
        rows=verdict.rows,
    )
    try:
        change_champion(candidate.store, verdict.name, change, known)
        verdict.outcome = "forced" if verdict.failed else "promoted"
    except ChampionChangedError as error:  # not even by force, as the verdict is about another champion
        if read_champions(candidate.store, verdict.name).current == candidate.number:
            verdict.outcome = "unchanged"
        else:
            verdict.checks.append(Check.of("same champion", False, str(error)))


def _keep(verdict: Verdict, candidate: Version) -> None:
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
    existing = {str(version.version) for version in registry.versions_of(store, name)}
    for number in known.predecessors():
        try:
            if number not in existing:
                raise InputError(f"Version {number} of {name} was deleted.")
            Version.load(store, project, name, number)
        except InputError as error:
            say(f"{error} It is passed over.")
            continue
        change = Change(action="rollback", version=number, author=_author(project), reason=reason)
        promotions = (earlier for earlier in reversed(known.changes) if earlier.version == number and earlier.figures)
        if promotion := next(promotions, None):
            figures = {"candidate": promotion.figures["candidate"]}
            rows = f"{promotion.rows}, when it was promoted" if promotion.action == "promote" else promotion.rows
            change = change.model_copy(update={"metric": promotion.metric, "figures": figures, "rows": rows})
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
