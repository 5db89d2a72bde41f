"""Bringing a store's record of a model up to date. Each function can be repeated, and needs no TensorFlow."""

import json
import tempfile
from pathlib import Path
from typing import Any

from widedeep.core.config.project import Project
from widedeep.core.files import read_json, write_text
from widedeep.core.git import commit_and_dirtiness
from widedeep.core.markdown import as_text, padded
from widedeep.data.splits.folder import Splits
from widedeep.evaluation.caveats import read_warnings
from widedeep.evaluation.model_card import model_card
from widedeep.evaluation.segments.report import SEGMENTS_FILE, SegmentReport
from widedeep.features.encoded import EncodedData
from widedeep.serving.folder import ModelFolder, Record
from widedeep.tracking import registry, tags
from widedeep.tracking.commits import uncommitted_settings
from widedeep.tracking.lineage import write_lineage
from widedeep.tracking.logged_models import log_model
from widedeep.tracking.run_queries import RunSummary, get_run
from widedeep.tracking.runs import Run, metric_key
from widedeep.tracking.store import Store, fetch_artifact, store_artifacts

_CARD = "model_card.md"
_MAX_TEXT_LENGTH = 5000  # of a tag or a description
_VERSION_TAGS = (
    tags.MODEL_DIGEST,
    tags.GIT_COMMIT,
    tags.GIT_DIRTY,
    tags.SETTINGS_IN_COMMIT,
    tags.PARENT_MODEL,
    *(tags.split_digest(split) for split in ("train", "validation", "test")),
)


def origin_of(project: Project, data: EncodedData) -> Record:
    commit, dirty = commit_and_dirtiness(project.root)
    return Record(git_commit=commit, git_dirty=dirty, split_digests=data.split_digests)


def origin_tags(record: Record) -> dict[str, object]:
    digests = {tags.split_digest(split): digest for split, digest in record.split_digests.items()}
    commit = {tags.GIT_COMMIT: record.git_commit, tags.GIT_DIRTY: record.git_dirty}
    return digests | commit | {tags.THREADS: record.threads, tags.PARENT_MODEL: record.parent_digest}


def source_tags(splits: Splits) -> dict[str, object]:
    """What the model folder doesn't know of its data."""
    sources = json.dumps(splits.sources, ensure_ascii=False)[:_MAX_TEXT_LENGTH]
    return {tags.split_digest("test"): splits.digest("test"), tags.SOURCE_FILES: sources}


def record_training(run: Run, model: ModelFolder) -> None:
    """Log whatever of the training the run lacks, and finish it."""
    record = model.record
    if history := record.history:
        logged = run.logged_steps()
        if not logged:
            run.lead_with(history.metric, history.best)
        for validation in history.validations:
            if validation.step not in logged:
                run.log_validation(validation)
        summary = {metric_key("validation", name): value for name, value in history.best.metrics.items()}
        summary |= {"best_epoch": history.best.epoch, "epochs": history.validations[-1].epoch}
        summary |= {"training_seconds": record.training_seconds}
        summary |= {} if record.wide_zero_share is None else {"wide_zero_share": record.wide_zero_share}
        for kind, member in history.members.items():
            found = {"weight": member.weight, **member.choices, **member.metrics}
            summary |= {metric_key(f"members/{kind}", name): value for name, value in found.items()}
        run.log_metrics(summary, history.best.step)
    run.set_status("FINISHED")
    run.set_tags(origin_tags(record) | {tags.MODEL_DIGEST: model.digest})  # last, as it marks the record complete


def ensure_run(store: Store, name: str, model: ModelFolder, run_name: str | None = None) -> Run:
    """The model's run. It is rebuilt from the folder if the store lacks it, as when the model came from DVC's cache."""
    run = Run.find(store, model.record.run_id)
    if run and (digest := run.tags().get(tags.MODEL_DIGEST)):
        if digest == model.digest:
            return run
        run = None  # the folder was made from that run's model, but is another
    if not run and (twin := Run.tagged(store, name, tags.MODEL_DIGEST, model.digest)):
        return twin
    run = run or Run.start(store, name, name=run_name)
    run.log_config(model.config)
    record_training(run, model)
    return run


def record_report(run: Run, model: ModelFolder, splits: Splits, reports: Path) -> None:
    """Log the test metrics, the plots and the model itself."""
    step = model.record.history.best.step if model.record.history else 0
    metrics = read_json(reports / "metrics.json")
    for split in metrics.keys() - {"validation"}:
        defined = {name: value for name, value in metrics[split].items() if value is not None}
        run.log_metrics({metric_key(split, name): value for name, value in defined.items()}, step)
    run.set_tags(source_tags(splits) | {tags.WARNINGS: "\n".join(read_warnings(reports)) or None})
    for path in reports.glob("segments.*"):
        run.store.client.log_artifact(run.id, str(path))
    if (segments := SegmentReport.read(reports / SEGMENTS_FILE)).segments:
        weakest = "\n".join(segments.findings()) or "none beyond chance"
        run.set_tags({tags.WEAKEST_SEGMENTS: weakest[:_MAX_TEXT_LENGTH]})
    if (reports / "plots").exists():
        run.log_folder(reports / "plots", "plots")
    log_model(run, model)


def register_model(run: Run, name: str, model: ModelFolder, splits: Splits | None = None) -> str:
    """The model's version under `name`, which is made if there is none. `splits` are those that it was trained with."""
    store, uri = run.store, log_model(run, model)
    facts = {**origin_tags(model.record), **run.tags(), tags.MODEL_DIGEST: model.digest}
    facts |= {tags.split_digest("test"): splits.digest("test")} if splits else {}
    # A model that is trained again has a new run, but its version leads to the first.
    known = next(iter(registry.versions_of(store, name, model.digest)), None)
    if known and not splits:
        return str(known.version)
    uncommitted = uncommitted_settings(store.home, model.record.git_commit, model.config)
    facts |= {} if uncommitted is None else {tags.SETTINGS_IN_COMMIT: str(not uncommitted)}
    version_tags = {key: str(facts[key]) for key in _VERSION_TAGS if facts.get(key) is not None}

    # The artifacts come first, so that a kill leaves no version without them.
    versions_run, is_unedited = (known.run_id, _is_unedited(store, known)) if known else (run.id, False)
    card = _log_lineage(run, versions_run, name, model, splits, uncommitted)
    description = _description(get_run(store, versions_run), card)
    version = registry.ensure_version(store, name, uri, run.id, version_tags, description)
    if known:  # new test files or other segments change the card, but no weight
        test_tag = tags.split_digest("test")
        store.client.set_model_version_tag(name, version, test_tag, version_tags[test_tag])
        if is_unedited:
            store.client.update_model_version(name, version, description)
    return version


def _log_lineage(
    run: Run, versions_run: str, name: str, model: ModelFolder, splits: Splits | None, uncommitted: list[str] | None
) -> str:
    """Returns the model card."""
    logged, test_metrics = run.store.client.get_run(run.id).data.metrics, {}
    for split in ("test", "test_known"):
        prefix = metric_key(split, "")
        test_metrics[split] = {key.removeprefix(prefix): v for key, v in logged.items() if key.startswith(prefix)}
    warnings = run.tags().get(tags.WARNINGS, "").splitlines()
    with tempfile.TemporaryDirectory() as scratch:
        segments = SegmentReport.read(fetch_artifact(run.store, run.id, SEGMENTS_FILE, Path(scratch) / "report"))
        card = model_card(name, model, versions_run, test_metrics, splits, warnings, uncommitted, segments)
        artifacts = Path(scratch) / "artifacts"
        write_text(artifacts / _CARD, card)
        if splits:
            parent = model.record.parent_digest
            parents = registry.versions_of(run.store, name, parent) if parent else []
            write_lineage(artifacts, model, splits, run.store, parents[0].run_id if parents else None)
        store_artifacts(run.store, versions_run, artifacts)
    return card


def _is_unedited(store: Store, version: Any) -> bool:
    """Whether the version's description is still the card in its run's artifacts, with no word of a user's."""
    with tempfile.TemporaryDirectory() as scratch:
        path = fetch_artifact(store, version.run_id, _CARD, Path(scratch))
        card = path.read_text(encoding="utf-8") if path else ""
    written = _description(get_run(store, version.run_id), card)
    return (version.description or "") in ("", card, written)


def _description(run: RunSummary | None, card: str) -> str:
    """The card below the run's name, as the list of versions shows only the first line."""
    text = (f"Run: {as_text(run.name)}\n\n" if run else "") + padded(card)
    if len(text) <= _MAX_TEXT_LENGTH:
        return text
    ending = "\n\nThe whole card is model_card.md, in the run's artifacts."
    return text[: _MAX_TEXT_LENGTH - len(ending)].rpartition("\n\n")[0] + ending
