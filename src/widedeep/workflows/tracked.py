"""Training under an MLflow run, with a checkpoint that the same command resumes from."""

from collections.abc import Mapping
from pathlib import Path

from widedeep.core.digests import digest_of
from widedeep.core.files import remove_unused, write_text
from widedeep.model.training.history import Validation
from widedeep.model.training.loop import DivergedError
from widedeep.model.training.workers import ALONE, Workers
from widedeep.serving.folder import ModelFolder
from widedeep.tracking.errors import outage_as_warning
from widedeep.tracking.records import origin_of, origin_tags, record_training
from widedeep.tracking.runs import Run
from widedeep.tracking.store import Store
from widedeep.workflows.checkpoints import adopt_older_checkpoint, checkpoint_path
from widedeep.workflows.experiment import Experiment
from widedeep.workflows.run_names import name_by_change

INCOMPLETE = "The model is written. To complete its run when the store is back: widedeep register {}"


class _CurveLogger:
    """Logs each validation until the store fails. `record_training` adds those that were missed."""

    def __init__(self, run: Run, metric: str) -> None:
        self._run, self._metric, self._has_failed, self._is_first = run, metric, False, not run.logged_steps()

    def __call__(self, validation: Validation) -> None:
        if not self._has_failed:
            self._has_failed = True
            with outage_as_warning("Training goes on."):
                if self._is_first:
                    self._run.lead_with(self._metric, validation)
                self._run.log_validation(validation)
                self._has_failed = self._is_first = False


def train_tracked(
    experiment: Experiment,
    out: Path,
    *,
    run_name: str | None = None,
    run_tags: Mapping[str, object] | None = None,
    workers: Workers = ALONE,
) -> tuple[Run, ModelFolder]:
    project, config, checkpoint = experiment.project, experiment.config, checkpoint_path(experiment)
    remove_unused(project.checkpoints)
    run_id_file = checkpoint.with_suffix(f".{digest_of(config.name, run_name, dict(run_tags or {}))[:8]}.run")
    store, origin = Store.of(project), origin_of(project, experiment.encoded)
    if not checkpoint.exists():
        adopt_older_checkpoint(experiment, store, checkpoint, run_id_file)

    if run := Run.find(store, run_id_file.read_text() if run_id_file.exists() else None):
        run.set_status("RUNNING")
    else:
        name = run_name or name_by_change(store, config, origin)
        run = Run.start(store, config.name, name=name, tags={**origin_tags(origin), **(run_tags or {})})
        write_text(run_id_file, run.id)

    def forget_checkpoint() -> None:
        for path in (checkpoint, run_id_file, *checkpoint.parent.glob(f"{checkpoint.stem}*.mix-*.npz")):
            path.unlink(missing_ok=True)

    with run.marked_on_failure():
        run.log_config(config)
        try:
            model = experiment.train(
                out,
                origin=origin.model_copy(update={"run_id": run.id}),
                checkpoint=checkpoint,
                on_validation=_CurveLogger(run, config.metric),
                workers=workers,
            )
        except DivergedError:
            forget_checkpoint()  # resuming would only diverge again
            raise
        with outage_as_warning(INCOMPLETE.format(out)):
            record_training(run, model)
    forget_checkpoint()
    return run, model
