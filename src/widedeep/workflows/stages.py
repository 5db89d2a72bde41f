"""The stages of dvc.yaml. Heavy imports wait until they are needed, as they take most of a small stage's time."""

from collections.abc import Callable

from widedeep.core.config.cluster import read_cluster
from widedeep.core.config.project import Project
from widedeep.core.errors import InputError
from widedeep.core.terminal import say, warn
from widedeep.data.splits.folder import Splits
from widedeep.features.encoded import EncodedData
from widedeep.serving.folder import ModelFolder
from widedeep.tracking import tags
from widedeep.tracking.store import Store
from widedeep.workflows.experiment import Experiment
from widedeep.workflows.params import compose_params, experiment_name, read_params


def compose(project: Project) -> None:
    from widedeep.workflows.stamps import write_stamps

    config = compose_params(project)
    write_stamps(Experiment(project, config))


def ingest(project: Project) -> None:
    splits = Experiment(project, read_params(project)).ingest(project.splits)
    say("Rows: " + ", ".join(f"{splits.rows(split):,} {split}" for split in ("train", "validation", "test")) + ".")


def prepare(project: Project) -> None:
    experiment = Experiment(project, read_params(project))
    experiment.splits = Splits(project.splits)
    experiment.prepare(project.encoded)


def train(project: Project) -> None:
    with Store.of(project).made_meanwhile():
        from widedeep.model.training.workers import joined_workers
        from widedeep.workflows.tracked import train_tracked

    experiment, name = Experiment(project, read_params(project)), experiment_name()
    experiment.encoded = EncodedData(project.encoded)
    if (cluster := read_cluster()) and cluster.position:
        raise InputError("TF_CONFIG: only the chief runs the pipeline. On this worker, run widedeep train.")
    with joined_workers(cluster, experiment.config.training) as workers:
        run_tags = {tags.DVC_EXPERIMENT: name}
        _, model = train_tracked(experiment, project.model, run_name=name, run_tags=run_tags, workers=workers)
    if history := model.record.history:
        say(f"Trained for {history.validations[-1].epoch:.3g} epochs. {history.describe_best()}")


def evaluate(project: Project) -> None:
    from widedeep.evaluation.caveats import read_warnings

    experiment = Experiment(project, read_params(project))
    experiment.splits = Splits(project.splits)
    experiment.evaluate(ModelFolder(project.model), project.reports)
    for warning in read_warnings(project.reports):
        warn(warning)


def register(project: Project) -> None:
    from widedeep.tracking.marks import mark_runs
    from widedeep.tracking.records import ensure_run, record_report, register_model
    from widedeep.tracking.registry import CHALLENGER, set_alias
    from widedeep.workflows.run_names import name_by_change

    config, store, model = read_params(project), Store.of(project), ModelFolder(project.model)
    name = config.name
    run = ensure_run(store, name, model, experiment_name() or name_by_change(store, config, model.record))
    record_report(run, model, Splits(project.splits), project.reports)
    if experiment_name():
        say(f"The experiment is MLflow run {run.id}. It moves no alias.")
        return
    version = register_model(run, name, model, Splits(project.splits))
    set_alias(store, name, CHALLENGER, version)
    mark_runs(store, name)
    say(f"models:/{name}@{CHALLENGER} is version {version}, from run {run.id}.")


STAGES: dict[str, Callable[[Project], None]] = {
    stage.__name__: stage for stage in (compose, ingest, prepare, train, evaluate, register)
}
