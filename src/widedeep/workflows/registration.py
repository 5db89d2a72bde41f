"""Making a version of a finished run, a study's winner or a model folder. No alias moves."""

from contextlib import suppress
from pathlib import Path

from widedeep.core.config.composition import project_name
from widedeep.core.config.project import Project
from widedeep.core.errors import InputError
from widedeep.core.terminal import say
from widedeep.data.splits.folder import Splits
from widedeep.serving.folder import ModelFolder
from widedeep.tracking import registry, tags
from widedeep.tracking.lineage import find_splits, scratch_folder, source_files_of
from widedeep.tracking.marks import mark_runs
from widedeep.tracking.model_uris import download_model, existing_store, is_uri, locate_model
from widedeep.tracking.records import ensure_run, record_report, register_model
from widedeep.tracking.run_queries import find_run
from widedeep.tracking.runs import Run
from widedeep.tracking.store import Store, fetch_artifact
from widedeep.workflows.experiment import Experiment


def register(project: Project, name: str | None, source: str) -> tuple[str, str, Run]:
    """Returns the name, the version and the run. Without a name, the model's own is used."""
    with scratch_folder(project) as scratch:
        run, model = _find_model(project, source, scratch)
        store, name = run.store if run else Store.of(project), name or model.config.name
        if known := next(iter(registry.versions_of(store, name, model.digest)), None):
            say("This model was registered already.")
            return name, str(known.version), Run(store, known.run_id)
        if is_trial := not model.is_exported:
            from widedeep.serving.save import export_folder

            model = export_folder(model, scratch / "exported")
        run = run or ensure_run(store, name, model, f"from {source if is_uri(source) else Path(source).resolve().name}")

        test_digest, files = run.tags().get(tags.split_digest("test")), source_files_of(store, run.id, scratch)
        splits = find_splits(project, model, test_digest, files, scratch)
        if splits is None:
            say("Its splits are not here. To promote it, give labelled rows with --data FILE.")
        elif tags.MODEL_URI not in run.tags():  # as for a trial, which hasn't met the test split yet
            from widedeep.evaluation.report import evaluate

            model = _refit(project, model, splits, scratch) if is_trial and model.config.data.split.is_refit else model
            evaluate(model, splits, scratch / "reports", root=project.root)
            record_report(run, model, splits, scratch / "reports")
        version = register_model(run, name, model, splits)
    mark_runs(store, name)
    return name, version, run


def _refit(project: Project, trial: ModelFolder, splits: Splits, scratch: Path) -> ModelFolder:
    """A trial is trained only once, as most never ship."""
    from widedeep.workflows.train import refit

    experiment = Experiment(project, trial.config)
    experiment.splits = splits
    if not (data := experiment.encoded.refit):
        return trial
    return refit(trial, data, scratch / "refit", root=project.root, parent=experiment.parent)


def _find_model(project: Project, source: str, scratch: Path) -> tuple[Run | None, ModelFolder]:
    # A study may share its name with some other folder, and a run's name may hold a slash.
    is_folder = any(Path(source, marker).exists() for marker in ("manifest.json", "MLmodel"))
    if source.startswith("models:") or is_folder or ("/" in source and "=" not in source and not is_uri(source)):
        return None, locate_model(source, project)
    store = existing_store(project, source)
    reference = source.removeprefix("runs:/").partition("/")[0] if is_uri(source) else source
    found = find_run(store, reference, project_name(project))
    if found.state != "finished":
        raise InputError(f"Run {found.id} is {found.state}, and only a finished run has a model to register.")
    run, run_tags = Run(store, found.id), found.tags
    if uri := run_tags.get(tags.MODEL_URI):
        return run, download_model(store, project, uri)
    if weights := fetch_artifact(store, run.id, "weights", scratch):
        return run, ModelFolder(weights)
    with suppress(InputError):  # the pipeline may have stopped before its last stage
        if (model := ModelFolder(project.model)).digest == run_tags.get(tags.MODEL_DIGEST):
            return run, model
    raise InputError(f"Run {run.id} has neither a logged model nor weights. If you have its model folder, name that.")
