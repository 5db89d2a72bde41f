"""Training under an MLflow run, with a checkpoint that the same command resumes from."""

from collections.abc import Mapping
from pathlib import Path

from widedeep.artifact.folder import ModelFolder
from widedeep.columns.encoded import EncodedData
from widedeep.config.project import Project
from widedeep.config.schema import Config
from widedeep.experiment.deferring import CurveLogger, record_or_defer
from widedeep.experiment.fingerprints import fingerprint
from widedeep.experiment.recording import origin_of, origin_tags
from widedeep.experiment.train import train
from widedeep.support.digests import digest_of, file_digest
from widedeep.support.files import remove_unused, write_text
from widedeep.tracking.runs import Run
from widedeep.tracking.store import Store
from widedeep.training.loop import DivergedError
from widedeep.training.threads import use_threads
from widedeep.training.workers import ALONE, Workers


def checkpoint_path(project: Project, config: Config, data: EncodedData, parent: ModelFolder | None) -> Path:
    """Named after all that decides the run's course, so that no other run can resume it."""
    key = digest_of(
        config.model_settings(),
        use_threads(config.training.threads),
        data.split_digests,
        file_digest(data.folder / "statistics.json"),
        [fingerprint(step, config, project, parent.digest if parent else None) for step in ("prepare", "train")],
    )
    return project.checkpoints / f"{key}.npz"


def train_tracked(
    project: Project,
    config: Config,
    data: EncodedData,
    out: Path,
    *,
    parent: ModelFolder | None = None,
    run_name: str | None = None,
    run_tags: Mapping[str, object] | None = None,
    workers: Workers = ALONE,
) -> tuple[Run, ModelFolder]:
    remove_unused(project.checkpoints)
    checkpoint = checkpoint_path(project, config, data, parent)
    run_id_file = checkpoint.with_suffix(f".{digest_of(config.name, run_name, dict(run_tags or {}))[:8]}.run")
    store, origin = Store.of(project), origin_of(project, data)

    if run := Run.find(store, run_id_file.read_text() if run_id_file.exists() else None):
        run.set_status("RUNNING")
    else:
        run = Run.start(store, config.name, name=run_name, tags={**origin_tags(origin), **(run_tags or {})})
        write_text(run_id_file, run.id)

    def forget_checkpoint() -> None:
        checkpoint.unlink(missing_ok=True)
        run_id_file.unlink(missing_ok=True)

    with run.marked_on_failure():
        run.log_config(config)
        try:
            model = train(
                config,
                data,
                out,
                root=project.root,
                parent=parent,
                origin=origin.model_copy(update={"run_id": run.id}),
                checkpoint=checkpoint,
                on_validation=CurveLogger(run),
                workers=workers,
            )
        except DivergedError:
            forget_checkpoint()  # resuming would only diverge again
            raise
        record_or_defer(project, run, model)
    forget_checkpoint()
    return run, model
